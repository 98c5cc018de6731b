import type { Key } from '../common/keys.js'
import type { Lease, LeaseOptions, LeaseTaker } from '../lease/types.js'

/** How a lock is waited for, shared and kept. */
export interface LockOptions extends LeaseOptions {
  /** The most holders that this caller accepts, itself included. Default: 1. */
  permits?: number | undefined
  /** A reader: short for `permits: Infinity`. Default: `false`. */
  shared?: boolean | undefined
  /** The most waiters of the key, across instances, before `TOO_MANY_WAITERS`. Default: 10,000. */
  maxWaiters?: number | undefined
  /** A label that `inspect` shows. Default: none. */
  owner?: string | undefined
}

/** Defaults for every call. */
export type LockPluginOptions = Omit<LockOptions, 'signal'>

/** What `inspect` finds. */
export interface LockState {
  /** The holders, in the order of their grants. `expiresAt` is in epoch milliseconds. */
  holders: { fence: number, expiresAt: number, owner: string | null }[]
  /** How many callers are in line, across instances. */
  waiting: number
}

/** This instance's campaign for a key, as `lead` started it. */
export interface Leadership {
  /** Aborts the lease's signal, waits for `fn` and hands over. Do not await it inside `fn`. */
  stop (): Promise<void>
}

/** Mutexes, semaphores and read/write locks, served in arrival order across instances. */
export interface Locks extends LeaseTaker<LockOptions> {
  /** The lease with this handle, in any request or instance, or `null` if it has ended. It is not renewed here. */
  restore (handle: string): Promise<Lease | null>
  /** Lists the key's holders and counts its waiters, without joining the line. */
  inspect (key: Key): Promise<LockState>
  /** Calls `fn` whenever this instance becomes the key's holder, and tries again after a pause when `fn` ends. */
  lead (key: Key, fn: (lease: Lease) => unknown, options?: Omit<LockOptions, 'wait'>): Leadership
}
