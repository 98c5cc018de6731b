// A payment that is made at most once. A retry with the same Idempotency-Key gets the first answer, for a day.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import type { RouteOf } from 'fastify-coordination'
import { userOf } from './pretend-sign-in.js'
import { answer, userParams } from './schemas.js'

// The guard adds the Idempotency-Key header and its own refusals to this description.
const schema = {
  tags: ['payment'],
  summary: 'Charge a user',
  params: userParams,
  body: Type.Object({ cents: Type.Integer({ minimum: 10 }) }, { examples: [{ cents: 500 }] }),
  response: {
    201: answer('The charge.', { chargeId: Type.String(), cents: Type.Integer() }, { chargeId: '9f2c', cents: 500 })
  }
}

export async function payment (app: FastifyInstance): Promise<void> {
  const once = app.dedupe.idempotent({ scope: (request) => userOf(request).id, commit: 'manual' })

  app.post<RouteOf<typeof schema>>('/pay/:userId', { schema, preHandler: once }, async (request, reply) => {
    const { cents } = request.body
    // Up to the commit, a failure frees the key: if the lock stays busy or this instance goes away, a retry pays.
    const chargeId = await app.locks.run(`wallet:${userOf(request).id}`, async () => {
      await request.dedupe?.commit()
      // From here on nobody is charged again. Retries get this answer, or OUTCOME_UNKNOWN if this instance dies.
      console.log(`Charging ${cents} cents`)
      await sleep(200)
      return randomUUID()
    })
    reply.code(201)
    return { chargeId, cents }
  })
}
