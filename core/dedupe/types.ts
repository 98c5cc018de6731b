import type { Queryable } from '../common/database.js'
import type { Duration } from '../common/durations.js'
import type { Key } from '../common/keys.js'
import type { Page, PageOptions } from '../store/pages.js'

/** What the work for an ID is told. */
export interface DedupeWork {
  /** The ID, as a string. */
  readonly id: string
  /** Aborts with `TIMEOUT` at `timeout`, `LOCK_LOST` if the claim is lost, and `CLOSING` at `closeTimeout`. */
  readonly signal: AbortSignal
  /**
   * Call it just before the effect. Once it has resolved, the work for this ID does not run again within `keep`,
   * however this run ends. Rejects with `LOCK_LOST` if the claim is gone, so only one run gets past it. Safe to repeat.
   */
  readonly commit: () => Promise<void>
  /**
   * A UUID to send as an outside service's idempotency key. It depends only on the namespace, the route with its
   * constraints, the scope and the ID, and reveals none of them.
   */
  readonly key: string
  /**
   * Runs `fn` and records its value in the PostgreSQL transaction `tx`, so that both commit or neither does. If this
   * step of this ID has committed before, it gives the recorded value and does not call `fn`.
   */
  readonly step: <T>(tx: Queryable, name: string, fn: () => T | PromiseLike<T>) => Promise<T>
}

/** What guards and `run` have in common. */
export interface DedupeWorkOptions {
  /**
   * How long an outcome answers later duplicates. Every ending is kept, so the work runs at most once, unless `rerun`
   * or `commit` says otherwise. Default: 0, which frees the ID at once.
   */
  keep?: Duration | undefined
  /** With `keep`: whether work may run again after a throw, a 4xx, a 5xx, a time-out or a death. Default: false. */
  rerun?: boolean | undefined
  /**
   * The point after which the ID stays taken however the work ends: the claim (`'start'`), or the call of `commit()`
   * (`'manual'`), before which a failure frees the ID. Needs `keep`, and excludes `rerun`.
   * Default: the claim, unless `rerun` is set.
   */
  commit?: 'start' | 'manual' | undefined
  /** The longest that the work may run. Then its signal aborts and its claim ends. Default: 30 minutes. */
  timeout?: Duration | undefined
  /** The longest that a duplicate waits before `TIMEOUT`. Default: `timeout`. */
  wait?: Duration | undefined
  /** How many duplicates of one ID may wait on one instance before `TOO_MANY_WAITERS`. Default: 1,000. */
  maxWaiters?: number | undefined
  /** How long a claim outlives a dead instance. It is renewed while the work runs. Default: 10 seconds. */
  ttl?: Duration | undefined
  /** The largest outcome that duplicates can get; beyond it they get `NOT_REPLAYABLE`. Default: 1 MiB. */
  maxBytes?: number | undefined
  /** If the store is down, overloaded or full, the work runs unprotected, which is logged. Default: false. */
  skipOnError?: boolean | undefined
}

export interface DedupeRunOptions extends DedupeWorkOptions {
  /** Whether a duplicate of work in flight gets `DUPLICATE`, or waits for its outcome. Default: `'reject'`. */
  onDuplicate?: 'reject' | 'share' | undefined
  /** Cancels the wait, but not work that has started. Default: none. */
  signal?: AbortSignal | undefined
}

/** Defaults for every `run`. */
export type DedupeOptions = Omit<DedupeWorkOptions, 'commit'>

/** With an ID, these name one piece of work. */
interface DedupeIdOptions {
  /**
   * The guarded route as it was declared, with any prefix, such as `'POST /orders/:id/pay'`.
   * Default: none, for an ID of `run`.
   */
  route?: string | undefined
  /** What the guard's `scope` gave. Default: `'public'`. */
  scope?: Key | undefined
  /**
   * The request's values for the constraints of its route, such as `{ host: 'a.example' }`.
   * Default: the only values that the route allows, or else none.
   */
  constraints?: Record<string, string> | undefined
}

interface AttemptOption {
  /** The call acts only on the run with this `attempt`, as `list` or `inspect` gave it. Default: any run. */
  attempt?: string | undefined
}

export interface DedupeForgetOptions extends DedupeIdOptions, AttemptOption {
  /** The outcome is dropped only if it is of this kind. Default: any outcome is dropped. */
  only?: 'unknown' | 'failed' | undefined
}

export interface DedupeState {
  /** `unknown` is for work that died or timed out under `keep`, whose duplicates get `OUTCOME_UNKNOWN`. */
  state: 'running' | 'kept' | 'unknown'
  /** When the ID is free again, unless its claim is renewed, in epoch milliseconds. */
  expiresAt: number
  /** The status of the kept response, if the outcome is one. */
  statusCode?: number
  /** A name for the run that has the ID. Each retry that runs has another, and so has a resolution. */
  attempt: string
  /** Why an outcome is unknown: the work reached its `timeout`, or its claim lapsed, as when an instance dies. */
  cause?: 'timeout' | 'lapsed'
  /** Since when an outcome has been unknown or failed, in epoch milliseconds. */
  since?: number
  /** Set for a kept throw or 5xx. The work may have had its effect all the same. */
  failed?: true
  /** Set for an outcome that `resolve` has recorded. */
  resolved?: true
}

/** An ID that is taken. An ID of `run` has no route and no scope. */
export interface DedupeEntry extends DedupeState {
  id: string
  route?: string
  scope?: string
  /** The request's values for the constraints of its route, if that has any. */
  constraints?: Record<string, string>
}

export type DedupeListState = DedupeState['state'] | 'failed'

export interface DedupeListOptions extends PageOptions {
  /** Lists only the IDs in this state, or in one of several. Default: every state. */
  state?: DedupeListState | readonly DedupeListState[] | undefined
  /** Lists only the IDs for which a guard's `scope` gave this. Default: every scope. */
  scope?: Key | undefined
  /** Text that the ID, the scope, the route or a constraint contains, in any letter case. Default: any. */
  search?: string | undefined
  /** What the IDs start with, as plain text. Default: any ID. */
  prefix?: string | undefined
}

interface ResolvedResponse {
  statusCode: number
  headers?: Record<string, string | number | string[]> | undefined
  /** Text, bytes, or else anything that is sent as JSON. */
  body?: unknown
}

/** What duplicates are to get: a response for the ID of a guard, or a value for one of `run`. */
export type DedupeResolution
  = AttemptOption & ((DedupeIdOptions & { route: string, response: ResolvedResponse }) | { value: unknown })

/** Runs the work for an ID once, however many ask for it and wherever they do. */
export interface Dedupe {
  /** Calls `fn` unless work for `id` is running or kept. A duplicate gets its own copy of the value or error. */
  run<T> (id: Key, fn: (work: DedupeWork) => T | PromiseLike<T>, options?: DedupeRunOptions): Promise<T>
  /** Drops a kept outcome, or an unknown one, so that the ID can run again. False if there was none. */
  forget (id: Key, options?: DedupeForgetOptions): Promise<boolean>
  /** A page of the IDs that are taken, in no set order. It is for operators, and searches the store. */
  list (options?: DedupeListOptions): Promise<Page<DedupeEntry>>
  /** How an ID stands, or `null` if it is free. */
  inspect (id: Key, options?: DedupeIdOptions): Promise<DedupeState | null>
  /**
   * Records for good what really happened to an ID whose outcome is unknown. With `attempt`, it takes a failed outcome
   * too. Gives `false` for an ID in any other state.
   */
  resolve (id: Key, resolution: DedupeResolution): Promise<boolean>
}
