// Any number of readers may use a catalogue together. A writer waits for them and then has it alone, and readers who
// come later do not overtake it.
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance } from 'fastify'

export async function readersAndWriter (app: FastifyInstance): Promise<void> {
  const key = (): string => 'catalogue'

  async function work (): Promise<{ holders: number }> {
    await sleep(500)
    return { holders: (await app.locks.inspect(key())).holders.length }
  }

  app.get('/catalogue', { preHandler: app.locks.guard({ key, shared: true, wait: '30s' }) }, work)
  app.put('/catalogue', { preHandler: app.locks.guard({ key, wait: '30s' }) }, work)
}
