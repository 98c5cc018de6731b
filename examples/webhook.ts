// A webhook receiver. A sender may deliver one event many times. The event is handled until that succeeds once, and
// later deliveries are only acknowledged.
import { setTimeout as sleep } from 'node:timers/promises'
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import type { RouteOf } from 'fastify-coordination'
import { answer } from './schemas.js'

const schema = {
  tags: ['webhook'],
  summary: 'Deliver an event',
  body: Type.Object({ eventId: Type.String() }, { examples: [{ eventId: 'event-1' }] }),
  response: { 200: answer('The event was handled, now or earlier.', { received: Type.Boolean() }, { received: true }) }
}

type Route = RouteOf<typeof schema>

export async function webhook (app: FastifyInstance): Promise<void> {
  // A real app checks the sender's signature before this guard.
  // Two deliveries of one event may differ, so `fingerprint: false` keeps them from being compared.
  const untilHandled = app.dedupe.share<Route>({
    id: (request) => request.body.eventId,
    scope: 'public',
    fingerprint: false,
    keep: '72h',
    rerun: true
  })

  app.post<Route>('/webhook', { schema, preHandler: untilHandled }, async (request) => {
    // If this throws, or this instance dies here, the next delivery runs it again.
    console.log(`Handling event ${request.body.eventId}`)
    await sleep(200)
    return { received: true }
  })
}
