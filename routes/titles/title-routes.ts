import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox'
import { type Static, Type } from '@sinclair/typebox'
import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify'
import fp from 'fastify-plugin'
import { duration } from '../../core/common/durations.js'
import { describe } from '../../core/common/errors.js'
import { isRecord } from '../../core/common/options.js'
import type { TitleData, TurnId, TurnReleaseResult, TurnStatus } from '../../core/title-queue/types.js'
import { EVENT_STREAM_ROUTE, eventStream } from '../shared/event-stream.js'
import { checkTurnInput, inputOf, refuseIgnoredInput, refuseMisspeltTurnId } from '../shared/input.js'
import { isolateRoutes } from '../shared/isolation.js'
import { httpError } from '../shared/refusals.js'
import { hangUpSignal, LONGEST_RESPONSE_MS, preventIdleTimeout } from '../shared/time-limits.js'
import { Followers, tooManyFollowers } from './followers.js'
import { readRouteOptions, type TitleRoutesOptions, type TitleRoutesSettings } from './options.js'
import { RateLimit } from './rate-limit.js'
import { RouteSchemas } from './route-schemas.js'
import * as schemas from './schemas.js'
import { authenticatedUser, callerOf, userFromInput } from './user.js'

type RequestResponse = Static<typeof schemas.RequestTitleResponseSchema>
type CheckResponse = Static<typeof schemas.CheckAccessResponseSchema>
type AbortResponse = Static<typeof schemas.AbortTitleResponseSchema>

/** With this floor, a client that obeys `pollAfterMs` uses at most half of the default rate limit. */
const SHORTEST_POLL_MS = 1000

/** What a caller might send with a request for a title, and expect to matter. */
const NOT_FOR_CALLERS = ['hold', 'maxHold', 'idleTimeout', 'unit', 'units', 'wait']

const TOO_MANY_OPEN = { 429: 'Too many requests, or too many streams and long polls at once.' }

const checkWait = duration({ zero: true })

/** Converts the `wait` of a query to milliseconds. */
function parseWait (wait: string | undefined): number {
  try {
    return wait === undefined ? 0 : checkWait(wait, '?wait')
  } catch {
    throw httpError(400, `wait must be milliseconds or a duration such as 20s, not ${describe(wait)}`)
  }
}

