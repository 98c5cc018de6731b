import type { FastifyReply, RouteGenericInterface } from 'fastify'
import {
  type CoordinationError, describe, QuotaExceeded, retryAfter, StoreUnavailable, withoutStack
} from '../../core/common/errors.js'
import { whenKnown } from '../../core/common/promises.js'
import type { Limit, Verdict } from '../../core/quotas/backend.js'
import type { Meter } from '../../core/quotas/meter.js'
import { readActualCosts } from '../../core/quotas/options.js'
import { toQuotaKey } from '../../core/quotas/quotas.js'
import { delayOf, retryAfterOf, tightestOf } from '../../core/quotas/readings.js'
import type { Lifecycle } from '../../core/runtime/lifecycle.js'
import { type Decision, createGuard, type Guard, type GuardedRequest, type GuardRequest } from '../guard/index.js'
import { inSeconds, listLimits, showIfTightest } from './headers.js'
import { readGuardOptions } from './options.js'

const CLIENT_CLOSED_REQUEST = 499

/** How long `actualCost` waits for the `send` of a handler that has timed out. It equals a lock guard's `maxHold`. */
const COST_PATIENCE_MS = 300_000

/** Corrects the cost of a request that has been counted. */
type Bill = (guarded: GuardedRequest, reply: FastifyReply, key: string, verdict: Verdict) => Promise<void> | undefined

/** Makes the guard that counts a request before its handler runs, and may settle it once its work has ended. */
export function quotaGuard<Route extends RouteGenericInterface> (
  lifecycle: Lifecycle, meter: Meter, options: unknown
): Guard {
  const settings = readGuardOptions<Route>(options)
  const { headers, cacheRefusals, skipOnError, actualCost, refundIf } = settings
  const showsTightest = headers === 'x-ratelimit' || headers === 'both'

  function admit (guarded: GuardedRequest, reply: FastifyReply, key: string, verdict: Verdict): Decision {
    if (showsTightest) showIfTightest(reply, verdict)
    if (headers === 'ietf' || headers === 'both') listLimits(reply, verdict)
    // A flood of refusals is what this guard is for, and their stack would show only its own code.
    if (!verdict.allowed) return withoutStack(() => quotaExceeded(verdict))

    // A later hook of another plugin may have replaced the headers with those of a looser limit.
    const onStart = (): void => {
      if (showsTightest && reply.hasHeader('x-ratelimit-remaining')) showIfTightest(reply, verdict)
    }
    const bill = (): Promise<void> | undefined => settle(guarded, reply, key, verdict)
    // The final status is all that `refundIf` needs, but a cost is known only when the work has ended.
    if (actualCost === undefined) guarded.add({ onStart, onResponse: bill })
    else guarded.add({ onStart, onEnd: bill, patience: COST_PATIENCE_MS })
  }

  function take (
    guarded: GuardedRequest, reply: FastifyReply, given: unknown, limits: readonly Limit[]
  ): Decision | Promise<Decision> {
    const key = toQuotaKey(given)
    const wait = lifecycle.closing ? 0 : settings.wait
    const signal = wait === 0 ? undefined : guarded.signal
    const taking = meter.take(key, { limits, wait, signal, cacheRefusals, skippable: skipOnError })
    if (!(taking instanceof Promise)) return admit(guarded, reply, key, taking)
    return taking.then((verdict) => admit(guarded, reply, key, verdict), (err: unknown) => {
      if (!skipOnError || !(err instanceof StoreUnavailable)) throw err
      reply.log.warn({ err }, 'fastify-coordination: a request passed its quota guard uncounted')
    })
  }

  /** Returns a promise only when it has to, since the response is held back until that settles. */
  const settle: Bill = (guarded, reply, key, verdict) => {
    if (!guarded.handlerRan) return meter.settlementOf(key, verdict).refund()
    return (actualCost === undefined ? refundIfAsked : settleActualCost)(guarded, reply, key, verdict)
  }

  const settleActualCost: Bill = async (guarded, reply, key, verdict) => {
    let costs: number[] | undefined
    try {
      const actual = await actualCost?.(reply.request as GuardRequest<Route>, reply)
      const limits = verdict.readings.map(({ limit }) => limit)
      if (actual !== undefined) costs = readActualCosts(actual, limits, 'actualCost')
    } catch (err) {
      // A handler that failed has often not set what the callback reads, and must still get its refund.
      reply.log.error({ err }, 'fastify-coordination: "actualCost" gave no cost, so "refundIf" decides')
    }
    if (costs === undefined) await refundIfAsked(guarded, reply, key, verdict)
    else await meter.settlementOf(key, verdict).settle(costs)
  }

  const refundIfAsked: Bill = (guarded, reply, key, verdict) => {
    const failedAfterHangUp = (guarded.threw || reply.statusCode >= 500) && guarded.clientLeft
    const wanted = failedAfterHangUp ? askAfterHangUp(refundIf, reply) : refundIf(reply)
    const decide = (refund: boolean): Promise<void> | undefined =>
      refund ? meter.settlementOf(key, verdict).refund() : undefined
    return wanted instanceof Promise ? wanted.then(decide) : decide(wanted)
  }

  return createGuard<Route>(lifecycle, (request, reply, guarded) => whenKnown(settings.key(request), (given) => {
    return whenKnown(settings.limits(request), (limits) => take(guarded, reply, given, limits))
  }))
}

function quotaExceeded (verdict: Verdict): CoordinationError {
  const tightest = tightestOf(verdict)
  const { name, cost, capacity } = tightest.limit
  const byLimit = delayOf(tightest) > 0
  const what = name !== undefined && byLimit ? `Quota ${describe(name)} exceeded` : 'Quota exceeded'
  const delay = retryAfterOf(verdict)
  if (delay === null) return new QuotaExceeded(`${what}: this request costs ${cost}, and the limit is ${capacity}`)
  const why = byLimit ? '' : ': others are waiting for it'
  return retryAfter(delay, new QuotaExceeded(`${what}${why}, retry in ${inSeconds(delay)} s`))
}

/**
 * Shows `refundIf` the status 499 for work that failed after its client had left. If that counted as a server error,
 * a client could make every request free by hanging up.
 */
async function askAfterHangUp (
  refundIf: (reply: FastifyReply) => boolean | Promise<boolean>, reply: FastifyReply
): Promise<boolean> {
  const { statusCode } = reply
  try {
    return await refundIf(reply.code(CLIENT_CLOSED_REQUEST))
  } finally {
    reply.code(statusCode)
  }
}
