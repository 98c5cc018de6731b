// One instance leads. Stop it and another takes over at once; kill it and another does within the ttl.
import { once } from 'node:events'
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import { answer } from './schemas.js'

const schema = {
  tags: ['leader'],
  summary: 'See which process leads',
  response: {
    200: answer('The leader, or null between two.', { leader: Type.Union([Type.String(), Type.Null()]) }, {
      leader: 'process 4242'
    })
  }
}

export async function leader (app: FastifyInstance): Promise<void> {
  app.locks.lead('leader', async ({ signal }) => {
    console.log(`Process ${process.pid} leads`)
    // A leader's work goes here, and must stop when the signal aborts.
    if (!signal.aborted) await once(signal, 'abort')
  }, { ttl: '3s', owner: `process ${process.pid}` })

  app.get('/leader', { schema }, async () => {
    const { holders } = await app.locks.inspect('leader')
    return { leader: holders[0]?.owner ?? null }
  })
}
