import type { Duration } from '../common/durations.js'
import type { CoordinationError } from '../common/errors.js'
import type { Key } from '../common/keys.js'
import type { GrantedStatus, NoTurnStatus, TurnEndReason, TurnStatus } from './status-types.js'
import type { TitleData } from './title-data.js'

export type * from './status-types.js'
export type { TitleData }

/** Names one user's turn for one title. Both IDs lose surrounding spaces and are compared in Unicode NFC. */
export interface TurnId {
  userId: Key
  titleId: Key
}

export interface TurnRequest extends TurnId {
  /** Goes to `prepare` and `onChange`. Asking again keeps the first. Default: none. */
  data?: TitleData | undefined
}

export interface TurnRelease extends TurnId {
  /** Ends only the grant with this fence, so that a late release cannot end a newer turn. */
  fence?: number | undefined
}

/** `'released'` for a hold, `'cancelled'` for a turn that was still in line, `'none'` if there was nothing to end. */
export type TurnReleaseResult = 'released' | 'cancelled' | 'none'

/** The `TURN_ENDED` error. */
export interface TurnEndedError extends CoordinationError {
  reason: NoTurnStatus['reason']
}

export interface PreparingTurn {
  userId: string
  titleId: string
  data: TitleData | undefined
  /** Starts at 1. */
  attempt: number
}

export interface PrepareContext {
  /** Aborts when the task times out, its turn ends or its slot is lost. */
  signal: AbortSignal
  /** The task slot's fence, with which a device can refuse a task that has been overtaken. */
  fence: number
}

/** The task that must succeed before a hold starts. */
export type Prepare = (turn: PreparingTurn, context: PrepareContext) => unknown

export interface TurnChange {
  type: 'queued' | 'granted' | 'ended'
  userId: string
  titleId: string
  data: TitleData | undefined
  /** Set for a grant, and for the end of one. */
  fence?: number
  /** Set for a grant. */
  expiresAt?: number
  /** Set for an end. */
  reason?: TurnEndReason
}

export interface TitleQueueOptions {
  /** How long a user holds a title. Default: 60 s. */
  hold?: Duration | ((titleId: string) => Duration) | undefined
  /** How far `extend` can stretch one hold, counted from the grant. Default: `hold`. */
  maxHold?: Duration | undefined
  /**
   * The task that runs before each hold, or `'remote'` where other instances run it. Default: none, so grants are
   * immediate.
   */
  prepare?: Prepare | 'remote' | undefined
  /** After this long a task's signal aborts and the attempt has failed. Default: 60 s. */
  prepareTimeout?: Duration | undefined
  /** Tries before a turn ends as `failed`; one more if an instance died during the task. Default: 1. */
  attempts?: number | undefined
  /** Pauses the queue after this many failed turns in a row. Default: off. */
  pauseAfterFailures?: number | false | undefined
  /** Tasks at once, across all titles and instances. Default: 1. */
  concurrency?: number | undefined
  /** How long the task slot outlives a dead instance. Default: 10 s. */
  ttl?: Duration | undefined
  /** The known titles, matched whatever their letter case. Default: any title. */
  titles?: readonly Key[] | undefined
  /** Holders of a title at once. Default: 1. */
  capacity?: number | ((titleId: string) => number) | undefined
  /** A waiting user who has not checked for this long is dropped; `false` for never. Default: 90 s. */
  idleTimeout?: Duration | false | undefined
  /** Turns that may wait in the whole queue; then `QUEUE_FULL`. Default: 100,000. */
  maxWaiters?: number | undefined
  /** Turns of one user, holds included; then `TOO_MANY_TURNS`. Default: no limit. */
  maxPerUser?: number | undefined
  /** Called at most once for each change, on the instance that made it. Its errors are logged. Default: none. */
  onChange?: ((change: TurnChange) => unknown) | undefined
}

export interface TurnRequestOptions {
  /** Default: the queue's `idleTimeout`. */
  idleTimeout?: Duration | false | undefined
}

export interface TurnWatchOptions {
  /** Cancels the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined
}

export interface TurnWaitOptions extends TurnWatchOptions {
  /** The longest wait. Default: 0 for `check`, `Infinity` for `run`. */
  wait?: Duration | undefined
}

export interface TitleHold {
  /** Greater than that of every earlier grant of this title. */
  fence: number
  /** Aborts with `TURN_ENDED` once the hold has ended, or can no longer be trusted. */
  signal: AbortSignal
}

export interface TitleHolder {
  userId: string
  fence: number
  expiresAt: number
  remainingMs: number
}

export interface TitleSummary {
  titleId: string
  /** The hold that ends first comes first. */
  holders: TitleHolder[]
  /** The users whose task is running. */
  preparing: string[]
  /** The length of the line, preparing turns included. */
  waiting: number
}

export interface TitleList {
  paused: boolean
  /** The titles that have a turn, and those of the `titles` option, sorted by ID. */
  titles: TitleSummary[]
}

export interface TitleLineOptions {
  /** Default: 0. */
  offset?: number | undefined
  /** At most 1,000. Default: 100. */
  limit?: number | undefined
}

export interface TitleLineEntry {
  userId: string
  position: number
  /** Epoch milliseconds by the store's clock. */
  requestedAt: number
}

/** Lines of users who each hold a title for a while. */
export interface TitleQueue {
  /** Joins the title's line. Asking again keeps the place, and never adds one. */
  request (turn: TurnRequest, options?: TurnRequestOptions): Promise<TurnStatus>
  /** The turn's status. With `wait`, answers once it is no longer waiting, the wait is over or the app closes. */
  check (turn: TurnId, options?: TurnWaitOptions): Promise<TurnStatus>
  /** Gives the title back, or leaves its line. */
  release (turn: TurnRelease): Promise<TurnReleaseResult>
  /** Adds `by` to a hold, as far as `maxHold` allows, or rejects with `NOT_HOLDER`. Default: one more `hold`. */
  extend (turn: TurnId, by?: Duration): Promise<GrantedStatus>
  /** Requests the title, waits for it, calls `fn` and releases. */
  run<T> (turn: TurnRequest, fn: (hold: TitleHold) => T | Promise<T>, options?: TurnWaitOptions): Promise<T>
  /**
   * The status now and after each change, until it is `none` or the app closes. A slow consumer gets only the latest.
   */
  watch (turn: TurnId, options?: TurnWatchOptions): AsyncIterable<TurnStatus>
  /** Every title with its holders, its running tasks and the length of its line. */
  list (): Promise<TitleList>
  /** A page of one title's line, in order. */
  line (titleId: Key, options?: TitleLineOptions): Promise<TitleLineEntry[]>
  /** As `release`, but the user is told `kicked`. */
  kick (turn: TurnId): Promise<TurnReleaseResult>
  /** Starts no task and makes no grant until `resume`, on any instance. Holds and running tasks go on. */
  pause (): Promise<void>
  /** Ends a pause, and forgets the failures that count towards `pauseAfterFailures`. */
  resume (): Promise<void>
}
