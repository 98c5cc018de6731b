import { InvalidOption } from '../common/errors.js'
import { toKey } from '../common/keys.js'
import { readOptions } from '../common/options.js'
import { type ListOptions, type Page, pageChecks, pageDefaults } from '../store/pages.js'
import { type OpenWindow, readBudget, type Reading, type Standing, type Verdict } from './backend.js'
import type { Meters } from './meters.js'
import {
  assertWholeRefund, assertWholeReset, readActualCosts, readBlockOptions, readPeekOptions, readTakeOptions,
  type UnnamedLimit
} from './options.js'
import { delayOf, remainingOf, retryAfterOf, tightestOf } from './readings.js'
import type { Settlement } from './settlement.js'
import type { QuotaDecision, QuotaResult, Quotas, QuotaState, QuotaUsage } from './types.js'

export function toQuotaKey (given: unknown): string {
  return toKey(given, 'The quota key')
}

export function createQuotas (meters: Meters): Quotas {
  const { meter } = meters
  const quotas = {
    async take (given: unknown, options: unknown): Promise<QuotaResult> {
      const { limits, wait, signal, priority, blockFor, fallback } = readTakeOptions(options)
      const key = toQuotaKey(given)
      const counter = meters.counterFor(fallback)
      const take = { limits, wait, signal, priority, blockFor, skippable: false, cacheRefusals: 0 }
      const verdict = await counter.take(key, take)
      let settlement: Settlement | undefined
      return {
        ...decisionOf(verdict),
        async refund (part?: unknown) {
          assertWholeRefund(part, limits)
          await (settlement ??= counter.settlementOf(key, verdict)).refund()
        },
        async settle (actual) {
          settlement ??= counter.settlementOf(key, verdict)
          await settlement.settle(readActualCosts(actual, limits, 'actual', settlement.costs))
        }
      }
    },

    async peek (given: unknown, options: unknown): Promise<QuotaState> {
      const limits = readPeekOptions(options)
      const key = toQuotaKey(given)
      if (!Array.isArray(limits)) {
        const standing = await meter.reader().inspect(key)
        return withBlock(standing, unnamedStateOf(key, standing.windows, limits))
      }
      const verdict = await meter.reader().peek(key, limits)
      return withBlock(verdict, figuresOf(verdict, (reading): QuotaState => {
        const resetAt = reading.resetInMs === 0 ? null : verdict.time + reading.resetInMs
        return { remaining: remainingOf(reading), used: reading.used, resetAt }
      }))
    },

    async block (key: unknown, options: unknown): Promise<{ until: number }> {
      return { until: await meter.block(toQuotaKey(key), readBlockOptions(options)) }
    },

    async unblock (key: unknown): Promise<boolean> {
      return await meter.lift('unblock', toQuotaKey(key))
    },

    async reset (key: unknown, choice?: unknown): Promise<boolean> {
      assertWholeReset(choice)
      return await meter.lift('reset', toQuotaKey(key))
    },

    async list (options: ListOptions | undefined): Promise<Page<QuotaUsage>> {
      const query = readOptions(options, pageChecks, pageDefaults)
      const reader = meter.reader()
      return reader.list({ ...query, describe: async (key) => usageOf(key, await reader.inspect(key)) })
    }
  }
  // The names in an answer are those of the options, and only the overloads of `Quotas` can express that.
  return quotas as Quotas
}

function unnamedStateOf (key: string, windows: OpenWindow[], { limit, algorithm }: UnnamedLimit): QuotaState {
  const [window, ...others] = windows.filter(({ budget }) => {
    const found = readBudget(budget)
    return found.name === null && found.algorithm === (algorithm ?? found.algorithm)
  })
  if (window === undefined) return { remaining: limit, used: 0, resetAt: null }
  if (others.length > 0) {
    const message = `The quota key has ${others.length + 1} budgets without a name, so "limit" alone does not say `
      + 'which to read. Give peek() the options of the take, such as { limit: 100, window: "1d" }.'
    throw Object.assign(new InvalidOption(message), { key })
  }
  const { used, burst = limit, endsAt } = window
  return { remaining: limit === 0 ? 0 : Math.max(0, burst - used), used, resetAt: endsAt }
}

function usageOf (key: string, standing: Standing): QuotaUsage | undefined {
  const { windows, blockedUntil } = standing
  const limits = windows.sort((a, b) => a.budget < b.budget ? -1 : 1).map(({ budget, used, limit, endsAt }) => {
    return { ...readBudget(budget), used, limit, resetAt: endsAt }
  })
  return limits.length > 0 || blockedUntil !== undefined ? withBlock(standing, { key, limits }) : undefined
}

function withBlock<Answer> ({ blockedUntil }: Pick<Standing, 'blockedUntil'>, answer: Answer): Answer {
  return blockedUntil === undefined ? answer : { ...answer, blockedUntil }
}

export function decisionOf (verdict: Verdict): QuotaDecision {
  const { allowed, time, blockedUntil, local } = verdict
  const tightest = tightestOf(verdict)
  const refusedBy = !allowed && delayOf(tightest) > 0 ? tightest.limit.name : undefined
  return {
    allowed,
    ...figuresOf(verdict, (reading) => ({ remaining: remainingOf(reading), resetAt: time + reading.resetInMs })),
    retryAfterMs: retryAfterOf(verdict),
    ...refusedBy !== undefined && { refusedBy },
    ...blockedUntil !== undefined && { blockedUntil },
    ...local === true && { local }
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
