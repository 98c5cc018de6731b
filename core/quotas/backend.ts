import { aboutKey, Changed as ChangedError, InvalidOption } from '../common/errors.js'
import type { LineRequest, Place } from '../locks/backend.js'
import type { Page, Search } from '../store/pages.js'
import type { Calendar } from './calendar.js'

export type Algorithm = 'fixed' | 'sliding' | 'bucket' | 'calendar'

/** The most budgets in which one key can have something counted, since every call for the key reads them all. */
export const MAX_BUDGETS = 64

/** A limit whose options have been checked. */
export interface Limit {
  /** This is unset for a limit that was not given in `limits`. */
  readonly name: string | undefined
  readonly algorithm: Algorithm
  /** The name of the budget that the limit counts in, as `nameBudget` describes it. */
  readonly budget: string
  readonly cost: number
  readonly limit: number
  /** The most that can be counted at once: a bucket's `burst`, and otherwise `limit`. */
  readonly capacity: number
  /** The window's length in milliseconds, or a calendar. */
  readonly timing: number | Calendar
}

/** What a call has found or left in one limit's budget. */
export interface Reading {
  readonly limit: Limit
  /** How much is used, including this call's cost if that was counted. */
  readonly used: number
  /** The time until nothing that is counted now counts any more. */
  readonly resetInMs: number
  /** The time until a cost that was refused fits, or else until more is left than now. */
  readonly roomInMs: number
  /** Tells the open window apart from the budget's later windows. It is empty if nothing is counted. */
  readonly windowId: string
}

/** The store's answer to a take or a peek. */
export interface Verdict {
  readonly allowed: boolean
  /** The store's time, in epoch milliseconds. */
  readonly time: number
  /**
   * The same moment, on the clock that the store's windows go by. In memory that clock is monotonic, so it can differ
   * from `time`.
   */
  readonly usedAt: number
  /** One reading for each limit, in their order. */
  readonly readings: readonly Reading[]
  /** Where a caller who goes on waiting stands in the key's line. */
  readonly place: Place | undefined
  /** When the key's block ends, in epoch milliseconds. This is unset if the key is not blocked. */
  readonly blockedUntil: number | undefined
  /** Whether this call's `blockFor` has started that block. */
  readonly startedBlock?: boolean
  /** Whether this instance has decided alone, under `fallback`. */
  readonly local?: boolean
}

/** One use of a key. */
export interface Use {
  readonly limits: readonly Limit[]
  /** The caller would sooner go uncounted than wait for a store that has gone silent. */
  readonly skippable: boolean
  /** The use passes the waiters of a lower priority. Default: 0. */
  readonly priority?: number
  /** For how long a final refusal by a limit blocks the key. Default: 0. */
  readonly blockFor?: number
}

/** When a block ends: after a time, or at a moment in epoch milliseconds. */
export type BlockEnd = { readonly for: number } | { readonly until: number }

/** A correction of what one limit has counted. */
export interface Change {
  readonly limit: Limit
  /** A positive amount is counted, and a negative one is given back. */
  readonly amount: number
  /** For a negative amount: the window that counted it, and when. */
  readonly windowId: string
  readonly usedAt: number
}

/** The store's answer to a settlement. */
export interface Changed extends Pick<Verdict, 'time' | 'usedAt'> {
  /** For each change: by how much the count moved, and in which window. The ID is empty if there was none. */
  readonly results: readonly { amount: number, windowId: string }[]
}

/** What one budget of a key has counted. */
export interface OpenWindow {
  readonly budget: string
  readonly id: string
  readonly used: number
  /** The limit of the latest take. It is `null` if the window was stored without one. */
  readonly limit: number | null
  /** The burst of a bucket's latest take, if it differs from `limit`. */
  readonly burst: number | undefined
  /** When the window ends, in epoch milliseconds. */
  readonly endsAt: number
}

/** What the store has for a key. */
export interface Standing {
  readonly windows: OpenWindow[]
  readonly blockedUntil: number | undefined
}

/**
 * What an operator saw of a key. A change that names it fails with `CHANGED` if the block is another, or if that window
 * has closed. The counts are no part of it, since they move all the time.
 */
export interface Seen {
  /** When the block ends, or 0 for none. */
  readonly blockedUntil: number
  readonly windowId?: string | undefined
}

export function notAsSeen (key: string): Error {
  return new ChangedError('The key has been reset, blocked or unblocked, so nothing was changed', aboutKey(key))
}

/**
 * The atomic operations of a quota.
 *
 * A key has two lines. The waiters for whom time alone will make room within their wait are in the first, and hold up
 * the uses of their priority or a lower one. The others are on standby, where they hold up nobody. A waiter also goes
 * on standby if the limit that refuses it has been raised since it came.
 */
