import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox'
import { type TSchema, Type } from '@sinclair/typebox'
import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { routeApiOf } from '../../core/title-queue/route-api.js'
import { EVENT_STREAM_ROUTE, eventStream } from '../event-stream.js'
import { hangUpSignal } from '../hang-up.js'
import { addResponseHeaders } from '../headers.js'
import { type InputCheck, refuseIgnoredInput } from '../ignored-input.js'
import { checkTurnInput } from '../input.js'
import { isolateRoutes } from '../isolation.js'
import { operationSuffix } from '../queue.js'
import { refusalSchemas } from '../refusals.js'
import { deferInputErrors, restrictAccess } from './access.js'
import { watchChanges } from './changes.js'
import { html, pageHeaders } from './document.js'
import { readAdminOptions, type TitleAdminRoutesOptions } from './options.js'
import { Overview } from './overview.js'
import { refusePartialPause } from './pause-input.js'
import * as schemas from './schemas.js'

const HEARTBEAT_MS = 15_000

// What each status code means: on every route, and on those that take input, name a title or change the queue.
const ANY = { 403: 'The caller is not an operator.', 503: 'The store is unavailable, or the app is closing.' }
const INPUT = { 400: 'The input is not valid.' }
const TITLE = { ...INPUT, 404: 'The title is not known.' }
const CHANGE = {
  ...INPUT,
  403: 'The caller is not an operator, or the request comes from another origin.',
  415: 'The body is not JSON.'
}

function textResponse (type: string, description: string): TSchema {
  return Type.Unsafe({ description, content: { [type]: { schema: Type.String() } } })
}

const checkTurn: InputCheck = async (request) => checkTurnInput(request, { userOptional: false })

async function serveAdmin (scope: FastifyInstance, options: TitleAdminRoutesOptions): Promise<void> {
  const { authorize, queue } = readAdminOptions(scope, options)
  const api = routeApiOf(queue)
  const overview = new Overview(queue)
  const app = scope.withTypeProvider<TypeBoxTypeProvider>()
  const suffix = operationSuffix(scope, queue)

  /** Gives the members of a route's schema that name it in OpenAPI and describe its responses. */
  const operation = <Success extends TSchema>(
    id: string, summary: string, success: Success, refusals: Record<number, string> = {}
  ) => ({
    operationId: id + suffix,
    summary,
    tags: ['title admin'],
    response: { 200: success, ...refusalSchemas({ ...ANY, ...refusals }) }
  })

  const route = await isolateRoutes(scope)
  addResponseHeaders(scope)
  restrictAccess(scope, authorize)

  app.get('/', route({
    schema: operation('showTitleAdminPage', 'Show the operators\' page', textResponse('text/html', 'The page.'))
  }), async (_request, reply) => {
    reply.headers(pageHeaders)
    return html
  })

  app.get('/events', route({
    ...EVENT_STREAM_ROUTE,
    schema: operation(
      'titleAdminEvents',
      'Hear when the queue changes',
      textResponse('text/event-stream', 'Server-sent events: one now, and one after changes.')
    )
  }, { waitsFor: Infinity }), async (_request, reply) => {
    const changes = watchChanges(api, hangUpSignal(reply))
    return eventStream(reply, changes, { store: api.store, heartbeat: HEARTBEAT_MS, toPayload: (event) => event })
  })

  app.get('/titles', route({
    attachValidation: true,
    preValidation: deferInputErrors(refuseIgnoredInput(['titleId', 'userId'])),
    schema: {
      ...operation('listTitles', 'List the titles with their holders', schemas.AdminTitlesResponseSchema, INPUT),
      querystring: schemas.AdminTitlesQuerySchema
    }
  }), async (request) => overview.titles(request.query))

  app.get('/titles/:titleId', route({
    attachValidation: true,
    preValidation: deferInputErrors(refuseIgnoredInput(['userId'])),
    schema: {
      ...operation('getTitle', 'Get a title with its holders and its line', schemas.AdminTitleResponseSchema, TITLE),
      params: schemas.AdminTitleParamsSchema,
      querystring: schemas.AdminTitleQuerySchema
    }
  }), async ({ params, query: { offset, limit } }) => overview.title(params.titleId, { offset, limit }))

  // This takes the title in the query, because not every ID fits in a path: the router limits a parameter's length,
  // and clients resolve "..".
  app.get('/line', route({
    attachValidation: true,
    preValidation: deferInputErrors(refuseIgnoredInput(['userId'])),
    schema: {
      ...operation('getTitleLine', 'Get a page of a title\'s line', schemas.AdminLineResponseSchema, TITLE),
      querystring: schemas.AdminLineQuerySchema
    }
  }), async ({ query: { titleId, offset, limit } }) => ({ line: await queue.line(titleId, { offset, limit }) }))

  app.post('/kick', route({
    attachValidation: true,
    preValidation: deferInputErrors(checkTurn, refuseIgnoredInput()),
    schema: {
      ...operation(
        'kickTurn',
        'End a user\'s hold, or take them out of the line',
        schemas.AdminKickResponseSchema,
        { ...TITLE, ...CHANGE }
      ),
      body: schemas.AdminKickBodySchema
    }
  }), async ({ body: { userId, titleId, fence } }) => {
    const turn = { userId, titleId }
    return { status: await (fence === undefined ? queue.kick(turn) : api.kickGrant(turn, fence)) }
  })

  app.post('/pause', route({
    preValidation: deferInputErrors(refusePartialPause),
    schema: operation('pauseTitleQueue', 'Start no task and make no grant', schemas.AdminPauseResponseSchema, CHANGE)
  }), async () => {
    await queue.pause()
    return { paused: true }
  })

  app.post('/resume', route({
    preValidation: deferInputErrors(refusePartialPause),
    schema: operation('resumeTitleQueue', 'Let a paused queue move again', schemas.AdminPauseResponseSchema, CHANGE)
  }), async () => {
    await queue.resume()
    return { paused: false }
  })
}

async function addAdminRoutes (app: FastifyInstance, options: TitleAdminRoutesOptions): Promise<void> {
  // Fastify serves `/` both with and without a trailing slash only if the prefix does not end in one.
  await app.register(serveAdmin, { ...options, prefix: options.prefix?.replace(/\/$/, '') })
}

/** Serves a title queue to its operators: a live page at `GET /`, and routes to list, kick, pause and resume. */
export const titleAdminRoutes: FastifyPluginAsync<TitleAdminRoutesOptions> = fp(addAdminRoutes, {
  name: 'fastify-coordination-title-admin-routes',
  fastify: '5.x'
})
