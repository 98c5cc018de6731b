import type { FastifyReply, RouteGenericInterface } from 'fastify'
import { type Duration, duration } from '../../core/common/durations.js'
import { InvalidOption } from '../../core/common/errors.js'
import type { Key } from '../../core/common/keys.js'
import {
  boolean, callback, errorStatus, oneOf, priority, readOptions, valueOrCallback
} from '../../core/common/options.js'
import { whenKnown } from '../../core/common/promises.js'
import type { Limit } from '../../core/quotas/backend.js'
import {
  amount, assertOnlyNamed, behaviourChecks, behaviourDefaults, type FallbackSetting, limitChecks, type LimitSettings,
  namedLimits, NO_LIMIT, toLimit
} from '../../core/quotas/options.js'
import type { LimitsByName, QuotaBehaviour, QuotaDecision, QuotaTiming } from '../../core/quotas/types.js'
import type { GuardRequest } from '../guard/index.js'

type ForRequest<Route extends RouteGenericInterface, Value> = (request: GuardRequest<Route>) => Value | Promise<Value>

type ActualCost = number | Record<string, number> | undefined

interface Behaviour<Route extends RouteGenericInterface> extends QuotaBehaviour {
  /** Whose budget the request uses. One key is one budget across all routes and instances. */
  key: ForRequest<Route, Key>
  /** From -1,000 to 1,000. The request passes the waiters of a lower priority. Default: 0. */
  priority?: number | ForRequest<Route, number> | undefined
  /** Whether to give the use back after the handler has run. Default: after a 5xx. */
  refundIf?: ((reply: FastifyReply) => boolean | Promise<boolean>) | undefined
  /** The real cost, once the handler has ended and the response is over. It wins over `refundIf`. Default: none. */
  actualCost?: ((request: GuardRequest<Route>, reply: FastifyReply) => ActualCost | Promise<ActualCost>) | undefined
  /** Which headers show the limit. `'ietf'` gives `RateLimit` and `RateLimit-Policy`. Default: `'x-ratelimit'`. */
  headers?: 'x-ratelimit' | 'ietf' | 'both' | false | undefined
  /** For how long this instance may repeat a refusal without asking the store. Default: off. */
  cacheRefusals?: Duration | false | undefined
  /** If the store is down, overloaded or full, requests pass uncounted, which is logged. Default: `false`. */
  skipOnError?: boolean | undefined
  /** Only counts, in budgets of its own. It refuses nothing, waits for nothing and sets no header. Default: `false`. */
  observe?: boolean | undefined
  /** Hears of each request that was refused, or under `observe` would have been. Its errors are logged. */
  onRefusal?: ((request: GuardRequest<Route>, result: QuotaDecision) => unknown) | undefined
  /** The status of `QUOTA_EXCEEDED`, such as 402 for a spent allowance. Default: 429. */
  statusCode?: number | undefined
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
  blockFor: number
  fallback: FallbackSetting
  priority: ForRequest<Route, number> | undefined
  refundIf: NonNullable<Behaviour<Route>['refundIf']>
  actualCost: Behaviour<Route>['actualCost']
  headers: NonNullable<Behaviour<Route>['headers']>
  cacheRefusals: number
  skipOnError: boolean
  observe: boolean
  onRefusal: Behaviour<Route>['onRefusal']
  statusCode: number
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
    ...behaviourChecks,
    priority: valueOrCallback(priority),
    refundIf: callback(),
    actualCost: callback<NonNullable<Behaviour<Route>['actualCost']>>(),
    headers: oneOf<GuardSettings<Route>['headers']>('x-ratelimit', 'ietf', 'both', false),
    cacheRefusals: (value, name) => value === false ? 0 : cacheDuration(value, name),
    skipOnError: boolean,
    observe: boolean,
    onRefusal: callback<NonNullable<Behaviour<Route>['onRefusal']>>(),
    statusCode: errorStatus
  }, {
    ...NO_LIMIT,
    limit: undefined,
    cost: undefined,
    limits: undefined,
    ...behaviourDefaults,
    priority: undefined,
    refundIf: (reply) => reply.statusCode >= 500,
    actualCost: undefined,
    headers: 'x-ratelimit',
    cacheRefusals: 0,
    skipOnError: false,
    observe: false,
    onRefusal: undefined,
    statusCode: 429
  })
  if (given.fallback !== false && given.skipOnError) {
    throw new InvalidOption('Option "fallback" cannot go with "skipOnError". While the store is away, the first limits '
      + 'requests on each instance, and the second lets them all through.')
  }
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
