import type { LeaseBackend, Ticket } from '../lease/backend.js'
import type { Page, Search } from '../store/pages.js'
import type { TicketTerms } from './ticket.js'

// These are the most tickets in one call. They are low enough that a batch full of such calls does not hold Redis for
// long.
export const MAX_KEPT = 200
export const MAX_WITHDRAWN = 50

/** The terms on which a ticket joins a line. */
export interface LineTerms extends TicketTerms {
  /** The ticket passes the waiters of a lower priority. Default: 0. */
  priority?: number
}

/** Where a ticket stands. */
export type TicketState
  /** The ticket holds the lock under this fence, for its whole `ttl`. */
  = | { state: 'holds', fence: number }
    /** The ticket is in line. The line cannot move without a release for the next `blockedMs`. */
    | { state: 'waits', blockedMs: number }
    /** The ticket neither holds the lock nor is in line. */
    | { state: 'absent' }

export const NOT_IN_LINE: TicketState = { state: 'absent' }

/**
 * The message that hands a lock to a waiter. It has the fence, and for how long the waiter had been silent when
 * its `ttl` began. An empty message tells the waiter to poll.
 */
export type HandOff = [fence: string, silentFor: number]

export interface Holder {
  ticket: Ticket
  fence: number
  /** When the lease lapses, in epoch milliseconds. */
  expiresAt: number
}

/** Who holds a lock, and how many wait for it. */
export interface Inspection {
  /** The number of live waiters. */
  waiting: number
  /** The number of holders. It is more than `holders` has if the caller asked for only some. */
  holding: number
  /** The holders, in any order. */
  holders: Holder[]
}

/** A ticket's lease, as the store has it. */
export interface Holding {
  fence: number
  remainingMs: number
}

/** The answer to a group's signs of life. */
export interface KeptPlaces {
  /** The line should be moved again for this instance's waiters after this time, which may be `Infinity`. */
  blockedMs: number
  /** The tickets that are not in line. */
  absent: Ticket[]
}

/** Where an instance hears that a lease of its own has been revoked. The message is the ticket. */
export const REVOKED = 'lock:revoked'

/** What a `ServiceWaiter` tells the store each time that it asks to be served. */
export interface LineRequest {
  /** The ticket permits nobody, so it never holds the lock. */
  readonly ticket: Ticket
  readonly ttl: number
  /** The most waiters that may be ahead of the ticket when it joins. */
  readonly maxWaiters: number
  /** Whether an earlier call has put the ticket in line. If it has been dropped since, it joins again. */
  readonly joined: boolean
  /** What is left of the caller's wait. At 0 the ticket leaves the line, whatever the answer. */
  readonly timeLeft: number
  /** The caller was `ready`, and asks because it has been woken and not because its own time has come. */
  readonly woken: boolean
}

/** Where a `ServiceWaiter` stands. One that is `ready` has nobody to wait for, and asks again when it may be served. */
export type Place = Exclude<TicketState, { state: 'holds' }> | { state: 'ready' }

/** A waiter in memory, as another feature's backend sees it. */
export interface InLine {
  readonly ticket: Ticket
  readonly priority: number
}

/** What another feature's memory backend needs in order to serve a line in one step. */
export interface LinesInMemory extends LockBackend {
  /** The first in line, if anyone waits. */
  firstIn (key: string): InLine | undefined
  /** Up to `most` of the waiters, of those who have waited longest. */
  someIn (key: string, most: number): InLine[]
  /** Keeps the ticket's place, or else has it join. Gives `false` if the line is full. */
  stay (key: string, request: LineRequest, priority: number): boolean
  /** Takes a ticket out, and gives whether it was in line. */
  leave (key: string, ticket: Ticket): boolean
  /** Has a waiter ask again. */
  wake (ticket: Ticket): void
}

/**
 * The atomic operations of a lock. Holders and waiters both lapse one `ttl` after they were last heard from. If
 * `acquire` fails, the store sees to it that the ticket is not left behind.
 */
export interface LockBackend extends LeaseBackend {
  /**
   * Joins the line, and takes the lock if the ticket may have it now. Otherwise the ticket stays in line only if it
   * and the waiters ahead of it are within `maxWaiters`.
   */
  acquire (key: string, ticket: Ticket, terms: LineTerms, maxWaiters: number): Promise<TicketState>
  /** Keeps a waiter's place and moves the line. If the ticket holds the lock by now, its `ttl` starts afresh. */
  poll (key: string, ticket: Ticket): Promise<TicketState>
  /** Moves the line, and keeps the places of waiters that have this `ttl`. It prolongs no lease. */
  keepPlaces (key: string, tickets: readonly Ticket[], ttl: number): Promise<KeptPlaces>
  /** Takes out tickets that never became a lease, whether they wait or hold, and hands the lock on. */
  withdraw (key: string, tickets: readonly Ticket[]): Promise<unknown>
  /** Looks up the ticket's lease so that it can be restored. Gives nothing if the ticket does not hold the lock. */
  find (key: string, ticket: Ticket): Promise<Holding | undefined>
  /** Says whether the ticket holds the lock. Unlike `find`, it waits for no replica, so no lease may rest on it. */
  holds (key: string, ticket: Ticket): Promise<boolean>
  /** Tells who holds the lock. `most` limits how many of the holders are listed. */
  inspect (key: string, most?: number): Promise<Inspection>
  list<Item> (search: Search<Item>): Promise<Page<Item>>
  /**
   * Replaces the ticket that holds under `fence` with its placeholder, and tells the holder and any copies. A
   * release of the ticket that is not `copied` then takes out the placeholder. Gives `false` if there was none.
   */
  revoke (key: string, fence: number): Promise<boolean>
}
