// Users queue for titles. Applying a title takes the one device 5 s, and then the user holds it for 60 s.
import { setTimeout as sleep } from 'node:timers/promises'
import type { TitleQueueOptions } from 'fastify-coordination/core'

export const taskMs = Number(process.env.TASK_MS || 5000)
export const holdMs = Number(process.env.HOLD_MS || 60_000)

export const titleQueue: TitleQueueOptions = {
  hold: holdMs,
  maxHold: 2 * holdMs,
  // Without this, a new server would count no time for tasks in its estimates until it had measured one.
  taskEstimate: taskMs,
  history: '1h',
  async prepare ({ userId, titleId }, { signal }) {
    console.log(`Applying title ${titleId} for ${userId}`)
    await sleep(taskMs, undefined, { signal })
  }
}
