import type { Prolonged } from '../runtime/renewal.js'
import type { ConsumerState, NoTurnStatus, TurnChange, TurnEndReason, TurnReleaseResult } from './types.js'

// Fences, serials and versions are decimal strings here, and empty lists are left out, since that is what Lua can
// encode. Times are milliseconds by the store's clock. A title has as many seats as its capacity, and a turn takes one
// from the moment that it is ready until its hold ends, or until the cleanup after it has succeeded.

/** A turn's IDs in their stored form. */
export interface TurnName {
  titleId: string
  /** The user and the `turnId` as one string, which input/who.ts describes. */
  who: string
}

/**
 * The options that are stored with a queue, and so bind every instance. One that is unset leaves the stored
 * one as it is, and `false` turns it off.
 */
export interface Rules {
  cleanup?: boolean | undefined
  holderIdleTimeout?: number | false | undefined
  cooldown?: number | false | undefined
  history?: number | false | undefined
  maxHistory?: number | undefined
}

/**
 * An option that leaves something in the store. `titles` stands for any limit on which titles there are, including the
 * one that `units` sets.
 */
export type StoredOption = keyof Rules | 'units' | 'titles'

/** An instance is a Fastify app, or else a worker or script. An option that any app has had counts as the apps'. */
export type Role = 'app' | 'worker'

export interface Declaration {
  instance: string
  role: Role
  has: StoredOption[]
  /** The instances that are no longer running. */
  gone?: string[] | undefined
  /** These options are turned off, if they are still `unclaimed`. */
  drop?: StoredOption[] | undefined
}

/** The answer to a declaration. Its lists are in no set order. */
export interface Declared {
  /** The other instances that have declared an option. */
  others?: string[] | undefined
  /** Whether an option that belongs to the sender's role is stored, and the sender lacks it. */
  lacksSome?: true | undefined
  /** The stored options that the sender lacks and that no other instance has. */
  unclaimed?: StoredOption[] | undefined
}

/**
 * A title has a standing if `configure` made it, or if it was retired. A retired title is `retiring` for as long as it
 * has a turn or a cleanup that has not given up. It keeps its settings, in case an instance has it in its options after
 * all.
 */
export type TitleStanding = 'configured' | 'retiring' | 'retired'

/**
 * - `name`: the options have the title, so it has no `TitleStanding`.
 * - `retire`: the options lack it. This leaves alone a title that `configure` made, and one with no settings.
 * - `unlist`: it loses the units that the options gave it.
 * - `forget`: if it was retired, it becomes a title without units or a capacity.
 */
export type TitleUpdate = [titleId: string, update: 'name' | 'retire' | 'unlist' | 'forget']

/** A title's units as JSON, or `''` for a title that is to have none. */
export type UnitList = string

/** These are stored with the turn, so changing an option affects only turns that are requested afterwards. */
export interface TurnSettings {
  /** The turn's data as JSON, or `''` for none. */
  data: string
  hold: number
  /** How much `extend` may add to `hold`. */
  stretch: number
  capacity: number
  /** How long the turn may go without a check. With 0 it never goes idle. */
  idleTimeout: number
  needsTask: boolean
  priority: number
  /** How long the holder's work may take to stop, after its hold has ended. It is 0 unless the holder is `working`. */
  stopTimeout: number
}

export interface Limits {
  maxWaiters: number
  /** With 0, a user may have any number of turns. */
  maxPerUser: number
  /** Whether to refuse a turn that exists already. */
  onlyNew: boolean
  /** What the options say of the title's units. They are stored first if the title has none, or if they `replace`. */
  units?: [list: UnitList, replace: boolean] | undefined
  /**
   * Which titles take a new turn. If this is unset, every title does, except for one that was retired and that `units`
   * does not vouch for.
   */
  title?: 'any' | 'configured' | 'none' | undefined
}

/** Another title has the unit. */
export interface UnitConflict {
  refused: 'unit'
  unit: string
  titleId: string
}

export type Refusal
  = | { refused: 'full' | 'too-many' | 'exists' | 'unknown-title' }
    | { refused: 'cooldown', retryAfterMs: number }
    | UnitConflict

/** How far a seated turn has got with its task. `readyRank` counts the tasks of all titles that come first. */
export type TaskProgress = { stage: 'ready', readyRank: number } | { stage: 'preparing', startedAt: number }