async function serveTitles (scope: FastifyInstance, options: TitleRoutesOptions): Promise<void> {
  const settings = readRouteOptions(scope, options)
  const { queue, user, turnIds, priority, data, heartbeat } = settings
  const { store, face } = queue
  const maxWait = Math.min(settings.maxWait, LONGEST_RESPONSE_MS)
  const userOf = user === 'trusted' ? userFromInput : authenticatedUser(user)
  const schemaOf = new RouteSchemas(scope, settings)
  const app = scope.withTypeProvider<TypeBoxTypeProvider>()

  const route = await isolateRoutes(scope)
  app.addHook('preValidation', async (request) => {
    if (!turnIds && [inputOf(request), request.query].some((part) => isRecord(part) && part.turnId !== undefined)) {
      throw httpError(400, 'turnId is not accepted here, since these routes do not have the option turnIds')
    }
    if (turnIds) refuseMisspeltTurnId(request)
    checkTurnInput(request, { userOptional: user !== 'trusted' })
  })
  const limit = new RateLimit()
  await limit.addTo(scope, settings, userOf)

  /** `checkTurnInput` has left the IDs as strings. */
  async function turnOf (request: FastifyRequest): Promise<TurnId & { titleId: string, turnId: string | undefined }> {
    const { titleId, turnId } = inputOf(request) as { titleId: string, turnId?: string }
    return { userId: await userOf(request), titleId, turnId }
  }

  async function turnToFollow (request: FastifyRequest): Promise<TurnId> {
    await limit.enforceAfter(request, async () => face.check(await turnOf(request)))
    return turnOf(request)
  }

  const followers = new Followers(settings.maxStreams)
  async function mayFollow (reply: FastifyReply, turn: TurnId): Promise<boolean> {
    return followers.add(reply, await callerOf(reply.request, settings, userOf), turn)
  }

  /** Gives the turn that a retried request made on its first try, if a kick or a failed task has ended it since. */
  async function endedSinceFirstTry (turn: TurnId, ms: number | undefined): Promise<TurnStatus | undefined> {
    const ended = ms === undefined ? undefined : await queue.endedWithin(turn, ms)
    return ended?.reason === 'kicked' || ended?.reason === 'failed' ? ended : undefined
  }

  app.post('/request-title', route({
    preValidation: refuseIgnoredInput(priority === undefined ? [...NOT_FOR_CALLERS, 'priority'] : NOT_FOR_CALLERS),
    schema: {
      ...schemaOf.operation('requestTitle', 'Join the line for a title'),
      body: schemaOf.input({
        ...schemas.RequestTitleBodySchema.properties,
        ...data && { data: Type.Optional(Type.Unsafe<TitleData>(data)) }
      }),
      response: {
        202: schemas.RequestTitleResponseSchema,
        ...schemaOf.refusals({
          409: 'The user has too many turns, or has just held the title.',
          503: 'The queue is full, the store is unavailable, or the app is closing.'
        })
      }
    }
  }, { hasAppSchema: data !== undefined }), async (request, reply) => {
    await limit.enforce(request)
    const turn = await turnOf(request)
    const { data: given, working = false } = request.body
    if (data === undefined && given !== undefined) throw httpError(400, 'data is not accepted here')
    const status = await endedSinceFirstTry(turn, request.body.sinceFirstTryMs)
      ?? await queue.request({ ...turn, data: given }, { priority: await priority?.(request) }, working)
    reply.code(202)
    return requestResponse(status, settings)
  })

  app.get('/check-access', route({
    schema: {
      ...schemaOf.operation('checkAccess', 'Get the status of a turn, or wait for its grant'),
      querystring: schemaOf.input(schemas.CheckAccessQuerySchema.properties),
      response: { 200: schemas.CheckAccessResponseSchema, ...schemaOf.refusals(TOO_MANY_OPEN) }
    }
  }, { waitsFor: maxWait }), async (request, reply) => {
    const turn = await turnToFollow(request)
    const wait = Math.min(parseWait(request.query.wait), maxWait)
    const waits = wait > 0 && await mayFollow(reply, turn)
    if (waits) preventIdleTimeout(reply, store.clock)
    const status = await face.check(turn, waits ? { wait, signal: hangUpSignal(reply) } : undefined)
    // Over the cap, a poll still shows that its user is there, and still tells of a grant.
    if (wait > 0 && !waits && status.status === 'waiting') throw tooManyFollowers(reply)
    return checkResponse(status, settings)
  })

  app.post('/abort-title', route({
    preValidation: refuseIgnoredInput(),
    schema: {
      ...schemaOf.operation('abortTitle', 'Give a title back, or leave its line'),
      body: schemaOf.input(schemas.AbortTitleBodySchema.properties),
      response: { 200: schemas.AbortTitleResponseSchema, ...schemaOf.refusals() }
    }
  }), (request, reply) => limit.enforceUnless(reply, async () => {
    const turn = await turnOf(request)
    const { fence } = request.body
    return abortResponse(await face.release({ ...turn, fence }), turn, fence)
  }, ({ status }) => status !== 'none'))

  // This route is not added to the typed `app`, since its 200 schema describes each event and not the handler's result.
  scope.get<{ Querystring: Static<typeof schemas.TitleEventsQuerySchema> }>('/title-events', route({
    ...EVENT_STREAM_ROUTE,
    schema: {
      ...schemaOf.operation('titleEvents', 'Follow the status of a turn'),
      querystring: schemaOf.input(schemas.TitleEventsQuerySchema.properties),
      response: {
        200: {
          description: 'Server-sent events: the status now and after each change, until the turn has ended.',
          content: { 'text/event-stream': { schema: schemas.TurnStatusSchema } }
        },
        ...schemaOf.refusals(TOO_MANY_OPEN)
      }
    }
  }, { waitsFor: Infinity }), async (request, reply) => {
    const turn = await turnToFollow(request)
    if (!await mayFollow(reply, turn)) {
      await face.check(turn)
      throw tooManyFollowers(reply)
    }
    const statuses = face.watch(turn, { signal: hangUpSignal(reply) })
    return eventStream(reply, statuses, { store, heartbeat, toPayload: (status) => visibleStatus(status, settings) })
  })

  if (queue.settings.maxHold !== undefined) {
    app.post('/extend-title', route({
      preValidation: refuseIgnoredInput(['by', 'duration', 'hold', 'ttl', 'until']),
      schema: {
        ...schemaOf.operation('extendTitle', 'Hold a title for longer'),
        body: schemaOf.input(schemas.ExtendTitleBodySchema.properties),
        response: {
          200: schemas.ExtendTitleResponseSchema,
          ...schemaOf.refusals({ 403: 'The caller does not hold the title.', 409: 'The hold ends after expiresAt.' })
        }
      }
    }), (request, reply) => limit.enforceUnless(reply, async () => {
      const { fence, expiresAt } = request.body
      const status = await queue.extendOnce(await turnOf(request), { fence, expiresAt })
      if (status === 'already-extended') throw httpError(409, 'The hold has been extended past expiresAt already.')
      return status
    }, () => true))
  }
}

/** Gives a status as its user may see it, which is without the holder's ID unless `showHolder` is on. */
function visibleStatus (turn: TurnStatus, { showHolder }: TitleRoutesSettings): TurnStatus {
  return turn.status === 'waiting' && !showHolder ? { ...turn, currentHolder: null } : turn
}

function requestResponse (turn: TurnStatus, settings: TitleRoutesSettings): RequestResponse {
  const outcome = turn.status === 'none' ? 'was queued, and its turn has ended' : 'has been queued'
  const message = `Your request for title ${turn.titleId} ${outcome}.`
  return { status: 'queued', message, turn: visibleStatus(turn, settings) }
}

/** A user whose grant is near is told to poll sooner, since the hold runs whether they know of it or not. */
function checkResponse (status: TurnStatus, settings: TitleRoutesSettings): CheckResponse {
  const turn = visibleStatus(status, settings)
  if (turn.status !== 'waiting') return turn
  return { ...turn, pollAfterMs: Math.min(settings.pollInterval, Math.max(turn.estimatedWaitMs, SHORTEST_POLL_MS)) }
}

function abortResponse (
  status: TurnReleaseResult, { titleId, turnId }: { titleId: string, turnId: string | undefined }, fence?: number
): AbortResponse {
  const messages = {
    released: `You have released title ${titleId}.`,
    cancelled: `Your request for title ${titleId} has been cancelled.`,
    none: fence === undefined
      ? `You have nothing to abort for title ${titleId}.`
      : `You have no hold of title ${titleId} with fence ${fence}. Leave the fence out to end any turn.`
  }
  return { status, titleId, turnId, message: messages[status] }
}

/**
 * Serves a title queue: `POST /request-title`, `GET /check-access`, `POST /abort-title`, `GET /title-events` and, if
 * the queue has `maxHold`, `POST /extend-title`.
 */
export const titleRoutes: FastifyPluginAsync<TitleRoutesOptions> = fp(serveTitles, {
  name: 'fastify-coordination-title-routes',
  fastify: '5.x',
  encapsulate: true
})
