import type { Queryable } from '../common/database.js'
import type { Duration } from '../common/durations.js'
import type { Key } from '../common/keys.js'

/** The right to a key, for as long as `signal` has not aborted. */
export interface Lease extends AsyncDisposable {
  /** The key that is held. A numeric key is given as its decimal string. */
  readonly key: string
  /**
   * A safe integer that is greater than the fence of every earlier grant of this key. Send it with each write that the
   * lock protects.
   */
  readonly fence: number
  /** Aborts with `LOCK_LOST` as soon as the lease can no longer be trusted, also when Redis is silent. */
  readonly signal: AbortSignal
  /** When the lease lapses unless it is renewed, in epoch milliseconds. */
  readonly expiresAt: number
  /** An unguessable name of the lease. Whoever has it can `restore` the lease. */
  readonly handle: string
  /** Makes the lease last at least `ttl` from now, or rejects with `LOCK_LOST`. Default: the lease's own `ttl`. */
  extend (ttl?: Duration): Promise<void>
  /**
   * Call it first in a PostgreSQL transaction. A later holder's `protect` then waits until `tx` has ended. Rejects with
   * `LOCK_LOST` if a later holder got there first, or if the lease is over. The lease must be exclusive.
   */
  protect (tx: Queryable): Promise<void>
  /** Gives the key back, and resolves with `false` if it was no longer held. It is safe to call again. */
  release (): Promise<boolean>
}

/** Leases by key. A numeric key finds the lease of its decimal string. */
export interface LeaseMap extends ReadonlyMap<string, Lease> {
  get (key: Key): Lease | undefined
  has (key: Key): boolean
}

/** The leases of an array of keys. */
export interface LeaseSet extends AsyncDisposable {
  /** The lease of each key. */
  readonly leases: LeaseMap
  /** Aborts as soon as any of the leases is lost. */
  readonly signal: AbortSignal
  /** Makes each lease last at least `ttl` from now, or rejects with `LOCK_LOST`. Default: the leases' own `ttl`. */
  extend (ttl?: Duration): Promise<void>
  /** Protects `tx` with all the leases at once, as a single lease's `protect` does. */
  protect (tx: Queryable): Promise<void>
  /** Gives every key back, and resolves with `false` if any was no longer held. */
  release (): Promise<boolean>
}

/** What a key or an array of keys yields. */
export type LeaseOf<Keys> = Keys extends readonly Key[] ? LeaseSet : Lease

/** How an exclusive lease is waited for and kept. */
export interface LeaseOptions {
  /** How long the lock outlives a dead holder, counted from the grant. Default: 10 s. */
  ttl?: Duration | undefined
  /** Renew in the background, so that the work may take longer than `ttl`. Default: `true`. */
  renew?: boolean | undefined
  /** After this the signal aborts and the lease is left to lapse. Default: none; 5 minutes for guards. */
  maxHold?: Duration | undefined
  /** How long to wait before `LOCK_BUSY`; may be `Infinity`. Default: 30 s; 0 for guards. */
  wait?: Duration | undefined
  /** Cancels the wait. Default: none. */
  signal?: AbortSignal | undefined
}

/** The ways to take a lease. An array of keys is taken in sorted order, and given back whole on failure. */
export interface LeaseTaker<Options> {
  /** Acquires, calls `fn` and always releases. Rejects with `LOCK_LOST` if the lease was lost before `fn` settled. */
  run<Keys extends Key | readonly Key[], T> (
    key: Keys, fn: (lease: LeaseOf<Keys>) => T, options?: Options
  ): Promise<Awaited<T>>
  /** Waits for the key, or rejects with `LOCK_BUSY`. */
  acquire<Keys extends Key | readonly Key[]> (key: Keys, options?: Options): Promise<LeaseOf<Keys>>
  /** Resolves with `null` if the key is busy. It never waits, and passes no waiter of its own priority. */
  tryAcquire<Keys extends Key | readonly Key[]> (key: Keys, options?: Options): Promise<LeaseOf<Keys> | null>
}
