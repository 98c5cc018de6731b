// An asset has one scanner at a time, and three scans in the five minutes from its first.
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyError, FastifyInstance, FastifyRequest } from 'fastify'
import { errorCodes } from 'fastify-coordination'

interface Route {
  Params: { userId: string, assetId: string }
}

const key = (request: FastifyRequest<Route>): string => `scan:${request.params.assetId}`

export async function scan (app: FastifyInstance): Promise<void> {
  app.setErrorHandler<FastifyError>((error, _request, reply) => {
    if (error instanceof errorCodes.FST_COORD_LOCK_BUSY) {
      reply.code(409).send({ code: 5001, message: 'Someone is scanning this asset.' })
    } else if (error instanceof errorCodes.FST_COORD_QUOTA_EXCEEDED) {
      reply.code(429).send({ code: 5000, message: 'This asset has had its three scans.' })
    } else {
      reply.send(error)
    }
  })

  // The lock comes first, so that a scanner who is turned away as busy uses up no scan.
  const guards = [app.locks.guard<Route>({ key }), app.quotas.guard<Route>({ key, limit: 3, window: '5 minutes' })]

  app.post<Route>('/scan/:userId/:assetId', { preHandler: guards }, async ({ params }) => {
    await sleep(1000)
    return { code: 2000, message: `${params.userId} scanned ${params.assetId}.` }
  })
}
