import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox'
import { type Static, Type } from '@sinclair/typebox'
import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { internalsOf } from '../../core/title-queue/internals.js'
import type { TitleData, TurnId, TurnStatus } from '../../core/title-queue/types.js'
import { abortAnswer, checkAnswer, requestAnswer, shown } from './answers.js'
import { authenticatedUser, claimedUser } from './caller.js'
import { RouteDescriber } from './describe.js'
import { EVENT_STREAM_ROUTE, eventStream } from '../event-stream.js'
import { hangUpSignal } from '../hang-up.js'
import { addAnswerHeaders } from '../headers.js'
import { refuseIgnoredInput } from '../ignored-input.js'
import { checkTurnInput, toWait } from '../input.js'
import { isolateRoutes } from '../isolation.js'
import { readRouteOptions, type TitleRoutesOptions } from './options.js'
import { limitRate } from './rate-limit.js'
import { httpError } from '../refusals.js'
import * as schemas from '../schemas.js'
import { LONGEST_RESPONSE_MS, preventIdleTimeout } from '../time-limits.js'

async function serveTitles (scope: FastifyInstance, options: TitleRoutesOptions): Promise<void> {
  const settings = readRouteOptions(scope, options)
  const { queue, user, data, heartbeat } = settings
  const { store, extendable, extendHold, endedWithin } = internalsOf(queue)
  const maxWait = Math.min(settings.maxWait, LONGEST_RESPONSE_MS)
  const userOf = user === undefined ? claimedUser : authenticatedUser(user)
  const describe = new RouteDescriber(scope, settings)
  const app = scope.withTypeProvider<TypeBoxTypeProvider>()

  if (user === undefined) app.log.warn('titleRoutes has no "user" option, so any caller can act as any user')
  const route = await isolateRoutes(scope)
  addAnswerHeaders(scope)
  app.addHook('preValidation', async (request) => checkTurnInput(request, { userOptional: user !== undefined }))
  await limitRate(scope, settings, userOf)

  /** The turn that the first try of a repeated request made, if an operator or a failed task has ended it since. */
  async function endedSinceFirstTry (turn: TurnId, ms: number | undefined): Promise<TurnStatus | undefined> {
    const ended = ms === undefined ? undefined : await endedWithin(turn, ms)
    return ended?.reason === 'kicked' || ended?.reason === 'failed' ? ended : undefined
  }

  app.post('/request-title', route({
    preValidation: refuseIgnoredInput(['hold', 'idleTimeout']),
    schema: {
      ...describe.operation('requestTitle', 'Join the line for a title'),
      body: describe.input({ ...schemas.RequestTitleBodySchema.properties, ...data && { data: Type.Optional(Type.Unsafe<TitleData>(data)) } }),
      response: {
        202: schemas.RequestTitleResponseSchema,
        ...describe.refusals({ 409: 'The user has too many turns.', 503: 'The queue is full, the store is unavailable, or the app is closing.' })
      }
    }
  }, { hasAppSchema: data !== undefined }), async (request, reply) => {
    const turn = { userId: await userOf(request), titleId: request.body.titleId }
    if (data === undefined && request.body.data !== undefined) throw httpError(400, 'data is not accepted here')
    const status = await endedSinceFirstTry(turn, request.body.sinceFirstTryMs)
      ?? await queue.request({ ...turn, data: request.body.data })
    reply.code(202)
    return requestAnswer(status, settings)
  })

  app.get('/check-access', route({
    schema: {
      ...describe.operation('checkAccess', 'Get the status of a turn, or wait for its grant'),
      querystring: describe.input(schemas.CheckAccessQuerySchema.properties),
      response: { 200: schemas.CheckAccessResponseSchema, ...describe.refusals() }
    }
  }, { waitsFor: maxWait }), async (request, reply) => {
    const turn = { userId: await userOf(request), titleId: request.query.titleId }
    const wait = Math.min(toWait(request.query.wait), maxWait)
    if (wait > 0) preventIdleTimeout(reply, store.clock)
    return checkAnswer(await queue.check(turn, wait > 0 ? { wait, signal: hangUpSignal(reply) } : undefined), settings)
  })

  app.post('/abort-title', route({
    preValidation: refuseIgnoredInput(),
    schema: {
      ...describe.operation('abortTitle', 'Give a title back, or leave its line'),
      body: describe.input(schemas.AbortTitleBodySchema.properties),
      response: { 200: schemas.AbortTitleResponseSchema, ...describe.refusals() }
    }
  }), async (request) => {
    const { titleId, fence } = request.body
    return abortAnswer(await queue.release({ userId: await userOf(request), titleId, fence }), String(titleId))
  })

  // Not on the typed `app`, since the 200's schema is that of each event and not of what the handler returns.
  scope.get<{ Querystring: Static<typeof schemas.TitleEventsQuerySchema> }>('/title-events', route({
    ...EVENT_STREAM_ROUTE,
    schema: {
      ...describe.operation('titleEvents', 'Follow the status of a turn'),
      querystring: describe.input(schemas.TitleEventsQuerySchema.properties),
      response: {
        200: {
          description: 'Server-sent events: the status now and after each change, until the turn has ended.',
          content: { 'text/event-stream': { schema: schemas.TurnStatusSchema } }
        },
        ...describe.refusals()
      }
    }
  }, { waitsFor: Infinity }), async (request, reply) => {
    const statuses = queue.watch({ userId: await userOf(request), titleId: request.query.titleId }, { signal: hangUpSignal(reply) })
    return eventStream(reply, statuses, { store, heartbeat, show: (status) => shown(status, settings) })
  })

  if (extendable) {
    app.post('/extend-title', route({
      preValidation: refuseIgnoredInput(['by', 'duration', 'hold']),
      schema: {
        ...describe.operation('extendTitle', 'Hold a title for longer'),
        body: describe.input(schemas.ExtendTitleBodySchema.properties),
        response: {
          200: schemas.ExtendTitleResponseSchema,
          ...describe.refusals({ 403: 'The caller does not hold the title.', 409: 'The hold ends after expiresAt.' })
        }
      }
    }), async (request) => {
      const { titleId, fence, expiresAt } = request.body
      const status = await extendHold({ userId: await userOf(request), titleId }, { fence, expiresAt })
      if (status === 'already-extended') throw httpError(409, 'The hold has been extended past expiresAt already.')
      return status
    })
  }
}

/** Serves a title queue: `POST /request-title`, `GET /check-access`, `POST /abort-title`, `GET /title-events` and, with `maxHold`, `POST /extend-title`. */
export const titleRoutes: FastifyPluginAsync<TitleRoutesOptions> = fp(serveTitles, {
  name: 'fastify-coordination-title-routes',
  fastify: '5.x',
  encapsulate: true
})
