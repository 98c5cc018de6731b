import type { RateLimitPluginOptions } from '@fastify/rate-limit'
import type { TSchema } from '@sinclair/typebox'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { type Duration, duration } from '../../core/common/durations.js'
import { InvalidOption } from '../../core/common/errors.js'
import type { Key } from '../../core/common/keys.js'
import { boolean, callback, type Check, integer, isRecord, refuse } from '../../core/common/options.js'
import { queueChecks } from '../../core/title-queue/options.js'
import { type Misplaced, misplacedAll, readPluginOptions } from '../../plugins/options.js'
import type { TitleQueue } from '../../plugins/title-queue.js'
import { MISPLACED_HOOKS } from '../shared/isolation.js'
import { checkQueue, defaultQueue } from '../shared/queue.js'
import { checkRateLimit } from './rate-limit-options.js'

export type UserCallback = (request: FastifyRequest) => Key | null | undefined | Promise<Key | null | undefined>

type PriorityCallback = (request: FastifyRequest) => number | undefined | Promise<number | undefined>

export interface TitleRoutesOptions {
  /** This is put before each route's path. Default: none. */
  prefix?: string
  /** The queue to serve. Default: `app.titleQueue`. */
  queue?: TitleQueue | undefined
  /**
   * Gives the authenticated user's ID, or nothing for a 401. `'trusted'` believes the `userId` that callers send, which
   * suits routes that only your own services can reach. Required.
   */
  user: UserCallback | 'trusted'
  /** Accepts a `turnId`, with which one user can take many places. Default: `false`. */
  turnIds?: boolean | undefined
  /** The priority of a request for a title. Default: 0 for all. */
  priority?: PriorityCallback | undefined
  /** The schema of a request's `data`. Default: `data` is refused. */
  data?: TSchema | undefined
  /** Whether waiting users see `currentHolder`. Default: `false`, but `true` with `user: 'trusted'`. */
  showHolder?: boolean | undefined
  /** The `pollAfterMs` of a user whose grant is not near. Default: 5 s. */
  pollInterval?: Duration | undefined
  /** The cap on a check's `wait`. Default: 25 s. */
  maxWait?: Duration | undefined
  /** How often an idle event stream sends a comment line. Default: 15 s. */
  heartbeat?: Duration | undefined
  /**
   * The most event streams and long polls that one user has open on an instance. One turn has 20 at most.
   * Default: 100; 1,000 with `turnIds`.
   */
  maxStreams?: number | undefined
  /** Options of @fastify/rate-limit, or `false`. Default: 120 requests a minute a user; 1,200 with `turnIds`. */
  rateLimit?: Omit<RateLimitPluginOptions, 'global'> | false | undefined
}

export type TitleRoutesSettings = { [Name in keyof typeof checks]: ReturnType<typeof checks[Name]> }

const checkUser: Check<UserCallback | 'trusted'> = (value, name) => {
  if (value === undefined) {
    throw new InvalidOption('titleRoutes needs the option "user", or any caller could end any user\'s turn. Write '
      + '`user: (request) => request.user.id`. If only your own services can reach the routes, write '
      + '`user: \'trusted\'`.')
  }
  if (value !== 'trusted' && typeof value !== 'function') refuse(name, 'a function or "trusted"', value)
  return value as UserCallback | 'trusted'
}

const checkData: Check<TSchema | undefined> = (value, name) =>
  isRecord(value) ? value as TSchema : refuse(name, 'a TypeBox schema', value)

const misplaced: Misplaced = {
  ...misplacedAll(Object.keys(queueChecks), () => 'belongs to the queue, and not to its routes.'),
  ...MISPLACED_HOOKS,
  authorize: 'would protect nothing here. Let "user" give nothing, or throw, for a caller who has no access.'
}

const checks = {
  queue: checkQueue,
  user: checkUser,
  turnIds: boolean,
  priority: callback() as Check<PriorityCallback | undefined>,
  data: checkData,
  showHolder: boolean,
  pollInterval: duration(),
  maxWait: duration({ zero: true }),
  heartbeat: duration(),
  maxStreams: integer({ infinite: true }),
  rateLimit: checkRateLimit
}

export function readRouteOptions (app: FastifyInstance, options: TitleRoutesOptions): TitleRoutesSettings {
  return readPluginOptions(options, checks, {
    ...defaultQueue(app),
    turnIds: false,
    priority: undefined,
    data: undefined,
    showHolder: options.user === 'trusted',
    pollInterval: 5000,
    maxWait: 25_000,
    heartbeat: 15_000,
    maxStreams: options.turnIds === true ? 1000 : 100,
    rateLimit: {}
  }, misplaced)
}
