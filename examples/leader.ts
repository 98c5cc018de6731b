// One instance leads. Stop it and another takes over at once; kill it and another does within the ttl.
import { once } from 'node:events'
import type { FastifyInstance } from 'fastify'

export async function leader (app: FastifyInstance): Promise<void> {
  app.locks.lead('leader', async ({ signal }) => {
    console.log(`Process ${process.pid} leads`)
    // A leader's work goes here, and must stop when the signal aborts.
    if (!signal.aborted) await once(signal, 'abort')
  }, { ttl: '3s', owner: `process ${process.pid}` })

  app.get('/leader', async () => ({ leader: (await app.locks.inspect('leader')).holders[0]?.owner ?? null }))
}
