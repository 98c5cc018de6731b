// Slow work that must not run twice at once for one ID. A duplicate is refused on one route, and waits on the other.
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyError, FastifyInstance, FastifyRequest } from 'fastify'

interface Route {
  Querystring: { id?: string }
}

const id = (request: FastifyRequest<Route>): string | undefined => request.query.id

async function work (request: FastifyRequest<Route>): Promise<object> {
  console.log(`Processing ${request.query.id}`)
  await sleep(2000)
  return { status: 'ok', data: { id: request.query.id, timestamp: new Date().toISOString() } }
}

export async function duplicates (app: FastifyInstance): Promise<void> {
  // Guards refuse by throwing, so the app decides what a refusal looks like.
  app.setErrorHandler<FastifyError>((error, _request, reply) => {
    reply.code(error.statusCode ?? 500).send({ status: 'error', message: error.message })
  })

  app.get<Route>('/process', { preHandler: app.dedupe.reject<Route>({ id, required: true }) }, work)
  app.get<Route>(
    '/process-shared',
    { preHandler: app.dedupe.share<Route>({ id, required: true, scope: 'public' }) },
    work
  )
}
