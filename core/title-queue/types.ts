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
  /** The data goes to `prepare` and `onChange`. If the user asks again, the first data is kept. Default: none. */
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
  /** The turn's unit, if the title has units. */
  unit?: string
  data: TitleData | undefined
  /** The number of this attempt, from 1. */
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
  /** The turn's unit, once it has one. */
  unit?: string
  data: TitleData | undefined
  /** The hold's fence, for a grant and for the end of a hold. */
  fence?: number
  /** When the hold ends, for a grant. */
  expiresAt?: number
  /** Why the turn ended, for an end. */
  reason?: TurnEndReason
}

/** A change as the history keeps it. */
export interface TurnEvent extends TurnChange {
  /** This ID is unique in its queue, and a later event's ID sorts after it. */
  id: string
  /** When the change happened, in epoch milliseconds by the store's clock. */
  at: number
  /** When the hold began, for the end of a hold. */
  grantedAt?: number
}

export interface TitleQueueOptions {
  /**
   * The things behind each title, of which a turn gets one, or `false` for a title that has none. Without `titles`, an
   * object's titles are the known ones. Free units are handed out in the order in which they became free. A function's
   * answer replaces the stored list, unless it is `undefined`. Default: none.
   */
  units?: Record<string, readonly Key[] | false> | ((titleId: string) => readonly Key[] | false | undefined) | undefined
  /** The task that runs after each turn that used its seat, or `'remote'` where others run it. Default: none. */
  cleanup?: Cleanup | 'remote' | false | undefined
  /** A holder who has not checked for this long is dropped. Default: off. */
  holderIdleTimeout?: Duration | false | undefined
  /**
   * For this long after a hold, its user's requests for the title get `COOLDOWN`. Turns that are already in line stay.
   * Default: off.
   */
  cooldown?: Duration | false | undefined
  /**
   * How long events are kept, for `history` and `consume`. If you later remove the option without writing `false`, the
   * events stay until their time is over. Default: off.
   */
  history?: Duration | false | undefined
  /** How many events are kept; up to ten times as many while a consumer has yet to handle them. Default: 100,000. */
  maxHistory?: number | undefined
  /** How long the estimates assume that a task takes, until one has been measured. Default: 0. */
  taskEstimate?: Duration | undefined
  /** How long a user holds a title. Default: 60 s. */
  hold?: Duration | ((titleId: string) => Duration) | undefined
  /** How far `extend` can stretch one hold, counted from the grant. Default: `hold`. */
  maxHold?: Duration | undefined
  /**
   * When the hold of `run` or of the command ends early, its seat waits this long at most for the work to stop.
   * Default: 15 s.
   */
  stopTimeout?: Duration | undefined
  /**
   * The task that runs before each hold, or `'remote'` where other instances run it. Tasks start in the order in which
   * their turns got a seat, so a long line cannot starve a short one. Default: none, so grants are immediate.
   */
  prepare?: Prepare | 'remote' | undefined
  /** After this long a task's signal aborts and the attempt has failed. Default: 60 s. */
  prepareTimeout?: Duration | undefined
  /**
   * How often a task is tried before its turn ends as `failed`. It gets one more try if an instance died during it. A
   * retry goes behind the other tasks that wait. Default: 1.
   */
  attempts?: number | undefined
  /** After this many failed turns in a row, their unit is paused, or else the whole queue. Default: off. */
  pauseAfterFailures?: number | false | undefined
  /** How many tasks may run at once, across all titles and instances. Default: 1. */
  concurrency?: number | undefined
  /** How long the task slot outlives a dead instance. Default: 10 s. */
  ttl?: Duration | undefined
  /** The known titles, matched whatever their letter case. Default: those of a `units` object, or any title. */
  titles?: readonly Key[] | undefined
  /** How many users may hold a title at once, if it has no units. Default: 1. */
  capacity?: number | ((titleId: string) => number) | undefined
  /** A waiting user who has not checked for this long is dropped; `false` for never. Default: 90 s. */
  idleTimeout?: Duration | false | undefined
  /** How many turns may wait in the whole queue. Further requests get `QUEUE_FULL`. Default: 100,000. */
  maxWaiters?: number | undefined
  /** How many turns one user may have, holds included. Further requests get `TOO_MANY_TURNS`. Default: no limit. */
  maxPerUser?: number | undefined
  /** Called at most once for each change, on the instance that made it. Its errors are logged. Default: none. */
  onChange?: ((change: TurnChange) => unknown) | undefined
}

interface PriorityOption {
  /**
   * A number from -1,000 to 1,000. A higher priority goes first. It passes no turn that has a seat already. Default: 0.
   */
  priority?: number | undefined
}

export interface TurnRequestOptions extends PriorityOption {
  /** How long this turn may go without a check. Default: the queue's `idleTimeout`. */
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
  /** The unit that this turn has been given, if the title has units. */
  unit?: string
  /** A number that is greater than the fence of every earlier grant of this title. */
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
  /**
   * A `stopping` unit waits for the work of its last holder to end. A `dirty` one waits for its cleanup, or for
   * `resume` if that has failed.
   */
  state: 'free' | 'preparing' | 'held' | 'stopping' | 'dirty' | 'cleaning'
  paused: boolean
  pauseReason?: string
  /** The operator who paused the unit in the console. */
  pausedBy?: string
  /**
   * Set for a unit that has left the title, but is still in use. It is cleaned before it moves on. If that has failed,
   * it comes back paused and dirty when it is added again.
   */
  removed?: true
}

