import type { FastifyReply, RouteGenericInterface } from 'fastify'
import { QuotaExceeded, retryAfter, StoreUnavailable } from '../core/errors.js'
import { createGuard, type Guard, type GuardRequest } from '../core/guard.js'
import { boolean, callback, readOptions, valueOrCallback } from '../core/options.js'
import type { Store } from '../store/store.js'
import type { QuotaBackend } from './backend.js'
import { type Charge, charge, useChecks } from './quotas.js'
import type { QuotaGuardOptions } from './types.js'

type RefundIf = NonNullable<QuotaGuardOptions['refundIf']>

const afterServerError: RefundIf = (reply) => reply.statusCode >= 500

export function quotaGuard<Route extends RouteGenericInterface> (store: Store, backend: QuotaBackend, options: QuotaGuardOptions<Route>): Guard {
  const settings = readOptions(options, {
    key: callback<QuotaGuardOptions<Route>['key']>(),
    limit: valueOrCallback<GuardRequest<Route>, number>(useChecks.limit),
    window: useChecks.window,
    cost: valueOrCallback<GuardRequest<Route>, number>(useChecks.cost),
    refundIf: callback<RefundIf>(),
    skipOnError: boolean
  }, { cost: () => 1, refundIf: afterServerError, skipOnError: false })

  return createGuard<Route>(store.lifecycle, async (request, reply, guarded) => {
    const key = await settings.key(request)
    const use = { limit: await settings.limit(request), cost: await settings.cost(request), window: settings.window }
    let result: Charge
    try {
      result = await charge(store, backend, key, use)
    } catch (err) {
      if (!settings.skipOnError || !(err instanceof StoreUnavailable)) throw err
      return request.log.warn({ err }, 'fastify-coordination: a request passed its quota guard uncounted')
    }

    reply.header('x-ratelimit-limit', use.limit)
    reply.header('x-ratelimit-remaining', result.remaining)
    reply.header('x-ratelimit-reset', Math.ceil(result.resetInMs / 1000))
    if (use.cost > use.limit) throw new QuotaExceeded(`Quota exceeded: this request costs ${use.cost}, and the limit is ${use.limit}`)
    if (!result.allowed) throw retryAfter(result.resetInMs, new QuotaExceeded(`Quota exceeded, retry in ${Math.ceil(result.resetInMs / 1000)} s`))

    guarded.add({ onResponse: () => guarded.handlerRan ? refundIfAsked(settings.refundIf, reply, result) : result.refund() })
  })
}

/** Gives no promise unless it has to, since the response waits for one. */
function refundIfAsked (refundIf: RefundIf, reply: FastifyReply, { refund }: Charge): Promise<void> | undefined {
  const decide = (wanted: boolean): Promise<void> | undefined => wanted ? refund() : undefined
  const wanted = refundIf(reply)
  return wanted instanceof Promise ? wanted.then(decide) : decide(wanted)
}