/** How far a cleanup has got. memory/stages.ts explains the stages. */
export type CleanupProgress
  = | { stage: 'stopping' }
    | { stage: 'dirty', readyRank: number }
    | { stage: 'settling' | 'cleaning', startedAt: number }

interface InLine extends Omit<TurnSettings, 'data' | 'stretch' | 'priority' | 'stopTimeout'> {
  /** This is unset for a priority of 0. */
  priority?: number | undefined
  /** Tells this turn from the user's earlier and later ones. It is the request's time in microseconds, made unique. */
  serial: string
  position: number
}

export type WaitingView = InLine & { stage: 'waiting' }

/** A turn that has not been granted yet. */
export type LineView = WaitingView | (InLine & TaskProgress)

export interface HoldView {
  stage: 'granted'
  serial: string
  fence: string
  expiresAt: number
  unit?: string | undefined
  stopTimeout?: number | undefined
  /** This is set if the holder must keep checking. It says how often, and when the holder is dropped otherwise. */
  idle?: { timeout: number, at: number } | undefined
}

export interface NoTurnView {
  stage: 'none'
  reason: NoTurnStatus['reason']
  /** When the turn ended. This is unset if no turn is remembered. */
  endedAt?: number | undefined
}

export type TurnView = LineView | HoldView | NoTurnView

/** The hold that an extension is meant for. */
export interface ExpectedHold {
  fence?: number | undefined
  expiresAt?: number | undefined
}

/** `'already-extended'` if the hold ends later than expected, and nothing if the user has no such hold. */
export type ExtendResult = { now: number, hold: HoldView } | 'already-extended' | undefined

/** A turn or a cleanup that takes up room in its title. */
export type Seat
  = { stage: 'granted', who: string, expiresAt: number } | ((TaskProgress | CleanupProgress) & { hold: number })

/** Turns that wait for a seat and will then need a task, and how many of them each round of holds lets in. */
export type WorkAhead = [turns: number, seats: number]

/** How fast tasks get done, across all titles. */
export interface Pace {
  /** A moving average of the `prepare` tasks that succeeded, or 0 until one has. */
  taskMs: number
  /** The same average for cleanups, if the queue has them. */
  cleanupMs?: number | undefined
  concurrency: number
  /** The tasks that wait for a slot. */
  ready: number
  /** The seats that are taken. */
  seated: number
  /**
   * The work that is ahead in the titles' lines, in no set order. Lines of about the same depth are summed up as one.
   */
  backlogs?: WorkAhead[] | undefined
  /** When the running tasks started, in order. */
  started?: number[] | undefined
  /** Since when tasks have been ready with none running. */
  unservedSince?: number | undefined
}

/** How many of a title's first seats `TitleState` shows. */
export const SEATS_SHOWN = 16

/** What the waits in one title's line depend on. */
export interface TitleState {
  now: number
  /** Changes whenever a turn of the queue moves, so positions seen at one version agree with each other. */
  version: string
  /** How often a turn of the queue has come to stand before a later one of its priority. */
  reorderings: number
  /** This is set where `configure` or the units decide the capacity. Otherwise each turn has its own. */
  capacity?: number | undefined
  /** This is set while the title or the whole queue is paused. */
  paused?: true | undefined
  /** The seats that are taken. */
  seated: number
  /** Ready and preparing turns, which are the first in line. */
  admitted: number
  /**
   * The first `SEATS_SHOWN` seats and the last one. Cleanups come first, then holders by the end of their hold, and
   * then the admitted turns.
   */
  seats?: Seat[] | undefined
  /** The seats beyond the first that the snapshot's waiting turns will get, in order. estimates.ts chooses them. */
  laterSeats?: [index: number, seat: Seat][] | undefined
  /** This is unset for a queue that has had nothing to do with tasks. */
  pace?: Pace | undefined
}

/** Some turns of one title at one moment, in the order in which they were asked for. */
export interface LineSnapshot {
  title: TitleState
  turns: TurnView[]
}

