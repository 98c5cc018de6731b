import type { InLine, LineRequest, LinesInMemory, Place } from '../locks/backend.js'
import { termsOf } from '../locks/locks.js'
import type { Limit, Need } from './backend.js'

/** How many waiters on standby are looked at for a smaller need. */
const MOST_LOOKED_AT = 100

/**
 * The two lines of each key in memory, which `QuotaBackend` describes. lua/waiting.lua has the same rules for Redis.
 */
export class QuotaLines {
  readonly #line: LinesInMemory
  readonly #standby: LinesInMemory

  constructor (line: LinesInMemory, standby: LinesInMemory) {
    this.#line = line
    this.#standby = standby
  }

  /**
   * Says whether no waiter holds up a use. `ticket` is that of the use, if it has one. The waiters in front whose limit
   * the use has raised are taken out of the line. They are woken, and then go on standby.
   */
  mayPass (key: string, limits: readonly Limit[], priority: number, ticket: string | undefined): boolean {
    for (;;) {
      const first = this.#line.firstIn(key)
      if (first === undefined || first.ticket === ticket || first.priority < priority) return true
      const [, capacities] = needOf(first.ticket)
      if (!limits.some(({ budget, capacity }) => (capacities[budget] ?? Infinity) < capacity)) return false
      this.#line.leave(key, first.ticket)
      this.#line.wake(first.ticket)
    }
  }

  /** Keeps the place of a caller who goes on waiting, or gives it one in the line where it belongs now. */
  stay (key: string, request: LineRequest, priority: number, onStandby: boolean): Place {
    const [home, other] = onStandby ? [this.#standby, this.#line] : [this.#line, this.#standby]
    if (request.joined) other.leave(key, request.ticket)
    if (!home.stay(key, request, priority)) return { state: 'absent' }
    if (onStandby && request.woken) this.#passRoomOn(key, request.ticket)
    const isReady = onStandby || home.firstIn(key)?.ticket === request.ticket
    return isReady ? { state: 'ready' } : { state: 'waits', blockedMs: Infinity }
  }

  /** Takes out a caller who is done. */
  leave (key: string, ticket: string): void {
    const emptiedLine = this.#line.leave(key, ticket) && this.#line.firstIn(key) === undefined
    if (emptiedLine || this.#standby.leave(key, ticket)) this.offerRoom(key)
  }

  /** Has the first in line ask again, since there may be room sooner than it was told. */
  wakeFirst (key: string): void {
    this.#offerTo(key, undefined)
  }

  /** Wakes the waiter who has the best right to room that has been given back. */
  offerRoom (key: string): void {
    this.#offerTo(key, this.#standby.firstIn(key))
  }

  /** A waiter on standby was offered room, and has found too little. That may be enough for a smaller need. */
  #passRoomOn (key: string, ticket: string): void {
    const [size] = needOf(ticket)
    const inOrder = this.#standby.someIn(key, MOST_LOOKED_AT).sort((a, b) => b.priority - a.priority)
    this.#offerTo(key, inOrder.find((other) => needOf(other.ticket)[0] < size))
  }

  /** Wakes the first in line, or else `spare` if that waiter on standby has a higher priority. */
  #offerTo (key: string, spare: InLine | undefined): void {
    const first = this.#line.firstIn(key)
    const waiter = spare !== undefined && spare.priority > (first?.priority ?? -Infinity) ? spare : first
    if (waiter !== undefined) this.#line.wake(waiter.ticket)
  }
}

function needOf (ticket: string): Need {
  return JSON.parse(String(termsOf(ticket).owner))
}