export interface TitleSummary {
  titleId: string
  /**
   * For `ifVersion`. It changes with the settings and pauses of the title and its units, and not with its turns. Once
   * the title has no settings or pauses left, it falls back to 0 after ten minutes, or after changes to 100 other
   * titles.
   */
  version: number
  /** The holders, in the order in which their holds end. */
  holders: TitleHolder[]
  /** The users whose task is running. */
  preparing: string[]
  /** The length of the line, preparing turns included. */
  waiting: number
  /** How many seats wait for their last holder to stop or for their cleanup, if any. */
  cleanups?: number
  /** The title's capacity, where `configure` or the units in service decide it. */
  capacity?: number
  /** What `configure` has stored, which wins over the options. */
  configured?: { capacity?: number, units?: true }
  /** The title's units, sorted by name. */
  units?: TitleUnit[]
  /** Set while this title is paused by itself. */
  paused?: true
  pauseReason?: string
  /** The operator who paused the title in the console. */
  pausedBy?: string
  /** Set for a title that has left the options. It is listed until its last turn and cleanup have ended. */
  retired?: true
}

export interface TitleList {
  /** For `ifVersion`. It changes with the pause of the whole queue. */
  version: number
  paused: boolean
  pauseReason?: string
  /** The operator who paused the queue in the console. */
  pausedBy?: string
  /** The titles that have a turn or a setting, and those of the options, sorted by ID. */
  titles: TitleSummary[]
}

export interface TitleLineOptions {
  /** How many places to skip. Default: 0. */
  offset?: number | undefined
  /** How many places to give, up to 1,000. Default: 100. */
  limit?: number | undefined
}

export interface TitleLineEntry {
  userId: string
  turnId?: string
  /** This is unset for a priority of 0. */
  priority?: number
  position: number
  /** When the turn was requested, in epoch milliseconds by the store's clock. */
  requestedAt: number
}

export interface VersionOption {
  /**
   * The call rejects with `CHANGED` unless this is still the `version` of the title, or for a call on the whole queue
   * that of the listing. A unit goes by its title's. Default: any version.
   */
  ifVersion?: number | undefined
}

/** Names one unit or one title. With neither, the call is for the whole queue. */
export interface ResumeOptions extends VersionOption {
  titleId?: Key | undefined
  unit?: Key | undefined
}

export interface PauseOptions extends ResumeOptions {
  /** A note that operators see. It has up to 500 characters. Default: none. */
  reason?: string | undefined
}

export interface TitleConfiguration extends VersionOption {
  /** How many users may hold the title at once. With units, it caps how many of them are used. */
  capacity?: number | undefined
  units?: readonly Key[] | undefined
}

export interface HistoryOptions {
  titleId?: Key | undefined
  userId?: Key | undefined
  /** An event's `id`, for the page that follows it. */
  before?: string | undefined
  /** How many events to give, up to 1,000. Default: 100. */
  limit?: number | undefined
}

/**
 * A handler that fails is called again with the same event, until it succeeds. `signal` aborts when this instance must
 * stop. The pause between tries grows to 30 s, and a handler has no time limit.
 */
export type EventHandler = (event: TurnEvent, context: { signal: AbortSignal }) => unknown

export interface Consumer {
  /** Resolves once the handler has ended, and another instance can take over. */
  stop (): Promise<void>
}

export interface ConsumerState {
  name: string
  /** How many events the consumer has yet to handle. */
  pending: number
  /** The message with which the handler last failed for the first of those events. */
  lastError?: string
}

/** Lines of users who each hold a title for a while. */
export interface TitleQueue {
  /**
   * Joins the title's line. Asking again keeps the place, and never adds one. It keeps the first `data`, the longer
   * idle timeout and the higher priority.
   */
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
   * Each move of a line makes work for every watcher in it, so `run` is cheaper in a long line.
   */
  watch (turn: TurnRelease, options?: TurnWatchOptions): AsyncIterable<TurnStatus>
  /**
   * Every title with its holders, its running tasks and the length of its line. A large queue is read in parts, and so
   * not at one moment.
   */
  list (): Promise<TitleList>
  /** A page of one title's line, in order. */
  line (titleId: Key, options?: TitleLineOptions): Promise<TitleLineEntry[]>
  /** Ends a turn as `release` does, but its user is told `kicked`. */
  kick (turn: TurnRelease): Promise<TurnReleaseResult>
  /**
   * Gives the queue, a title or a unit to nobody new until `resume`, on any instance. Holds and tasks go on. A turn
   * whose task has not started for a paused title or unit goes back to its place in line.
   */
  pause (options?: PauseOptions): Promise<void>
  /** Ends that pause, and forgets the failures that count towards `pauseAfterFailures`. */
  resume (options?: ResumeOptions): Promise<void>
  /**
   * Stores a title's capacity or units. They win over the options until `null` takes them back. A member that is left
   * out stays as it is.
   */
  configure (titleId: Key, configuration: TitleConfiguration | null, options?: VersionOption): Promise<void>
  /** The events that are kept, newest first. */
  history (options?: HistoryOptions): Promise<TurnEvent[]>
  /** Gives `handler` every event at least once and in order, on one of the instances that use this `name`. */
  consume (name: string, handler: EventHandler): Consumer
  /** How far each consumer has got, sorted by name. */
  consumers (): Promise<ConsumerState[]>
}