/** What an operation did to the queue, for every instance to act on. On Redis it is a message between them. */
export interface News {
  /** Puts news in order. On Redis it is the time in microseconds. */
  at: string
  /** The time until `tick` has something to do. It is unset if that will never be so. */
  dueIn?: number | undefined
  /** Whether `start` would give a `prepare`. */
  startable: boolean
  /** Whether `start` would give a cleanup. */
  cleanable?: boolean | undefined
  /** How many turns wait in all the queue's lines. */
  waiting: number
  /** Whether an operator would see a difference. */
  changed?: boolean | undefined
  /** Whether a hold began. */
  granted?: boolean | undefined
  /** `tick` sets this. Other instances then hear of a task that could start, even if nothing has changed. */
  reminds?: boolean | undefined
  /** The titles whose watchers must look again. A newcomer at the end of a line moves nobody. */
  moved?: string[] | undefined
  /** Whether the watchers of every title must look again. */
  movedAll?: boolean | undefined
  /** When the queue was last repaired after the loss of a key. */
  damagedAt?: number | undefined
  /** The turns that changed their stage, their end of hold, or ended. */
  movedTurns?: TurnName[] | undefined
  /** The running tasks whose turn ended. */
  stopped?: { fence: string, reason: TurnEndReason }[] | undefined
}

/** A turn has been queued, granted or ended. */
export interface Change extends TurnName, Pick<TurnChange, 'type' | 'unit' | 'expiresAt' | 'reason'> {
  data: string
  fence?: string
  at: number
  /** For the end of a hold, this is when the hold began. For any other change, it is when the turn was requested. */
  since: number
}

/** A change in the history. Its `id` is a fence, and its `number` counts the queue's events. */
export interface StoredEvent extends Change {
  id: string
  number: number
}

/** A change of a pause or a setting. The history keeps the last 1,000 beside its events, and gives consumers none. */
export interface Note {
  /** A fence, which orders the note among the events. */
  id: string
  at: number
  type: 'paused' | 'resumed' | 'configured' | 'reset'
  /** This is unset for the whole queue. */
  titleId?: string | undefined
  unit?: string | undefined
  reason?: string | undefined
  /** The operator, if one is known. */
  by?: string | undefined
  capacity?: number | undefined
  /** How many units the title was given. */
  units?: number | undefined
}

/** Who changes a pause or a setting, and on what condition. */
export interface Steering {
  /** The change is refused as `'changed'` unless this is the revision of the title, or else of the whole queue. */
  ifRevision?: string | undefined
  by?: string | undefined
}

export interface HistoryQuery {
  /** The store filters by only one of the title and the user, and prefers the user. */
  titleId: string | undefined
  userId: string | undefined
  before: string | undefined
  limit: number
}

export interface Progress {
  /** The last event that the consumer has handled. */
  handled?: Pick<StoredEvent, 'id' | 'number'> | undefined
  /** Why the handler failed for the next event. */
  lastError?: string | undefined
}

export interface Delivery {
  events?: StoredEvent[] | undefined
  /** How many events before these were forgotten before the consumer got to them. */
  missed: number
}

/** Events that a consumer has yet to handle are kept up to this many times `maxHistory`, as in lua/events.lua. */
export const UNHANDLED_FACTOR = 10

export interface ConsumerList {
  /** The consumers, in no set order. */
  consumers?: ConsumerState[] | undefined
  /** The `maxHistory` that is stored with the queue. */
  maxHistory: number
}

/** The listener that a backend keeps informed. */
export interface Observer {
  /**
   * The backend calls this after each change that any instance made, and after each operation of this instance except
   * `check`, `look` and `touch`.
   */
  onNews (news: News): void
  /** The backend calls this when news may have been missed. */
  onGap (): void
  /** Gets each change that this instance made. The backend reads it anew for each operation. */
  readonly onChange?: ((change: Change) => void) | undefined
  /** Whether the changes go to the app's own listener, so that closing has to wait for those still on their way. */
  readonly reportsToApp?: boolean
  /** The idle timeout of the turns that ask for no other, or 0 for never. */
  readonly idleTimeout?: number
  /**
   * This instance's rules. They replace the stored ones at the first operation, and later fill in only what the store
   * has lost.
   */
  readonly rules?: Rules | undefined
}

export interface ReleaseOptions {
  /** The reason that the user is told, in place of the release's own result. */
  reason?: 'kicked' | 'expired' | 'idle' | undefined
  /** Ends only this grant. */
  fence?: number | undefined
  /** Ends only this turn. */
  serial?: string | undefined
  /** Ends only the turn that was requested at this time, and only while it is in line. */
  requestedAt?: number | undefined
  /** The holder's work is over. With a fence or a serial, this also frees a seat that has been waiting for that. */
  stopped?: boolean | undefined
}

