// A payment that is made at most once. A retry with the same Idempotency-Key gets the first answer, for a day.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance } from 'fastify'

interface Route {
  Params: { userId: string }
  Body: { cents: number }
}

const schema = { body: { type: 'object', required: ['cents'], properties: { cents: { type: 'integer', minimum: 1 } } } }

export async function payment (app: FastifyInstance): Promise<void> {
  // A real app takes the scope from its authentication, never from the URL.
  const once = app.dedupe.reject<Route>({ scope: (request) => request.params.userId, keep: '24h', required: true })

  app.post<Route>('/pay/:userId', { schema, preHandler: once }, async (request, reply) => {
    // If this instance dies here, retries get OUTCOME_UNKNOWN and nobody is charged again.
    console.log(`Charging ${request.body.cents} cents`)
    await sleep(200)
    reply.code(201)
    return { chargeId: randomUUID(), cents: request.body.cents }
  })
}
