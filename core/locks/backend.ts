import type { LeaseBackend, Ticket } from '../lease/backend.js'
import type { Terms } from './ticket.js'

/**
 * A string is the fence of a grant, which lasts the ticket's `ttl`. A number is how many milliseconds a waiter may sleep
 * before the line can move with no release. `false` means that the ticket is not in line.
 */
export type Answer = string | number | false

/**
 * The message that hands a lock to a waiter: its fence, and how long after the waiter was last heard from its `ttl` began.
 * An empty message tells it to poll.
 */
export type Grant = [fence: string, afterMs: number]

export type Holding = [ticket: Ticket, fence: string, expiresAt: number]

/** The atomic operations of a lock. Holders and waiters both lapse one `ttl` after they were last heard from. */
export interface LockBackend extends LeaseBackend {
  /** Joins the line and gets in if its turn has come. It stays only if the waiters, counting it, are within `maxWaiters`. */
  acquire (key: string, ticket: Ticket, terms: Terms, maxWaiters: number): Promise<Answer>
  /** Keeps a waiter's place and moves the line. If the ticket holds the lock by now, its `ttl` starts afresh. */
  poll (key: string, ticket: Ticket): Promise<Answer>
  find (key: string, ticket: Ticket): Promise<[fence: string, remainingMs: number] | false>
  /** Whether the ticket holds the lock. Unlike `find` it only reads, and nothing is granted on its word. */
  holds (key: string, ticket: Ticket): Promise<boolean>
  inspect (key: string): Promise<[waiting: number, ...holders: Holding[]]>
}
