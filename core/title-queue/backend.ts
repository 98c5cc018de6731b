import type { Prolonged } from '../runtime/renewal.js'
import type { NoTurnStatus, TurnChange, TurnEndReason, TurnReleaseResult } from './types.js'

// Fences, tickets and versions are decimal strings here, and empty lists are left out, since that is what Lua can encode.
// Times are milliseconds by the store's clock.

/** A turn's IDs in their stored form. */
export interface TurnName {
  titleId: string
  userId: string
}

/** What a turn carries from the instance where it was requested. */
export interface Terms {
  /** JSON, or `''` for none. */
  data: string
  hold: number
  /** How much `extend` may add to `hold`. */
  stretch: number
  capacity: number
  /** 0 for never. */
  idleTimeout: number
  needsTask: boolean
}

export interface Limits {
  maxWaiters: number
  /** 0 for no limit. */
  maxPerUser: number
  /** Refuses a turn that exists already. */
  onlyNew: boolean
}

export type Refusal = 'full' | 'too-many' | 'exists'

export interface LineView extends Omit<Terms, 'data' | 'stretch'> {
  stage: 'waiting' | 'ready' | 'preparing'
  /** Tells this turn from the user's earlier and later ones. It is the time of the request in microseconds, made unique. */
  ticket: string
  position: number
  /** Ready: how many tasks come before its own. Preparing: when its task started. */
  mark: number
}

export interface HoldView {
  stage: 'granted'
  ticket: string
  fence: string
  expiresAt: number
}

export interface NoTurnView {
  stage: 'none'
  reason: NoTurnStatus['reason']
  /** Unset if no turn is remembered. */
  endedAt?: number | undefined
}

export type TurnView = LineView | HoldView | NoTurnView

/** The hold that an extension is meant for. */
export interface ExpectedHold {
  fence?: number | undefined
  expiresAt?: number | undefined
}

/** `'already-extended'` if the hold ends later than expected, and nothing if the user has no such hold. */
export type ExtendResult = Hold | 'already-extended' | undefined

/** A turn that takes up room in its title. A holder's `mark` is the end of the hold. */
export type Seat = { stage: 'granted', userId: string, mark: number } | { stage: 'ready' | 'preparing', mark: number, hold: number }

/** Turns that wait for a seat and will then need a task, and how many of them each round of holds lets in. */
export type Backlog = [turns: number, seats: number]

/** How fast tasks get done, across all titles. */
export interface Pace {
  /** A moving average of the tasks that succeeded. */
  taskMs: number
  concurrency: number
  ready: number
  /** Holders, ready and preparing turns. */
  seated: number
  /** Lines of about the same depth are summed up as one. In no set order. */
  backlogs?: Backlog[] | undefined
  /** When the running tasks started, in order. */
  started?: number[] | undefined
}

/** How many of a title's first seats a scene shows. */
export const SEATS_SHOWN = 16

/** What the waits in one title's line depend on. */
export interface Scene {
  now: number
  /** Changes whenever a turn of the queue moves, so positions seen at one version agree with each other. */
  version: string
  /** Holders, ready and preparing turns. */
  seated: number
  /** Ready and preparing turns, which are the first in line. */
  admitted: number
  /** Holders by the end of their hold, then the admitted in order: the first `SEATS_SHOWN` and the last. */
  seats?: Seat[] | undefined
  /** Unset until a task has succeeded. */
  pace?: Pace | undefined
}

/** Some turns of one title at one moment, in the order in which they were asked for. */
export interface Sight {
  scene: Scene
  turns: TurnView[]
}

/** What an operation did to the queue, for every instance to act on. */
export interface News {
  /** Puts news in order. On Redis it is the time in microseconds. */
  at: string
  /** Until `tick` has something to do; unset if it never will. */
  dueIn?: number | undefined
  /** Whether `start` would give a task. */
  startable: boolean
  /** The turns in all its lines. */
  waiting: number
  changed?: boolean | undefined
  granted?: boolean | undefined
  /** The titles in which an earlier turn has something new to see. */
  moved?: string[] | undefined
  /** The running tasks whose turn ended. */
  stopped?: { fence: string, reason: TurnEndReason }[] | undefined
}

