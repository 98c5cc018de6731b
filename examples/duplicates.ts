// Slow work that must not run twice at once for one ID. A duplicate is refused on one route, and waits on the other.
import { setTimeout as sleep } from 'node:timers/promises'
import { Type } from '@sinclair/typebox'
import type { FastifyError, FastifyInstance, FastifyRequest } from 'fastify'
import type { RouteOf } from 'fastify-coordination'
import { answer, refusal, text } from './schemas.js'

const failure = refusal('The request was refused, or has failed.', { status: 'error', message: 'What went wrong.' })
const schema = {
  tags: ['duplicates'],
  querystring: Type.Object({ id: text('1') }),
  response: {
    200: answer('The work is done, after 2 s.', {
      status: Type.String(), data: Type.Object({ id: Type.String(), timestamp: Type.String() })
    }, { status: 'ok', data: { id: '1', timestamp: '2026-01-01T00:00:00.000Z' } }),
    '4xx': failure,
    '5xx': failure
  }
}

type Route = RouteOf<typeof schema>

const id = (request: FastifyRequest<Route>): string => request.query.id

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

  app.get<Route>('/process', {
    schema: { ...schema, summary: 'Do the work, and refuse a duplicate meanwhile' },
    preHandler: app.dedupe.reject<Route>({ id, required: true })
  }, work)

  app.get<Route>('/process-shared', {
    schema: { ...schema, summary: 'Do the work, and share its answer with duplicates' },
    preHandler: app.dedupe.share<Route>({ id, required: true, scope: 'public' })
  }, work)
}
