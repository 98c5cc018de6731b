import type { Prolonged } from '../runtime/renewal.js'

/** What a claim is asked for with. */
export interface Bid {
  token: string
  /** Empty matches any other. */
  fingerprint: string
  ttl: number
  /** How long the ID stays taken if the claim lapses. */
  keep: number
  /** Whether to wake this instance when a claim that stands in the way has news. */
  watch: boolean
  /** The token of the claim that the caller has been waiting for. */
  awaited: string | undefined
}

/** Work that holds the ID. `lapsesAt` is on the scale of `now()`. */
export interface Running {
  state: 'running'
  token: string
  fingerprint: string
  lapsesAt: number
}

export type Standing
  = | { state: 'claimed' }
    | Running
    /** Earlier work answers for the ID. It has no outcome if its claim lapsed. */
    | { state: 'kept', fingerprint: string, outcome: string | undefined }
    /** The awaited claim left an outcome for its waiters, no later than `at` on the scale of `now()`. */
    | { state: 'shared', outcome: string, at: number }

/** In place of an outcome that is worth sending only if somebody waits for it. */
export const IF_WANTED = true

export interface Report {
  /** False if there is none, or none that is new. */
  outcome: string | typeof IF_WANTED | false
  /** How long the ID stays taken after the work; the outcome is kept if this is above 0. False leaves it as it is. */
  keep: number | false
  /** False while the work goes on after its outcome. */
  ended: boolean
  /** How long waiters have to fetch the outcome. */
  linger: number
}

/** The atomic operations on one ID. */
export interface DedupeBackend {
  /** Gives the awaited claim's outcome if there is one. Otherwise claims the ID, or tells what stands in the way. */
  claim (key: string, bid: Bid): Promise<Standing>
  /** Makes the claim last `ttl` from now. False if it has lapsed or ended. */
  renew (key: string, token: string, ttl: number): Prolonged
  /** Makes the ID stay taken for `keep` after the claim, should no report say otherwise. False if it has lapsed or ended. */
  commit (key: string, token: string, keep: number): Promise<boolean>
  /**
   * Stores the outcome, ends the claim and wakes its waiters, in one step. It does nothing once the ID has passed to
   * another token. Resolves with true, having done nothing, if `IF_WANTED` met a waiter.
   */
  report (key: string, token: string, report: Report): Promise<boolean>
  /** Drops what is kept. Work that is running stays claimed. */
  forget (key: string): Promise<boolean>
}

/** Where the waiters of a claim are woken. */
export function topicOf (token: string): string {
  return `dedupe:${token}`
}
