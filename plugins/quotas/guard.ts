import type { FastifyReply, RouteGenericInterface } from 'fastify'
import {
  type CoordinationError, describe, QuotaExceeded, retryAfter, StoreUnavailable, withoutStack
} from '../../core/common/errors.js'
import { whenKnown } from '../../core/common/promises.js'
import type { Limit, Verdict } from '../../core/quotas/backend.js'
import type { Meters } from '../../core/quotas/meters.js'
import { decisionOf, toQuotaKey } from '../../core/quotas/quotas.js'
import { delayOf, retryAfterOf, tightestOf } from '../../core/quotas/readings.js'
import type { Lifecycle } from '../../core/runtime/lifecycle.js'
import { type Decision, createGuard, type Guard, type GuardedRequest, type GuardRequest } from '../guard/index.js'
import { Billing } from './billing.js'
import { describeGuard } from './description.js'
import { inSeconds, listLimits, showIfTightest } from './headers.js'
import { readGuardOptions } from './options.js'

/** The counts of the guards that enforce, and those of the guards that only observe. */
export interface GuardMeters {
  enforced: Meters
  observed: Meters
}

/** Makes the guard that counts a request before its handler runs, and may settle it once its work has ended. */
export function quotaGuard<Route extends RouteGenericInterface> (
  lifecycle: Lifecycle, meters: GuardMeters, options: unknown
): Guard {
  const settings = readGuardOptions<Route>(options)
  const { headers, cacheRefusals, skipOnError, blockFor, observe, priority: priorityOf } = settings
  const counter = (observe ? meters.observed : meters.enforced).counterFor(settings.fallback)
  const billing = new Billing(counter, settings)
  const showsTightest = headers === 'x-ratelimit' || headers === 'both'

  /** Calls `next` with what the request asks for. It stays synchronous for as long as the app's callbacks do. */
  function readUse<Result> (
    request: GuardRequest<Route>,
    next: (key: string, limits: readonly Limit[], priority: number) => Result | Promise<Result>
  ): Result | Promise<Result> {
    return whenKnown(settings.key(request), (given) => whenKnown(settings.limits(request), (limits) => {
      if (priorityOf === undefined) return next(toQuotaKey(given), limits, 0)
      return whenKnown(priorityOf(request), (priority) => next(toQuotaKey(given), limits, priority))
    }))
  }

  function reportRefusal (reply: FastifyReply, verdict: Verdict): void {
    const { onRefusal } = settings
    if (onRefusal === undefined) return
    const reporting = new Promise((resolve) => {
      resolve(onRefusal(reply.request as GuardRequest<Route>, decisionOf(verdict)))
    })
    reporting.catch((err: unknown) => reply.log.error({ err }, 'fastify-coordination: "onRefusal" failed'))
  }

  function admit (guarded: GuardedRequest, reply: FastifyReply, key: string, verdict: Verdict): Decision {
    if (showsTightest) showIfTightest(reply, verdict)
    if (headers === 'ietf' || headers === 'both') listLimits(reply, verdict)
    if (!verdict.allowed) {
      reportRefusal(reply, verdict)
      // A flood of refusals is what this guard is for, and their stack would show only its own code.
      return Object.assign(withoutStack(() => quotaExceeded(verdict)), { statusCode: settings.statusCode })
    }

    // A later hook of another plugin may have replaced the headers with those of a looser limit.
    const onStart = (): void => {
      if (showsTightest && reply.hasHeader('x-ratelimit-remaining')) showIfTightest(reply, verdict)
    }
    guarded.add(billing.dutiesWith(() => billing.settle(guarded, reply, key, verdict), onStart))
  }

  function enforce (
    request: GuardRequest<Route>, reply: FastifyReply, guarded: GuardedRequest
  ): Decision | Promise<Decision> {
    return readUse(request, (key, limits, priority) => {
      const wait = lifecycle.closing ? 0 : settings.wait
      const signal = wait === 0 ? undefined : guarded.signal
      const take = { limits, wait, signal, priority, blockFor, cacheRefusals, skippable: skipOnError }
      const taking = counter.take(key, take)
      if (!(taking instanceof Promise)) return admit(guarded, reply, key, taking)
      return taking.then((verdict) => admit(guarded, reply, key, verdict), (err: unknown) => {
        if (!skipOnError || !(err instanceof StoreUnavailable)) throw err
        reply.log.warn({ err }, 'fastify-coordination: a request passed its quota guard uncounted')
      })
    })
  }

  /** The request goes on at once, and neither it nor its response waits for the count. */
  function countAside (request: GuardRequest<Route>, reply: FastifyReply, guarded: GuardedRequest): void {
    const aside = <T>(work: () => T | Promise<T>): Promise<T | void> => {
      return lifecycle.during(new Promise<T>((resolve) => resolve(work()))).catch((err: unknown) => {
        reply.log.warn({ err }, 'fastify-coordination: a guard that observes could not count a request')
      })
    }
    const counting = aside(() => readUse(request, async (key, limits, priority) => {
      const take = { limits, wait: 0, signal: undefined, priority, blockFor, cacheRefusals, skippable: true }
      const verdict = await counter.take(key, take)
      if (!verdict.allowed) reportRefusal(reply, verdict)
      return verdict.allowed ? { key, verdict } : undefined
    }))
    guarded.add(billing.dutiesWith(() => void aside(async () => {
      const use = await counting
      if (use) await billing.settle(guarded, reply, use.key, use.verdict)
    })))
  }

  return observe ? createGuard(lifecycle, countAside) : createGuard(lifecycle, enforce, describeGuard(settings))
}

function quotaExceeded (verdict: Verdict): CoordinationError {
  const tightest = tightestOf(verdict)
  const { name, cost, capacity } = tightest.limit
  const byLimit = delayOf(tightest) > 0
  const what = name !== undefined && byLimit ? `Quota ${describe(name)} exceeded` : 'Quota exceeded'
  const delay = retryAfterOf(verdict)
  if (delay === null) return new QuotaExceeded(`${what}: this request costs ${cost}, and the limit is ${capacity}`)
  const why = verdict.blockedUntil !== undefined ? ': blocked' : byLimit ? '' : ': others are waiting for it'
  return retryAfter(delay, new QuotaExceeded(`${what}${why}, retry in ${inSeconds(delay)} s`))
}