export interface QuotaBackend {
  /**
   * Counts the cost of every limit if each has room, the key is not blocked and no waiter holds the use up. Otherwise
   * it counts nothing. With a `request`, in the same step, a caller who is refused joins one of the key's lines, and
   * one who is done leaves it. The ticket's owner is what `describeNeed` gives.
   */
  take (key: string, use: Use, request?: LineRequest): Promise<Verdict>
  /**
   * Makes the changes in one step. A negative amount is given back as far as it still counts, which closes a window in
   * which nothing is used then. A positive one is counted now, whether it fits or not, unless that would open more than
   * `MAX_BUDGETS`. It needs no room in the store, since the take has asked for that. A call that is `patient`
   * outlasts an outage to find out whether it was made, so that one which was not can be made again.
   */
  settle (key: string, changes: readonly Change[], patient?: boolean): Promise<Changed>
  /**
   * As a patient `settle`, for what was decided without the store. It is new work, which a store may refuse. A use in
   * a sliding window counts from now, and so does one in a fixed window that the store does not have.
   */
  record (key: string, changes: readonly Change[]): Promise<Changed>
  /** Makes the key's block last at least until `end`. Gives when the block ends, or `end` if that has passed. */
  block (key: string, end: BlockEnd, seen?: Seen): Promise<{ until: number, started: boolean }>
  /** Ends the key's block, and gives whether it had one. */
  unblock (key: string, seen?: Seen): Promise<boolean>
  /** Reads the limits' budgets, and changes nothing. */
  peek (key: string, limits: readonly Limit[]): Promise<Verdict>
  /** Reads all that a key has, and changes nothing. */
  inspect (key: string): Promise<Standing>
  /** Closes every window of the key and ends its block. Gives whether it had either. */
  reset (key: string, seen?: Seen): Promise<boolean>
  /** Gives a page that has each key once. */
  list<Item extends { key: string }> (search: Search<Item>): Promise<Page<Item>>
  /** Stands for the server that has the key. The keys of one server go silent together. */
  serverOf (key: string): object
}

/** Quotas in memory that only this instance sees, in which a fallback counts. */
export interface LocalQuotas extends QuotaBackend {
  /** Counts `amount` as if it had been used at `time`, on the scale of `now()`. */
  countAt (key: string, limit: Limit, amount: number, time: number): void
  /** Has a fixed window end no later than `time`, on the scale of `now()`. */
  endBy (key: string, windowId: string, time: number): void
  /** What a window has counted, which is 0 once it has closed. */
  usedIn (key: string, windowId: string): number
  /** When nothing of the key counts any more, on the scale of `now()`. */
  expiryOf (key: string): number
}

/**
 * What a waiter needs. Its `size` is its costs less its capacities, so one of a smaller size may fit where it does not.
 * `capacities` has the capacity under which it waits in each budget.
 */
export type Need = [size: number, capacities: Record<string, number>]

/** A waiter's ticket carries its need, so that the store can judge it while it sleeps. */
export function describeNeed (limits: readonly Limit[]): string {
  const capacities = Object.fromEntries(limits.map(({ budget, capacity }) => [budget, capacity]))
  const size = limits.reduce((sum, { cost, capacity }) => sum + cost - capacity, 0)
  return JSON.stringify([size, capacities] satisfies Need)
}

/** A key's block is kept among its windows, under this name. No budget can have it. */
export const BLOCK = 'block'

/**
 * A budget is named `<algorithm> <timing> <name>`. A calendar's timing is `<period>@`, to which the store adds the time
 * at which the current period ends. So all the ways to write one zone or anchor lead to one budget.
 */
export function nameBudget (algorithm: Algorithm, timing: Limit['timing'], name = ''): string {
  return `${algorithm} ${typeof timing === 'number' ? timing : `${timing.period}@`} ${name}`
}

/** Takes a budget's name apart. */
export function readBudget (budget: string): { algorithm: Algorithm, name: string | null } {
  const [, algorithm, name] = /^(\S+) \S+ (.*)$/s.exec(budget) ?? []
  return { algorithm: algorithm as Algorithm, name: name || null }
}

export function tooManyBudgets (key: string): Error {
  const message = `A quota key cannot have more than ${MAX_BUDGETS} budgets in use. `
    + 'Each name, algorithm and timing is one: does a "window" or an "anchor" change from call to call? '
    + 'For a window such as "until midnight", use the algorithm "calendar".'
  return new InvalidOption(message, aboutKey(key))
}
