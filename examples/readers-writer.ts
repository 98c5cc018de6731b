// Any number of readers may use a catalogue together. A writer waits for them and then has it alone, and readers who
// come later do not overtake it.
import { setTimeout as sleep } from 'node:timers/promises'
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import { answer } from './schemas.js'

const response = { 200: answer('How many held the lock together.', { holders: Type.Integer() }, { holders: 1 }) }
const read = { tags: ['readers and writer'], summary: 'Read the catalogue, beside other readers', response }
const write = { ...read, summary: 'Write the catalogue, alone' }

export async function readersAndWriter (app: FastifyInstance): Promise<void> {
  const key = (): string => 'catalogue'

  async function work (): Promise<{ holders: number }> {
    await sleep(500)
    return { holders: (await app.locks.inspect(key())).holders.length }
  }

  app.get('/catalogue', { schema: read, preHandler: app.locks.guard({ key, shared: true, wait: '30s' }) }, work)
  app.put('/catalogue', { schema: write, preHandler: app.locks.guard({ key, wait: '30s' }) }, work)
}
