import type { Duration } from '../common/durations.js'
import type { Key } from '../common/keys.js'
import type { ListOptions, Page } from '../store/pages.js'

interface Amounts {
  /** How much may be used in one window. */
  limit: number
  /** How much this use counts. Default: 1. */
  cost?: number | undefined
}

interface FixedTiming {
  /** A window opens at the first use that is allowed, and does not slide. This is the default. */
  algorithm?: 'fixed' | undefined
  /** How long a window lasts. */
  window: Duration
  burst?: undefined
}

interface SlidingTiming {
  /** No span of `window` ever has more than `limit`. */
  algorithm: 'sliding'
  /** For how long a use counts. */
  window: Duration
  burst?: undefined
}

interface BucketTiming {
  /** A bucket holds `burst`, and refills evenly. */
  algorithm: 'bucket'
  /** The time in which `limit` is refilled. */
  window: Duration
  /** The most that can be used at once. Default: `limit`. */
  burst?: number | undefined
}

interface CalendarTiming {
  /**
   * Each hour, day, week, month or year is a window. Days and longer periods follow daylight saving, but an hour is
   * always 60 minutes. On Redis, the server's clock picks the period.
   */
  algorithm: 'calendar'
  /** Weeks start on Monday, unless there is an `anchor`. */
  period: 'hour' | 'day' | 'week' | 'month' | 'year'
  /** An IANA name, such as `'Europe/Berlin'`, and no abbreviation. Default: `'UTC'`. */
  timeZone?: string | undefined
  /** A billing date from which the periods count. A string is ISO 8601, in `timeZone` by default. Default: none. */
  anchor?: Date | string | null | undefined
}

/** How a limit counts time. */
export type QuotaTiming = FixedTiming | SlidingTiming | BucketTiming | CalendarTiming

/** One limit, and what a use costs under it. */
export type QuotaLimit = Amounts & QuotaTiming

/** One fixed window. */
export interface QuotaOptions extends Amounts, FixedTiming {}

/** Up to 16 limits that are charged all or none. One that is `undefined` counts as left out. */
export type LimitsByName = Record<string, QuotaLimit | undefined>

type QuotaLimits = QuotaLimit | { limits: LimitsByName }

/** What `take` and the guard may have beside their limits. */
export interface QuotaBehaviour {
  /** How long to wait in line for room; may be `Infinity`. A cost that can never fit does not wait. Default: 0. */
  wait?: Duration | undefined
  /**
   * For how long a refusal by a limit blocks the key. A caller who waits starts the block only when its `wait` is over.
   * A refund does not lift the block. Default: no block is started.
   */
  blockFor?: Duration | undefined
  /**
   * While the store is down, overloaded or full, this instance decides alone, within its `share` of what is left. That
   * is from 0 to 1, and by default one over the number of instances. Default: `false`.
   */
  fallback?: boolean | { share?: number | undefined } | undefined
}

interface Waiting extends QuotaBehaviour {
  /** From -1,000 to 1,000. The use passes the waiters of a lower priority. Default: 0. */
  priority?: number | undefined
  /** Ends the wait with its reason, at no cost. Default: none. */
  signal?: AbortSignal | undefined
}

export type QuotaTakeOptions = QuotaLimits & Waiting

/** How long a key is blocked: for a time from now, or until a moment. A number for `until` is epoch milliseconds. */
export type QuotaBlockOptions = { for: Duration, until?: undefined } | { until: Date | number, for?: undefined }

/** How a use was decided. With `limits`, `remaining` and `resetAt` are those of the tightest limit. */
export interface QuotaDecision {
  /** Whether the use fitted in every limit, and so was counted. */
  allowed: boolean
  /** What is left, after this use if it was allowed. For a blocked key, it is what will be left after the block. */
  remaining: number
  /** When nothing that is counted now counts any more, in epoch milliseconds. */
  resetAt: number
  /**
   * How long until this use would fit: 0 if it was allowed, and `null` if it costs more than a limit ever allows.
   * It covers a block. A use that fits but is held up by a waiter gets 1,000.
   */
  retryAfterMs: number | null
  /** The name of the limit that refused. */
  refusedBy?: string
  /** Each limit's own figures, if `limits` was given. */
  limits?: Record<string, { remaining: number, resetAt: number }>
  /** When the key's block ends, in epoch milliseconds. It is there only while the key is blocked. */
  blockedUntil?: number
  /** It is there if this instance decided alone, under `fallback`. `remaining` is then what its own share has left. */
  local?: true
}

