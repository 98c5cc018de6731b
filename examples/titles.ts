// Users queue for titles. Applying a title takes the one device 5 s, and then the user holds it for 60 s.
import { setTimeout as sleep } from 'node:timers/promises'
import type { TitleQueueOptions } from 'fastify-coordination'

export const titleQueue: TitleQueueOptions = {
  hold: '60s',
  async prepare ({ userId, titleId }, { signal }) {
    console.log(`Applying title ${titleId} for ${userId}`)
    await sleep(5000, undefined, { signal })
  }
}
