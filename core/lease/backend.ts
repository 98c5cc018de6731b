import type { Prolonged } from '../runtime/renewal.js'

/** Names one try for a lock, and then the lease that it became. */
export type Ticket = string

/** What a lease needs, whoever granted it. */
export interface LeaseBackend {
  /** Makes the lease last at least `ttl` from now. Gives `false` if it has ended. It has `timeLeft` to answer. */
  renew (key: string, ticket: Ticket, ttl: number, timeLeft: number): Prolonged
  /**
   * Takes the ticket out, as a holder or a waiter, and hands the lock on. Gives `true` if it held the lock. If the
   * lease may have been `copied` through its handle, every instance is told.
   */
  release (key: string, ticket: Ticket, copied: boolean): Promise<boolean>
}