/** The answer to a take. */
export interface QuotaResult extends QuotaDecision {
  /**
   * Gives this use back to the window that counted it, if that is still open. A bucket's window is open until the
   * bucket is full again. It does nothing after a `settle` or a `refund`, or on a refused use.
   */
  refund (): Promise<void>
  /**
   * Replaces the cost with the real one: a number for one limit, or numbers by name. An excess is charged now.
   * It may be repeated, and the last amount stands. It does nothing after a `refund`, or on a refused use.
   * For a long stream, start to call it once the estimate is outgrown, and call it once more in a `finally`.
   */
  settle (actual: number | Record<string, number>): Promise<void>
}

/** The answer to a peek. With `limits`, the figures are those of the tightest limit. */
export interface QuotaState {
  /** What is left of the limit. */
  remaining: number
  /**
   * What is counted. It is above the limit while there is a debt, which refuses even a cost of 0. A debt ends with its
   * window, and a bucket refills through it.
   */
  used: number
  /** When nothing that is counted now counts any more, in epoch milliseconds; `null` while no window is open. */
  resetAt: number | null
  /** Each limit's own figures, if `limits` was given. */
  limits?: Record<string, Omit<QuotaState, 'limits' | 'blockedUntil'>>
  /** When the key's block ends, in epoch milliseconds. It is there only while the key is blocked. */
  blockedUntil?: number
}

interface NamedResult<Name extends string> extends QuotaResult {
  refusedBy?: Name
  limits: Record<Name, { remaining: number, resetAt: number }>
}

interface NamedState<Name extends string> extends QuotaState {
  limits: Record<Name, Omit<QuotaState, 'limits' | 'blockedUntil'>>
}

/** What a key has counted. */
export interface QuotaUsage {
  key: string
  /** When the key's block ends, in epoch milliseconds. It is there only while the key is blocked. */
  blockedUntil?: number
  limits: {
    /** The limit's name, or `null` for a limit that was not given in `limits`. */
    name: string | null
    algorithm: 'fixed' | 'sliding' | 'bucket' | 'calendar'
    used: number
    /** The limit of the latest take. It is `null` if the window was stored without one. */
    limit: number | null
    /** When nothing of `used` counts any more, in epoch milliseconds. */
    resetAt: number
  }[]
}

/** Budgets that count only what was allowed. */
export interface Quotas {
  /** Counts a use in every limit if it fits in them all. */
  take<Name extends string> (
    key: Key, options: { limits: Record<Name, QuotaLimit> } & Waiting
  ): Promise<NamedResult<Name>>
  /** Counts a use if it fits. A refusal is never counted and never moves a window. */
  take (key: Key, options: QuotaTakeOptions): Promise<QuotaResult>
  /** What is left of each limit, without counting anything. */
  peek<Name extends string> (key: Key, options: { limits: Record<Name, QuotaLimit> }): Promise<NamedState<Name>>
  /** What is left, without counting anything. `limit` alone reads the key's one budget that has no name. */
  peek (key: Key, options: QuotaLimits | { limit: number }): Promise<QuotaState>
  /** Refuses every use of the key, on all instances, and gives when that ends. It never shortens a block. */
  block (key: Key, options: QuotaBlockOptions): Promise<{ until: number }>
  /** Ends the key's block, and leaves its counts. Gives `false` if it had none. */
  unblock (key: Key): Promise<boolean>
  /** Forgets what every limit of the key has counted, and ends its block. Gives `false` if there was nothing. */
  reset (key: Key): Promise<boolean>
  /** A page of the keys that have a count or a block, in no set order. It is for operators, and searches the store. */
  list (options?: ListOptions): Promise<Page<QuotaUsage>>
}