export interface TaskSettings {
  /** The fence of the slot that the caller holds. It names the task from then on. */
  fence: number
  ttl: number
  attempts: number
  /** The queue or unit is paused after this many failures in a row. With 0 it never is. */
  pauseAfter: number
  concurrency: number
  /** Which kinds of task the caller can run. */
  prepares: boolean
  cleans: boolean
}

export interface Task extends TurnName {
  unit?: string | undefined
  data: string
  attempt: number
  /** This is set for a cleanup. It says whose turn the cleanup follows, and why that turn ended. */
  cleansAfter?: { who: string, reason: TurnEndReason } | undefined
}

/** `lost` is the fault of the instance, and earns one more attempt. `unstarted` does not count as one. */
export type TaskOutcome = 'done' | 'failed' | 'lost' | 'unstarted'

export interface OutcomeDetails {
  /** What operators are told of a failure. */
  why?: string | undefined
  /**
   * This is set if the task was aborted and may not have stopped. The outcome is then sent again once it has stopped.
   * If a unit or a cleanup depends on that, the first outcome only ends a failed turn that has no attempt left.
   */
  stillRunning?: boolean | undefined
}

/** memory/stages.ts explains them. */
export type Stage
  = 'waiting' | 'ready' | 'preparing' | 'granted' | 'stopping' | 'settling' | 'dirty' | 'cleaning' | 'stuck'

export interface ListedUnit {
  unit: string
  /** The stage of the seat that has the unit, or `elsewhere` if that seat is another title's. */
  stage?: Stage | 'elsewhere' | undefined
  /** The reason for the pause, which may be `''`. */
  paused?: string | undefined
  pausedBy?: string | undefined
  removed?: boolean | undefined
}

export interface ListedTitle {
  titleId: string
  /** Changes with the title's settings and pauses, and with those of its units. */
  revision: string
  waiting: number
  holders?: { who: string, unit?: string | undefined, fence: string, expiresAt: number }[] | undefined
  preparing?: string[] | undefined
  cleanups?: number | undefined
  /** The reason for the pause, which may be `''`. */
  paused?: string | undefined
  pausedBy?: string | undefined
  capacity?: number | undefined
  /** What `configure` has stored. */
  configured?: { capacity?: number | undefined, units?: true | undefined } | undefined
  standing?: TitleStanding | undefined
  /** The title's units, in no set order. */
  units?: ListedUnit[] | undefined
}

/** What a pause applies to: a unit, or else a title, or else the whole queue. */
export interface PauseTarget {
  titleId?: string | undefined
  unit?: string | undefined
}

export type PauseRefusal = 'unknown-unit' | 'changed'

export interface QueuePause {
  /** Changes with the pause of the whole queue. */
  revision: string
  paused: boolean
  pauseReason?: string | undefined
  pausedBy?: string | undefined
}

export interface Listing extends QueuePause {
  now: number
  /** The titles, in no set order. */
  titles?: ListedTitle[] | undefined
  /** The latest revisions. A title that has lost its last setting has one, although it may not be listed. */
  lastRevisions?: Pick<ListedTitle, 'titleId' | 'revision'>[] | undefined
}

/** A page of the titles that someone waits for, each with the units that the options last gave it. */
export interface WaitingTitles {
  lists?: [titleId: string, list: UnitList][] | undefined
  /** The title after which the next page begins, if there may be one. */
  last?: string | undefined
}

/** A turn to keep from going idle. */
export type Touch = [serial: string, idleTimeout: number]

export const TURNS_SHOWN = 100

export interface UserTurn extends TurnName {
  unit?: string | undefined
  /** A holder has a `fence`, and any other turn has a `position` and the time of its request. */
  fence?: string | undefined
  position?: number | undefined
  requestedAt?: number | undefined
}

export interface UserTurns {
  turns?: UserTurn[] | undefined
  total: number
}

export interface Place {
  who: string
  priority?: number | undefined
  requestedAt: number
}

/**
 * One queue's state machine. Each operation is atomic, and first does a bounded share of what has come due. Nothing
 * happens between operations: someone must call `tick` when the news says so.
 */
