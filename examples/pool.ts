// At most three renders run at once, across all instances. The rest wait in line.
import { setTimeout as sleep } from 'node:timers/promises'
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import { answer } from './schemas.js'

const schema = {
  tags: ['pool'],
  summary: 'Render, once one of three renderers is free',
  response: {
    200: answer('How busy the pool was when this render began.', { running: Type.Integer(), waiting: Type.Integer() }, {
      running: 3, waiting: 2
    })
  }
}

export async function pool (app: FastifyInstance): Promise<void> {
  app.post(
    '/render',
    { schema, preHandler: app.locks.guard({ key: () => 'renderers', permits: 3, wait: '30s' }) },
    async () => {
      const { holders, waiting } = await app.locks.inspect('renderers')
      await sleep(500)
      return { running: holders.length, waiting }
    }
  )
}
