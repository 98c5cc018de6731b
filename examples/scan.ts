// An asset has one scanner at a time, and three scans in the five minutes from its first.
import { setTimeout as sleep } from 'node:timers/promises'
import { Type } from '@sinclair/typebox'
import type { FastifyError, FastifyInstance, FastifyRequest } from 'fastify'
import { errorCodes, type RouteOf } from 'fastify-coordination'
import { answer, refusal, text } from './schemas.js'

const busy = { code: 5001, message: 'Someone is scanning this asset.' }
const usedUp = { code: 5000, message: 'This asset has had its three scans.' }

const schema = {
  tags: ['scan'],
  summary: 'Scan an asset',
  params: Type.Object({ userId: text('ada'), assetId: text('door') }),
  response: {
    200: answer('The scan is done.', { code: Type.Integer(), message: Type.String() }, {
      code: 2000, message: 'ada scanned door.'
    }),
    409: refusal(busy.message, busy),
    429: refusal(usedUp.message, usedUp)
  }
}

type Route = RouteOf<typeof schema>

const key = (request: FastifyRequest<Route>): string => `scan:${request.params.assetId}`

export async function scan (app: FastifyInstance): Promise<void> {
  app.setErrorHandler<FastifyError>((error, _request, reply) => {
    if (error instanceof errorCodes.FST_COORD_LOCK_BUSY) {
      reply.code(409).send(busy)
    } else if (error instanceof errorCodes.FST_COORD_QUOTA_EXCEEDED) {
      reply.code(429).send(usedUp)
    } else {
      reply.send(error)
    }
  })

  // The lock comes first, so that a scanner who is turned away as busy uses up no scan.
  const guards = [app.locks.guard<Route>({ key }), app.quotas.guard<Route>({ key, limit: 3, window: '5 minutes' })]

  app.post<Route>('/scan/:userId/:assetId', { schema, preHandler: guards }, async ({ params }) => {
    await sleep(1000)
    return { code: 2000, message: `${params.userId} scanned ${params.assetId}.` }
  })
}
