import type { LeaseBackend, Ticket } from '../lease/backend.js'
import type { TicketTerms } from './ticket.js'

/** The ticket holds the lock under this fence, for its whole `ttl`. */
type Fence = string
/** The ticket is in line. It may sleep for this many milliseconds before the line can move without a release. */
type SleepMs = number
/** The ticket neither holds the lock nor is in line. */
type NotInLine = false

/** Where a ticket stands, in the form that a script replies with. */
export type LockReply = Fence | SleepMs | NotInLine

/**
 * The message that hands a lock to a waiter. It has the fence, and for how long the waiter had been silent when
 * its `ttl` began. An empty message tells the waiter to poll.
 */
export type HandOff = [fence: string, silentFor: number]

export type Holder = [ticket: Ticket, fence: string, expiresAt: number]

/**
 * The atomic operations of a lock. Holders and waiters both lapse one `ttl` after they were last heard from. If
 * `acquire` or `poll` fails, the store releases the ticket.
 */
export interface LockBackend extends LeaseBackend {
  /**
   * Joins the line, and takes the lock if the ticket's turn has come. Otherwise the ticket stays in line only if the
   * waiters, counting it, are within `maxWaiters`.
   */
  acquire (key: string, ticket: Ticket, terms: TicketTerms, maxWaiters: number): Promise<LockReply>
  /** Keeps a waiter's place and moves the line. If the ticket holds the lock by now, its `ttl` starts afresh. */
  poll (key: string, ticket: Ticket): Promise<LockReply>
  /** Looks up the ticket's lease so that it can be restored. Gives `false` if the ticket does not hold the lock. */
  find (key: string, ticket: Ticket): Promise<[fence: string, remainingMs: number] | false>
  /** Says whether the ticket holds the lock. Unlike `find`, it waits for no replica, so no lease may rest on it. */
  holds (key: string, ticket: Ticket): Promise<boolean>
  /** Counts the live waiters, and lists the holders in any order. */
  inspect (key: string): Promise<[waiting: number, ...holders: Holder[]]>
}
