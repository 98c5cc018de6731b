import type { Key } from '../common/keys.js'
import type { Lease, LeaseOptions, LeaseTaker } from '../lease/types.js'
import type { ListOptions, Page } from '../store/pages.js'

/** How a lock is waited for, shared and kept. */
export interface LockOptions extends LeaseOptions {
  /** The most holders that this caller accepts, itself included. Default: 1. */
  permits?: number | undefined
  /** A reader: short for `permits: Infinity`. Default: `false`. */
  shared?: boolean | undefined
  /** The most waiters of this priority or a higher one, across instances. Default: 10,000. */
  maxWaiters?: number | undefined
  /** From -1,000 to 1,000. The caller passes the waiters of a lower priority. Default: 0. */
  priority?: number | undefined
  /** A label that `inspect` shows. Default: none. */
  owner?: string | undefined
}

/** Defaults for every call. */
export type LockPluginOptions = Omit<LockOptions, 'signal'>

/** Times are epoch milliseconds by the store's clock. */
export interface LockHolder {
  fence: number
  expiresAt: number
  owner: string | null
  /** When the lease was granted. */
  since: number
  /** The `id` of the instance that took the lease, as `instances()` shows it. */
  instance: string
  /** Set for a lease of `lead`, which is meant to last. */
  leader?: true
  /** Set for a lease that has been revoked, until its holder has confirmed that or it has lapsed. */
  revoked?: true
}

/** What `inspect` finds. */
export interface LockState {
  /** The holders, in the order of their grants. */
  holders: LockHolder[]
  /** How many callers are in line, across instances. */
  waiting: number
}

/** This instance's campaign for a key, as `lead` started it. */
export interface Leadership {
  /** Aborts the lease's signal, waits for `fn` and hands over. Do not await it inside `fn`. */
  stop (): Promise<void>
}

/** Mutexes, semaphores and read/write locks, served by priority and then arrival, across instances. */
export interface Locks extends LeaseTaker<LockOptions> {
  /**
   * Gives the lease with this handle, in any request or instance, or `null` if it has ended. This copy of the lease is
   * not renewed.
   */
  restore (handle: string): Promise<Lease | null>
  /** Lists the key's holders and counts its waiters, without joining the line. */
  inspect (key: Key): Promise<LockState>
  /** A page of the keys that are held or waited for, in no set order. It is for operators, and searches the store. */
  list (options?: ListOptions): Promise<Page<LockState & { key: string }>>
  /**
   * Ends the lease with this fence, and gives whether there was one. Nobody else gets the lock while that lease's
   * holder may still trust it.
   */
  revoke (key: Key, grant: { fence: number }): Promise<boolean>
  /**
   * Calls `fn` whenever this instance becomes the key's holder. When `fn` ends, the instance stands again after a
   * second, or after `ttl` if that is shorter. The option `signal` acts as `stop()`.
   */
  lead (key: Key, fn: (lease: Lease) => unknown, options?: Omit<LockOptions, 'wait'>): Leadership
}
