import type { Duration } from '../common/durations.js'
import type { CoordinationError } from '../common/errors.js'
import type { Key } from '../common/keys.js'
import type { GrantedStatus, NoTurnStatus, TurnEndReason, TurnStatus } from './status-types.js'
import type { TitleData } from './title-data.js'

export type * from './status-types.js'
export type { TitleData }

/** Names one user's turn for one title. The IDs lose surrounding spaces and are compared in Unicode NFC. */
export interface TurnId {
  userId: Key
  titleId: Key
  /** Tells apart several turns of one user for one title. Default: none. */
  turnId?: Key | undefined
}

export interface TurnRequest extends TurnId {
  /** Goes to `prepare` and `onChange`. Asking again keeps the first. Default: none. */
  data?: TitleData | undefined
}

export interface TurnRelease extends TurnId {
  /** The call is only about the grant with this fence, so that a late one cannot reach a newer turn. */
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
  turnId?: string
  /** Set for a title that has units. */
  unit?: string
  data: TitleData | undefined
  /** Starts at 1. */
  attempt: number
}

export interface EndedTurn extends PreparingTurn {
  reason: TurnEndReason
}

export interface PrepareContext {
  /** Aborts when the task times out, its turn ends or its slot is lost. */
  signal: AbortSignal
  /** The task slot's fence, with which a device can refuse a task that has been overtaken. */
  fence: number
}

/** The task that must succeed before a hold starts. */
export type Prepare = (turn: PreparingTurn, context: PrepareContext) => unknown

/** The task that must succeed before a seat passes on. */
export type Cleanup = (turn: EndedTurn, context: PrepareContext) => unknown

export interface TurnChange {
  type: 'queued' | 'granted' | 'ended'
  userId: string
  titleId: string
  turnId?: string
  /** Set once the turn has a unit. */
  unit?: string
  data: TitleData | undefined
  /** Set for a grant, and for the end of one. */
  fence?: number
  /** Set for a grant. */
  expiresAt?: number
  /** Set for an end. */
  reason?: TurnEndReason
}

/** A change as the history keeps it. */
export interface TurnEvent extends TurnChange {
  /** Unique in its queue. A later event's sorts after it. */
  id: string
  /** Epoch milliseconds by the store's clock. */
  at: number
  /** Set for the end of a hold. */
  grantedAt?: number
}

