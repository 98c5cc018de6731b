import type { Duration } from '../common/durations.js'
import type { Key } from '../common/keys.js'

export interface QuotaOptions {
  /** How much may be used in one window. */
  limit: number
  /** How long a window lasts, from the first use that is allowed. It does not slide. */
  window: Duration
  /** How much this use counts. Default: 1. */
  cost?: number | undefined
}

export interface QuotaResult {
  /** Whether the use fitted in the limit, and so was counted. */
  allowed: boolean
  /** What is left in the window, after this use if it was allowed. */
  remaining: number
  /** When the window ends, in epoch milliseconds; now, if none is open. */
  resetAt: number
  /** Gives this use back. It counts once, and only in its own window. */
  refund (): Promise<void>
}

export interface QuotaState {
  /** What is left of the limit. */
  remaining: number
  /** When the window ends, in epoch milliseconds; `null` while none is open. */
  resetAt: number | null
}

/** Budgets that count only what was allowed. */
export interface Quotas {
  /** Counts a use if it fits. A refusal is never counted and never moves the window. */
  take (key: Key, options: QuotaOptions): Promise<QuotaResult>
  /** What is left, without counting anything. */
  peek (key: Key, options: { limit: number }): Promise<QuotaState>
  /** Closes the key's window. */
  reset (key: Key): Promise<void>
}
