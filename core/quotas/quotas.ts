import { toKey } from '../common/keys.js'
import { readOptions } from '../common/options.js'
import { type ListOptions, type Page, pageChecks, pageDefaults } from '../store/pages.js'
import { type OpenWindow, PLAIN_WINDOW, readBudget, type Reading, type Verdict } from './backend.js'
import type { Meter } from './meter.js'
import { assertWholeRefund, readActualCosts, readPeekOptions, readTakeOptions } from './options.js'
import { delayOf, remainingOf, retryAfterOf, tightestOf } from './readings.js'
import type { Settlement } from './settlement.js'
import type { QuotaResult, Quotas, QuotaState, QuotaUsage } from './types.js'

export function toQuotaKey (given: unknown): string {
  return toKey(given, 'The quota key')
}

export function createQuotas (meter: Meter): Quotas {
  const quotas = {
    async take (given: unknown, options: unknown): Promise<QuotaResult> {
      const { limits, wait, signal } = readTakeOptions(options)
      const key = toQuotaKey(given)
      const verdict = await meter.take(key, { limits, wait, signal, skippable: false, cacheRefusals: 0 })
      let settlement: Settlement | undefined
      return {
        ...resultOf(verdict),
        async refund (part?: unknown) {
          assertWholeRefund(part, limits)
          await (settlement ??= meter.settlementOf(key, verdict)).refund()
        },
        async settle (actual) {
          settlement ??= meter.settlementOf(key, verdict)
          await settlement.settle(readActualCosts(actual, limits, 'actual', settlement.costs))
        }
      }
    },

    async peek (key: unknown, options: unknown): Promise<QuotaState> {
      const limits = readPeekOptions(options)
      const verdict = await meter.peek(toQuotaKey(key), limits)
      return figuresOf(verdict, (reading): QuotaState => {
        const resetAt = reading.resetInMs === 0 ? null : verdict.time + reading.resetInMs
        return { remaining: remainingOf(reading), used: reading.used, resetAt }
      })
    },

    async reset (key: unknown): Promise<boolean> {
      return await meter.reset(toQuotaKey(key))
    },

    async list (options: ListOptions | undefined): Promise<Page<QuotaUsage>> {
      const page = await meter.list(readOptions(options, pageChecks, pageDefaults))
      return { ...page, items: page.items.map(({ key, windows }) => ({ key, limits: usageOf(windows) })) }
    }
  }
  // An answer has the names that the options had, which only the overloads can say.
  return quotas as Quotas
}

function usageOf (windows: OpenWindow[]): QuotaUsage['limits'] {
  return windows.sort(([a], [b]) => a < b ? -1 : 1).map(([budget, used, limit, resetAt]) => {
    return { ...readBudget(budget), used, limit: budget === PLAIN_WINDOW ? null : limit, resetAt }
  })
}

function resultOf (verdict: Verdict): Omit<QuotaResult, 'refund' | 'settle'> {
  const { allowed, time } = verdict
  const tightest = tightestOf(verdict)
  const refusedBy = !allowed && delayOf(tightest) > 0 ? tightest.limit.name : undefined
  return {
    allowed,
    ...figuresOf(verdict, (reading) => ({ remaining: remainingOf(reading), resetAt: time + reading.resetInMs })),
    retryAfterMs: retryAfterOf(verdict),
    ...refusedBy !== undefined && { refusedBy }
  }
}

/** The figures of the tightest limit, and under `limits` those of each one that has a name. */
function figuresOf<Figures> (
  verdict: Verdict, figures: (reading: Reading) => Figures
): Figures & { limits?: Record<string, Figures> } {
  const tightest = tightestOf(verdict)
  const named = tightest.limit.name !== undefined
  const entries = (): [string, Figures][] => verdict.readings.map((one) => [String(one.limit.name), figures(one)])
  return { ...figures(tightest), ...named && { limits: Object.fromEntries(entries()) } }
}
