import { toKey } from '../common/keys.js'
import { readOptions } from '../common/options.js'
import { ignore } from '../common/promises.js'
import { telemetry } from '../common/telemetry.js'
import type { Store } from '../store/store.js'
import type { QuotaBackend, Use } from './backend.js'
import { useChecks } from './options.js'
import type { QuotaResult, Quotas } from './types.js'

/** A result, with the time to its reset as the store's clock has it. */
export interface Charge extends QuotaResult {
  resetInMs: number
}

/** Counts `use` against the key `given` if it fits. Both `take` and the guard are built on this. */
export async function charge (store: Store, backend: QuotaBackend, given: unknown, use: Use): Promise<Charge> {
  store.lifecycle.assertUsable()
  const key = toKey(given, 'The quota key')
  const [allowed, usedBefore, resetAt, resetInMs, windowId] = await backend.take(key, use)
  if (!allowed) telemetry?.quotaRefused()
  const counted = allowed ? use.cost : 0
  let refunding: Promise<void> | undefined
  return {
    allowed,
    remaining: Math.max(0, use.limit - Number(usedBefore) - counted),
    resetAt,
    resetInMs,
    refund () {
      // A refund is sent only once. Even one that failed may have been counted.
      refunding ??= counted === 0 ? Promise.resolve() : backend.refund(key, counted, windowId).then(ignore)
      return refunding
    }
  }
}

export function createQuotas (store: Store, backend: QuotaBackend): Quotas {
  return {
    async take (key, options) {
      const { resetInMs, ...result } = await charge(store, backend, key, readOptions(options, useChecks, { cost: 1 }))
      return result
    },

    async peek (key, options) {
      store.lifecycle.assertUsable()
      // The other options of `take` are accepted too, so that one object can serve both methods.
      const { limit } = readOptions(options, useChecks, { cost: 1, window: 1 })
      const [used, resetAt] = await backend.peek(toKey(key, 'The quota key')) || [0, null]
      return { remaining: Math.max(0, limit - Number(used)), resetAt }
    },

    async reset (key) {
      store.lifecycle.assertUsable()
      await backend.reset(toKey(key, 'The quota key'))
    }
  }
}