export interface QueueBackend {
  /** Whether the backend holds back a crowd of calls by itself, and refuses those that it cannot answer in time. */
  readonly hasFlowControl: boolean
  /** Adds the turn. One that exists keeps its settings, but gets the longer time-outs and the higher priority. */
  request (turn: TurnName, settings: TurnSettings, limits: Limits): Promise<LineSnapshot | Refusal>
  /**
   * Shows a turn, which restarts its idle time. A holder's idle time restarts only if the user asks. An overloaded
   * store refuses only a flood of checks, and must then not let the turn go idle.
   */
  check (turn: TurnName, byUser: boolean): Promise<LineSnapshot>
  /** Shows one or more turns to callers who wait already. Unlike `check`, an overloaded store does not refuse it. */
  look (titleId: string, whos: string[]): Promise<LineSnapshot>
  /** Restarts the idle time of turns that are in line, without reading them. */
  touch (titleId: string, turns: Touch[]): Promise<unknown>
  /** A holder's own `check`, which goes ahead of other calls. In memory it answers at once, as `prolong` does. */
  keepHold (turn: TurnName): LineSnapshot | Promise<LineSnapshot>
  release (turn: TurnName, options: ReleaseOptions): Promise<TurnReleaseResult>
  /**
   * Extends the hold by `by`, or else by the turn's own hold. It changes nothing unless the user's hold is the expected
   * one.
   */
  extend (turn: TurnName, by: number | undefined, expected?: ExpectedHold): Promise<ExtendResult>
  /** Takes the cleanup, or else the turn, that has been ready longest, unless the queue is paused. */
  start (settings: TaskSettings): Promise<Task | undefined>
  /**
   * Makes the task last at least `ttl` from now. Gives false once it is no longer the turn's, even while a cleanup
   * still waits for it.
   */
  prolong (task: TurnName, fence: number, ttl: number): Prolonged
  /** Records how a task ended. It does nothing once the task has lapsed. */
  finish (task: TurnName, fence: number, outcome: TaskOutcome, details?: OutcomeDetails): Promise<unknown>
  /**
   * Pauses the target, or resumes it if `reason` is `false`. Resuming also forgets past failures. A `reason` of `''`
   * keeps the reason of a pause that stands.
   */
  setPaused (target: PauseTarget, reason: string | false, steering?: Steering): Promise<PauseRefusal | undefined>
  /** Stores the units that the options give, as `Limits.units` does. This also takes them from other titles. */
  setUnits (lists: [titleId: string, list: UnitList][], replace: boolean): Promise<unknown>
  /**
   * Sets the capacity and the units that are given. With neither, the title goes by the options again. Unless the
   * options have `named` the title, this also creates it, or brings it back if it was retired.
   */
  configure (
    titleId: string, capacity?: number, units?: UnitList, named?: boolean, steering?: Steering
  ): Promise<UnitConflict | 'changed' | undefined>
  updateTitles (updates: TitleUpdate[]): Promise<unknown>
  /** Notes which of the stored options an instance has. */
  declare (declaration: Declaration): Promise<Declared>
  /** Does what is due. If a task could start, it tells every instance, in case a worker has missed that news. */
  tick (): Promise<unknown>
  /** Shows the titles that have turns or settings. Many are read a page at a time, and so not at one moment. */
  list (): Promise<Listing>
  /** Shows one title, even if it has no turns. Unless it is to be `whole`, it may lack all but its first seats. */
  summary (titleId: string, whole?: boolean): Promise<{ now: number, title: ListedTitle }>
  queuePause (): Promise<QueuePause>
  waitingTitles (after: string | undefined): Promise<WaitingTitles>
  line (titleId: string, offset: number, limit: number): Promise<Place[] | undefined>
  /** Up to `TURNS_SHOWN` of the user's turns, in the store's order. Unlike a look, it keeps none from going idle. */
  turnsOf (userId: string, offset: number): Promise<UserTurns>
  /** As `turnsOf`, for one turn. Without that turn, it gives why the last one ended if that is remembered. */
  turnOf (turn: TurnName): Promise<UserTurn | TurnEndReason | undefined>
  /** Gives events, newest first. This and the next three operations give `'off'` if the queue keeps no history. */
  history (query: HistoryQuery): Promise<{ events?: StoredEvent[] | undefined } | 'off'>
  /** Gives notes, newest first. Those of a title include those of the whole queue. */
  notes (query: HistoryQuery): Promise<{ notes?: Note[] | undefined } | 'off'>
  /** Notes how far the consumer has got, and gives the events that follow. */
  consume (name: string, progress: Progress, limit: number): Promise<Delivery | 'off'>
  consumers (): Promise<ConsumerList | 'off'>
}
