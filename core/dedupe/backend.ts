import type { Prolonged } from '../runtime/renewal.js'
import type { Page, Search } from '../store/pages.js'
import type { Room } from '../store/store.js'
import type { Outcome } from './outcomes.js'

/**
 * Says who owns a record under `olderKeyOf(key)`, which names no tenant. With `own`, the record can only be this
 * caller's, and answers it. With `unclear`, the ID counts as taken with an unknown outcome.
 */
export type OlderRecord = 'own' | 'unclear'

export interface ClaimRequest {
  token: string
  /** An empty fingerprint matches any other. */
  fingerprint: string
  ttl: number
  /** How long the ID stays taken if the claim lapses. */
  keep: number
  /** Whether the store is to wake this instance when the work that holds the ID reports, should there be such work. */
  watch: boolean
  /** The token of the claim that the caller has been waiting for, if it has waited. */
  awaitedToken: string | undefined
  /** The caller would sooner go on without a claim than wait for a store that has gone silent. */
  skippable: boolean
  /** Whose load the claim is. */
  party: string
  /** This is set only on a path that has routes with constraints. */
  olderRecord: OlderRecord | undefined
}

/** Other work holds the ID. `lapsesAt` is on the scale of `now()`. */
export interface RunningWork {
  state: 'running'
  token: string
  fingerprint: string
  lapsesAt: number
}

export type ClaimResult
  = | { state: 'claimed' }
    | RunningWork
    /** Earlier work keeps the ID taken. It has no outcome if its claim lapsed. */
    | { state: 'kept', fingerprint: string, outcome: Outcome | undefined }
    /** The awaited claim left an outcome for its waiters, no later than `at` on the scale of `now()`. */
    | { state: 'shared', outcome: Outcome, at: number }

/**
 * A report has this in place of an outcome that is not kept. Such an outcome is worth sending only if another instance
 * waits for it.
 */
export const ONLY_IF_AWAITED = true

/** What the holder of a claim tells the store about its work. */
export interface Report {
  /** This is `false` if there is no outcome, or if the store has it already. */
  outcome: Outcome | typeof ONLY_IF_AWAITED | false
  /**
   * How long the ID stays taken after the work. Above 0, the outcome is kept too. With `false`, the stored time stays
   * as it is.
   */
  keep: number | false
  /** This is `false` while the work goes on after its outcome. */
  ended: boolean
  /** How long waiters have to fetch the outcome. */
  linger: number
  /** Whose load the outcome is. Default: nobody's in particular. */
  party?: string
}

/** The report that frees an ID whose work never started. */
export const NEVER_STARTED: Report = { outcome: false, keep: 0, ended: true, linger: 0 }

/** Reports pile up during an outage, so none is retried for longer than this after its claim would have lapsed. */
const MAX_REPORT_RETRY_MS = 60_000

/** For how long a report is retried while the store is away. */
export function reportRetryTime ({ ttl, keep }: { ttl: number, keep: number }): number {
  return ttl + Math.min(keep, MAX_REPORT_RETRY_MS)
}

/** What the store has for an ID. */
export interface Standing {
  /** The token of the run that has or had the ID. */
  token: string
  /** Whether that run's claim is still alive. */
  claimed: boolean
  /** When the claim lapses, or when it lapsed or ended. */
  claimedUntil: number
  expiresAt: number
  /** The first characters of the outcome, which tell its kind and a response's status. It is empty if there is none. */
  outcomeStart: string
}

/** What an operator's change expects of an ID. */
export interface Expected {
  /** Whether the outcome must be unknown. */
  unknown: boolean
  /** The run that must have the ID, and whose claim must be over. Default: any run. */
  token?: string | undefined
}

/** The atomic operations on one ID. */
export interface DedupeBackend {
  /**
   * Gives the awaited claim's outcome if there is one. Otherwise claims the ID, or tells why it is taken. If the call
   * fails, the store gives back what it may have claimed.
   */
  claim (key: string, request: ClaimRequest): Promise<ClaimResult>
  /** Makes the claim last `ttl` from now. Gives false if it has lapsed or ended. It has `timeLeft` to answer. */
  renew (key: string, token: string, ttl: number, timeLeft: number): Prolonged
  /**
   * Makes the ID stay taken for `keep` after the claim, unless a report changes that. Gives false if the claim has
   * lapsed or ended.
   */
  commit (key: string, token: string, keep: number): Promise<boolean>
  /**
   * Stores the outcome, ends the claim and wakes its waiters, in one step. It does nothing once the ID has passed to
   * another token. If the outcome is `ONLY_IF_AWAITED` and an instance waits, it changes nothing and gives true.
   */
  report (key: string, token: string, report: Report): Promise<boolean>
  /** Drops what is kept, and gives whether there was anything. Work that is running stays claimed. */
  forget (key: string, expected: Expected): Promise<boolean>
  /** Gives `false` for an ID that is free. */
  inspect (key: string): Promise<Standing | false>
  list<Item> (search: Search<Item>): Promise<Page<Item>>
  /** Gives an ID this outcome and this token. The ID then stays taken for its `keep`, counted from now. */
  resolve (key: string, expected: Expected, token: string, outcome: Outcome): Promise<boolean>
  /** The room of the server that has the key, as far as it is known. */
  roomFor (key: string): Room | undefined
  /** Brings what `roomFor` gives up to date. A backend lacks this if that is always exact. */
  measureRoom? (key: string): Promise<unknown>
}

/** The topic on which the waiters of a claim are woken. */
export function topicOf (token: string): string {
  return `dedupe:${token}`
}