export interface Change extends TurnName, Pick<TurnChange, 'type' | 'expiresAt' | 'reason'> {
  data: string
  fence?: string
  at: number
  /** When the hold began, for the end of one, and otherwise when the turn was requested. */
  since: number
}

/** Whom a backend keeps informed. */
export interface Observer {
  /** Follows each operation of this instance but `look` and `touch`, and each change made by another. */
  onNews (news: News): void
  /** News may have been missed. */
  onGap (): void
  /** Gets each change that this instance made. Read for each operation. */
  readonly onChange?: ((change: Change) => void) | undefined
  /** Whether the changes go to the app's own listener, so that closing has to wait for those still on their way. */
  readonly reportsToApp?: boolean
}

export interface ReleaseTerms {
  /** What the user is told, if not the result. */
  reason?: 'kicked' | 'expired' | undefined
  /** Ends only this grant. */
  fence?: number | undefined
  /** Ends only this turn. */
  ticket?: string | undefined
}

export interface TaskTerms {
  /** Of the slot that the caller holds. It names the task from then on. */
  fence: number
  ttl: number
  attempts: number
  /** 0 for never. */
  pauseAfter: number
  concurrency: number
}

export interface Task extends TurnName {
  data: string
  attempt: number
}

/** `lost` is the fault of the instance, and earns one more attempt. `unstarted` does not count as one. */
export type TaskOutcome = 'done' | 'failed' | 'lost' | 'unstarted'

export interface Hold {
  now: number
  fence: string
  expiresAt: number
}

export interface Listing {
  now: number
  paused: boolean
  /** In no set order. */
  titles?: {
    titleId: string
    waiting: number
    holders?: { userId: string, fence: string, expiresAt: number }[] | undefined
    preparing?: string[] | undefined
  }[] | undefined
}

export interface Place {
  userId: string
  requestedAt: number
}

/**
 * One queue's state machine. Each operation is atomic, and first does a bounded share of what has come due. Nothing
 * happens between operations: someone must call `tick` when the news says so.
 */
export interface QueueBackend {
  /** Adds the turn. One that exists keeps its place and terms, and gets the longer of the two idle timeouts. */
  request (turn: TurnName, terms: Terms, limits: Limits): Promise<Sight | Refusal>
  /** Shows the turns of at least one user, and counts as their check. */
  look (titleId: string, userIds: string[]): Promise<Sight>
  /** Counts as the check of at least one turn. */
  touch (titleId: string, turns: [ticket: string, idleTimeout: number][]): Promise<unknown>
  release (turn: TurnName, terms: ReleaseTerms): Promise<TurnReleaseResult>
  /** Adds `by`, or else the turn's hold. Changes nothing unless the user's hold is the expected one. */
  extend (turn: TurnName, by: number | undefined, expected?: ExpectedHold): Promise<ExtendResult>
  /** Takes the turn that has been ready longest, unless the queue is paused. */
  start (terms: TaskTerms): Promise<Task | undefined>
  /** False once the task is no longer the turn's. */
  prolong (turn: TurnName, fence: number, ttl: number): Prolonged
  /** Does nothing once the task is no longer the turn's. */
  finish (turn: TurnName, fence: number, outcome: TaskOutcome): Promise<unknown>
  /** Resuming also forgets the failures so far. */
  setPaused (paused: boolean): Promise<unknown>
  /** Also tells every instance if a task could start, in case one that could run it has not heard. */
  tick (): Promise<unknown>
  list (): Promise<Listing>
  line (titleId: string, offset: number, limit: number): Promise<Place[] | undefined>
}
