import type { InLine, LineRequest, LinesInMemory, Place } from '../locks/backend.js'
import { termsOf } from '../locks/locks.js'
import type { Limit, Need } from './backend.js'

/** How many waiters on standby are looked at for a smaller use. */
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
      const [, capacities] = needOf(first)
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
    const first = home.firstIn(key)
    const isFirst = first?.ticket === request.ticket
    if (onStandby && isFirst && request.joined) this.#passRoomOn(key, first)
    return onStandby || isFirst ? { state: 'ready' } : { state: 'waits', blockedMs: Infinity }
  }

  /** Takes out a caller who is done. */
  leave (key: string, ticket: string): void {
    const emptiedLine = this.#line.leave(key, ticket) && this.#line.firstIn(key) === undefined
    if (emptiedLine || this.#standby.leave(key, ticket)) this.offerRoom(key)
  }

  /** Has the first in line ask again, since there may be room sooner than it was told. */
  wakeFirst (key: string): void {
    this.#wake(this.#line.firstIn(key))
  }

  /** Wakes the waiter who has the best right to room that has been given back. */
  offerRoom (key: string): void {
    const [first, spare] = [this.#line.firstIn(key), this.#standby.firstIn(key)]
    this.#wake(spare !== undefined && spare.priority > (first?.priority ?? -Infinity) ? spare : first)
  }

  /** The first on standby has found too little room. That may be enough for the line, or for a smaller use. */
  #passRoomOn (key: string, first: InLine): void {
    this.wakeFirst(key)
    const smallest = this.#standby.someIn(key, MOST_LOOKED_AT)
      .reduce((one, other) => needOf(other)[0] < needOf(one)[0] ? other : one, first)
    if (smallest !== first) this.#wake(smallest)
  }

  #wake (waiter: InLine | undefined): void {
    if (waiter !== undefined) this.#line.wake(waiter.ticket)
  }
}

function needOf ({ ticket }: InLine): Need {
  return JSON.parse(String(termsOf(ticket).owner))
}
