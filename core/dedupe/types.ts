import type { RouteGenericInterface } from 'fastify'
import type { Duration } from '../common/durations.js'
import type { Guard, GuardRequest } from '../../plugins/guard/index.js'
import type { Key } from '../common/keys.js'

/** What the work for an ID is told. */
export interface DedupeWork {
  readonly id: string
  /** Aborts with `TIMEOUT` at `timeout`, with `LOCK_LOST` if the claim is lost, and with `CLOSING` at `closeTimeout`. */
  readonly signal: AbortSignal
  /**
   * Call it just before the effect. Once it has resolved, the work for this ID does not run again within `keep`, however
   * this run ends. Rejects with `LOCK_LOST` if the claim is gone, so only one run gets past it. Safe to repeat.
   */
  readonly commit: () => Promise<void>
}

/** What guards and `run` have in common. */
export interface DedupeWorkOptions {
  /** How long a finished outcome answers later duplicates. Default: 0, which frees the ID at once. */
  keep?: Duration | undefined
  /** With `keep`: whether work that failed, timed out or died may run again. Default: false, which means at most once. */
  rerun?: boolean | undefined
  /**
   * From when every ending is kept, whatever its status: the claim (`'start'`), or the call of `commit()` (`'manual'`),
   * before which a failure frees the ID. Needs `keep`, and excludes `rerun`. Default: none, so the status decides.
   */
  commit?: 'start' | 'manual' | undefined
  /** The longest that the work may run. Then its signal aborts and waiters get `TIMEOUT`. Default: 30 minutes. */
  timeout?: Duration | undefined
  /** The longest that a duplicate waits before `TIMEOUT`. Default: `timeout`. */
  wait?: Duration | undefined
  /** How many duplicates of one ID may wait on one instance before `TOO_MANY_WAITERS`. Default: 1,000. */
  maxWaiters?: number | undefined
  /** How long a claim outlives a dead instance. It is renewed while the work runs. Default: 10 seconds. */
  ttl?: Duration | undefined
  /** The largest outcome that duplicates can get; beyond it they get `NOT_REPLAYABLE`. Default: 1 MiB. */
  maxBytes?: number | undefined
  /** With the store down, run the work unprotected and log, in place of `STORE_UNAVAILABLE`. Default: false. */
  skipOnError?: boolean | undefined
}

export interface DedupeRunOptions extends DedupeWorkOptions {
  /** Whether a duplicate of work in flight gets `DUPLICATE`, or waits for its outcome. Default: `'reject'`. */
  onDuplicate?: 'reject' | 'share' | undefined
  /** Cancels the wait, but not work that has started. Default: none. */
  signal?: AbortSignal | undefined
}

export interface DedupeGuardOptions<Route extends RouteGenericInterface = RouteGenericInterface> extends DedupeWorkOptions {
  /** The header that holds the ID, or a function that gives it. Default: `'idempotency-key'`. */
  id?: string | ((request: GuardRequest<Route>) => Key | undefined | Promise<Key | undefined>) | undefined
  /** Whether a request with no ID gets `ID_REQUIRED`. Default: false, which lets it pass untouched. */
  required?: boolean | undefined
  /** Whose ID it is, usually the user, or `'public'`. A guard that shares or keeps responses must have one. */
  scope?: 'public' | ((request: GuardRequest<Route>) => Key | Promise<Key>) | undefined
  /** What must be equal in duplicates, or else they get `ID_REUSED`; `false` for nothing. Default: path, query and body. */
  fingerprint?: false | ((request: GuardRequest<Route>) => unknown) | undefined
  /** The status of `DUPLICATE`. Default: 409 where the ID is the `Idempotency-Key` header, and otherwise 429. */
  statusCode?: number | undefined
}

/** Defaults for every guard and every `run`. */
export type DedupeOptions = Omit<DedupeGuardOptions, 'commit'>

export interface DedupeForgetOptions {
  /** The guarded route as it was declared, with any prefix, such as `'POST /orders/:id/pay'`. Default: none, for an ID of `run`. */
  route?: string | undefined
  /** What the guard's `scope` gave. Default: `'public'`. */
  scope?: Key | undefined
}

/** Runs the work for an ID once, however many ask for it and wherever they do. */
export interface Dedupe {
  /**
   * The guard for payments: `share` with `required`, `keep: '24h'`, `wait: '30s'` and `commit: 'start'`, so the handler
   * runs at most once for a key. It needs a `scope`, here or on the plugin.
   */
  idempotent<Route extends RouteGenericInterface = RouteGenericInterface> (options?: DedupeGuardOptions<Route>): Guard
  /** A guard that refuses a duplicate of a request in flight with `DUPLICATE`. With `keep`, later ones get its response. */
  reject<Route extends RouteGenericInterface = RouteGenericInterface> (options?: DedupeGuardOptions<Route>): Guard
  /** A guard that makes a duplicate wait for the first request's response. It needs a `scope`, here or on the plugin. */
  share<Route extends RouteGenericInterface = RouteGenericInterface> (options?: DedupeGuardOptions<Route>): Guard
  /** Calls `fn` unless work for `id` is running or kept. A duplicate gets its own copy of the value or error. */
  run<T> (id: Key, fn: (work: DedupeWork) => T | PromiseLike<T>, options?: DedupeRunOptions): Promise<T>
  /** Drops a kept outcome, or an unknown one, so that the ID can run again. False if there was none. */
  forget (id: Key, options?: DedupeForgetOptions): Promise<boolean>
}
