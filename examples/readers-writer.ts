// Any number may read a catalogue together. A rebuild waits for them, has it alone, and is not overtaken by later readers.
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