export interface TitleQueueOptions {
  /**
   * The things behind each title, of which a turn gets one, or `false` for a title that has none. Without `titles`, an
   * object's titles are the known ones. Default: none.
   */
  units?: Record<string, readonly Key[] | false> | ((titleId: string) => readonly Key[] | false | undefined) | undefined
  /** The task that runs after each turn that used its seat, or `'remote'` where others run it. Default: none. */
  cleanup?: Cleanup | 'remote' | false | undefined
  /** A holder who has not checked for this long is dropped. Default: off. */
  holderIdleTimeout?: Duration | false | undefined
  /** For this long after a hold, its user's requests for the title get `COOLDOWN`. Default: off. */
  cooldown?: Duration | false | undefined
  /** How long events are kept, for `history` and `consume`. Default: off. */
  history?: Duration | false | undefined
  /** How many events are kept; up to ten times as many while a consumer has yet to handle them. Default: 100,000. */
  maxHistory?: number | undefined
  /** How long estimates take a task to be until one has been measured. Default: 0. */
  taskEstimate?: Duration | undefined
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
  /** Pauses the queue, or only their unit, after this many failed turns in a row. Default: off. */
  pauseAfterFailures?: number | false | undefined
  /** Tasks at once, across all titles and instances. Default: 1. */
  concurrency?: number | undefined
  /** How long the task slot outlives a dead instance. Default: 10 s. */
  ttl?: Duration | undefined
  /** The known titles, matched whatever their letter case. Default: those of a `units` object, or any title. */
  titles?: readonly Key[] | undefined
  /** Holders at once of a title that has no units. Default: 1. */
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

interface PriorityOption {
  /** From -1,000 to 1,000. Higher goes first. Default: 0. */
  priority?: number | undefined
}

export interface TurnRequestOptions extends PriorityOption {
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

export interface TurnRunOptions extends TurnWaitOptions, PriorityOption {}

export interface TitleHold {
  /** Which of the title's units this turn has. */
  unit?: string
  /** Greater than that of every earlier grant of this title. */
  fence: number
  /** Aborts with `TURN_ENDED` once the hold has ended, or can no longer be trusted. */
  signal: AbortSignal
}

export interface TitleHolder {
  userId: string
  turnId?: string
  unit?: string
  fence: number
  expiresAt: number
  remainingMs: number
}

export interface TitleUnit {
  unit: string
  /** `dirty` waits for its cleanup, or after a failed one for `resume`. */
  state: 'free' | 'preparing' | 'held' | 'dirty' | 'cleaning'
  paused: boolean
  pauseReason?: string
  /** Set for a unit that has left the title, but is still in use. */
  removed?: true
}

export interface TitleSummary {
  titleId: string
  /** The hold that ends first comes first. */
  holders: TitleHolder[]
  /** The users whose task is running. */
  preparing: string[]
  /** The length of the line, preparing turns included. */
  waiting: number
  /** How many seats have not been cleaned yet, if any. */
  cleanups?: number
  /** Set where `configure` or the units in service decide it. */
  capacity?: number
  /** Sorted by name. */
  units?: TitleUnit[]
  /** Set while this title is paused by itself. */
  paused?: true
  pauseReason?: string
  /** Set for a title that has left the options. It is listed until its last turn and cleanup have ended. */
  retired?: true
}

export interface TitleList {
  paused: boolean
  pauseReason?: string
  /** The titles that have a turn or a setting, and those of the options, sorted by ID. */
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
  turnId?: string
  /** Unset for 0. */
  priority?: number
  position: number
  /** Epoch milliseconds by the store's clock. */
  requestedAt: number
}

/** One unit, one title, or with neither the whole queue. */
export interface ResumeOptions {
  titleId?: Key | undefined
  unit?: Key | undefined
}

export interface PauseOptions extends ResumeOptions {
  /** Shown to operators. Default: none. */
  reason?: string | undefined
}

export interface TitleConfiguration {
  /** Holders at once. With units, it caps how many of them are used. */
  capacity?: number | undefined
  units?: readonly Key[] | undefined
}

export interface HistoryOptions {
  titleId?: Key | undefined
  userId?: Key | undefined
  /** An event's `id`, for the page that follows it. */
  before?: string | undefined
  /** At most 1,000. Default: 100. */
  limit?: number | undefined
}

/** It is called again with the same event until it succeeds. `signal` aborts when this instance must stop. */
export type EventHandler = (event: TurnEvent, context: { signal: AbortSignal }) => unknown

export interface Consumer {
  /** Resolves once the handler has ended, and another instance can take over. */
  stop (): Promise<void>
}

export interface ConsumerState {
  name: string
  /** The events that it has yet to handle. */
  pending: number
  /** The message with which the first of them last failed. */
  lastError?: string
}

/** Lines of users who each hold a title for a while. */
export interface TitleQueue {
  /** Joins the title's line. Asking again keeps the place, and never adds one. */
  request (turn: TurnRequest, options?: TurnRequestOptions): Promise<TurnStatus>
  /** The turn's status. With `wait`, answers once it is no longer waiting, the wait is over or the app closes. */
  check (turn: TurnRelease, options?: TurnWaitOptions): Promise<TurnStatus>
  /** Gives the title back, or leaves its line. */
  release (turn: TurnRelease): Promise<TurnReleaseResult>
  /** Adds `by` to a hold, as far as `maxHold` allows, or rejects with `NOT_HOLDER`. Default: one more `hold`. */
  extend (turn: TurnRelease, by?: Duration): Promise<GrantedStatus>
  /** Requests the title, waits for it, calls `fn` and releases. */
  run<T> (turn: TurnRequest, fn: (hold: TitleHold) => T | Promise<T>, options?: TurnRunOptions): Promise<T>
  /**
   * The status now and after each change, until it is `none` or the app closes. A slow consumer gets only the latest.
   */
  watch (turn: TurnRelease, options?: TurnWatchOptions): AsyncIterable<TurnStatus>
  /** Every title with its holders, its running tasks and the length of its line. */
  list (): Promise<TitleList>
  /** A page of one title's line, in order. */
  line (titleId: Key, options?: TitleLineOptions): Promise<TitleLineEntry[]>
  /** As `release`, but the user is told `kicked`. */
  kick (turn: TurnRelease): Promise<TurnReleaseResult>
  /** Gives the queue, a title or a unit to nobody new until `resume`, on any instance. Holds and tasks go on. */
  pause (options?: PauseOptions): Promise<void>
  /** Ends that pause, and forgets the failures that count towards `pauseAfterFailures`. */
  resume (options?: ResumeOptions): Promise<void>
  /** Stores a title's capacity or units. They win over the options until `null` takes them back. */
  configure (titleId: Key, configuration: TitleConfiguration | null): Promise<void>
  /** The events that are kept, newest first. */
  history (options?: HistoryOptions): Promise<TurnEvent[]>
  /** Gives `handler` every event at least once and in order, on one of the instances that use this `name`. */
  consume (name: string, handler: EventHandler): Consumer
  /** How far each name has got, sorted by name. */
  consumers (): Promise<ConsumerState[]>
}
