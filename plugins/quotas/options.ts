import type { FastifyReply, RouteGenericInterface } from 'fastify'
import { type Duration, duration } from '../../core/common/durations.js'
import type { Key } from '../../core/common/keys.js'
import { boolean, callback, oneOf, readOptions, valueOrCallback } from '../../core/common/options.js'
import { whenKnown } from '../../core/common/promises.js'
import type { Limit } from '../../core/quotas/backend.js'
import {
  amount, assertOnlyNamed, limitChecks, type LimitSettings, namedLimits, NO_LIMIT, toLimit, waitCheck
} from '../../core/quotas/options.js'
import type { LimitsByName, QuotaTiming } from '../../core/quotas/types.js'
import type { GuardRequest } from '../guard/index.js'

type ForRequest<Route extends RouteGenericInterface, Value> = (request: GuardRequest<Route>) => Value | Promise<Value>

type ActualCost = number | Record<string, number> | undefined

interface Behaviour<Route extends RouteGenericInterface> {
  /** Whose budget the request uses. One key is one budget across all routes and instances. */
  key: ForRequest<Route, Key>
  /** How long a request waits in line for room. Default: 0. */
  wait?: Duration | undefined
  /** Whether to give the use back after the handler has run. Default: after a 5xx. */
  refundIf?: ((reply: FastifyReply) => boolean | Promise<boolean>) | undefined
  /** The real cost, once the handler has ended and the response is over. It wins over `refundIf`. Default: none. */
  actualCost?: ((request: GuardRequest<Route>, reply: FastifyReply) => ActualCost | Promise<ActualCost>) | undefined
  /** Which headers show the limit. `'ietf'` gives `RateLimit` and `RateLimit-Policy`. Default: `'x-ratelimit'`. */
  headers?: 'x-ratelimit' | 'ietf' | 'both' | false | undefined
  /** For how long this instance may repeat a refusal without asking the store. Default: off. */
  cacheRefusals?: Duration | false | undefined
  /** With the store down, let requests through uncounted and log, instead of 503. Default: `false`. */
  skipOnError?: boolean | undefined
}

interface Amounts<Route extends RouteGenericInterface> {
  /** How much may be used in one window. */
  limit: number | ForRequest<Route, number>
  /** How much the request counts. Default: 1. */
  cost?: number | ForRequest<Route, number> | undefined
}

interface NamedLimits<Route extends RouteGenericInterface> {
  /** Up to 16 limits that are charged all or none. */
  limits: LimitsByName | ForRequest<Route, LimitsByName>
}

/** The options of a guard with one fixed window. */
export interface QuotaGuardOptions<Route extends RouteGenericInterface = RouteGenericInterface>
  extends Behaviour<Route>, Amounts<Route> {
  /** How long a window lasts, from the first use that is allowed. */
  window: Duration
}

/** The options of a guard with any limit, or with several. */
export type QuotaLimitsGuardOptions<Route extends RouteGenericInterface = RouteGenericInterface>
  = Behaviour<Route> & ((Amounts<Route> & QuotaTiming) | NamedLimits<Route>)

export interface GuardSettings<Route extends RouteGenericInterface> {
  key: ForRequest<Route, Key>
  limits: ForRequest<Route, readonly Limit[]>
  wait: number
  refundIf: NonNullable<Behaviour<Route>['refundIf']>
  actualCost: Behaviour<Route>['actualCost']
  headers: NonNullable<Behaviour<Route>['headers']>
  cacheRefusals: number
  skipOnError: boolean
}

type Given<Route extends RouteGenericInterface>
  = Omit<GuardSettings<Route>, 'limits'> & Omit<LimitSettings, 'limit' | 'cost'> & {
    limit: ForRequest<Route, number> | undefined
    cost: ForRequest<Route, number> | undefined
    limits: ForRequest<Route, readonly Limit[]> | undefined
  }

const cacheDuration = duration({ zero: true, infinite: true })

export function readGuardOptions<Route extends RouteGenericInterface> (options: unknown): GuardSettings<Route> {
  const given = readOptions<Given<Route>>(options, {
    key: callback(),
    ...limitChecks,
    limit: valueOrCallback(amount),
    cost: valueOrCallback(amount),
    limits: valueOrCallback(namedLimits),
    wait: waitCheck,
    refundIf: callback(),
    actualCost: callback<NonNullable<Behaviour<Route>['actualCost']>>(),
    headers: oneOf<GuardSettings<Route>['headers']>('x-ratelimit', 'ietf', 'both', false),
    cacheRefusals: (value, name) => value === false ? 0 : cacheDuration(value, name),
    skipOnError: boolean
  }, {
    ...NO_LIMIT,
    limit: undefined,
    cost: undefined,
    limits: undefined,
    wait: 0,
    refundIf: (reply) => reply.statusCode >= 500,
    actualCost: undefined,
    headers: 'x-ratelimit',
    cacheRefusals: 0,
    skipOnError: false
  })
  if (given.limits !== undefined) assertOnlyNamed(given)
  return { ...given, limits: given.limits ?? oneLimit(given) }
}

/** Everything but the amounts is checked now, so that a mistake stops the boot. */
function oneLimit<Route extends RouteGenericInterface> (given: Given<Route>): ForRequest<Route, readonly Limit[]> {
  const { limit: limitOf, cost: costOf = () => 1 } = given
  let latest: [Limit] = [toLimit({ ...given, limit: limitOf && 1, cost: 1 })]
  const limitsWith = (limit: number, cost: number): Limit[] => {
    if (limit !== latest[0].limit || cost !== latest[0].cost) latest = [toLimit({ ...given, limit, cost })]
    return latest
  }
  return (request) => whenKnown(limitOf?.(request) ?? 0, (limit) => {
    return whenKnown(costOf(request), (cost) => limitsWith(limit, cost))
  })
}
