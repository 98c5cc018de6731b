// At most three renders run at once, across all instances. The rest wait in line.
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance } from 'fastify'

export async function pool (app: FastifyInstance): Promise<void> {
  app.post(
    '/render',
    { preHandler: app.locks.guard({ key: () => 'renderers', permits: 3, wait: '30s' }) },
    async () => {
      const { holders, waiting } = await app.locks.inspect('renderers')
      await sleep(500)
      return { running: holders.length, waiting }
    }
  )
}
