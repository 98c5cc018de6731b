import type { Alarm } from '../runtime/clock.js'
import type { Runtime } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'
import type { Ticket } from './backend.js'
import { RELEASED } from './handle.js'

const CHECK_EVERY_MS = 250
/** This bounds the load on the store. If there are more tickets, they are checked a part at a time. */
const TICKETS_PER_CHECK = 250

interface Lookup {
  holds (key: string, ticket: Ticket): Promise<boolean>
}

export interface Copy {
  readonly key: string
  lose (): void
}

/**
 * Watches the leases of this instance that can be released elsewhere: those whose handle was read, and those restored
 * from a handle. Such a release is published, but the message can be lost while the next holder is already at work.
 * The next renewal would find that out too late, so the store is also asked after a reconnect and at short intervals.
 */
export class Copies {
  readonly #byTicket = new Map<Ticket, Set<Copy>>()
  readonly #backend: Lookup
  readonly #nextCheck: Alarm
  /** The tickets that this round of checks has yet to reach. */
  #unchecked: Ticket[] = []
  #checking = false

  constructor (runtime: Runtime, backend: Lookup) {
    this.#backend = backend
    this.#nextCheck = runtime.clock.alarm(() => void this.#checkSome())
    runtime.wakeups.listen(RELEASED, (ticket) => {
      if (ticket === undefined) void this.#check([...this.#byTicket.keys()])
      else this.#lose(String(ticket))
    })
  }

  add (ticket: Ticket, copy: Copy): void {
    this.#byTicket.set(ticket, (this.#byTicket.get(ticket) ?? new Set<Copy>()).add(copy))
    if (!this.#checking) this.#schedule()
  }

  delete (ticket: Ticket, copy: Copy): void {
    // Every release comes here, and a look-up would have to hash its ticket.
    if (this.#byTicket.size === 0) return
    const copies = this.#byTicket.get(ticket)
    if (copies?.delete(copy) === true && copies.size === 0) this.#byTicket.delete(ticket)
  }

  #schedule (): void {
    this.#checking = this.#byTicket.size > 0
    if (this.#checking) this.#nextCheck.set(now() + CHECK_EVERY_MS)
    else this.#unchecked = []
  }

  async #checkSome (): Promise<void> {
    this.#unchecked = this.#unchecked.length > 0 ? this.#unchecked : [...this.#byTicket.keys()]
    const tickets: Ticket[] = []
    while (tickets.length < TICKETS_PER_CHECK) {
      const ticket = this.#unchecked.pop()
      if (ticket === undefined) break
      if (this.#byTicket.has(ticket)) tickets.push(ticket)
    }
    await this.#check(tickets)
    this.#schedule()
  }

  /** A check that fails is ignored, because the lease's own deadline covers a silent store. */
  #check (tickets: Ticket[]): Promise<unknown> {
    return Promise.allSettled(tickets.map(async (ticket) => {
      const [copy] = this.#byTicket.get(ticket) ?? []
      if (copy !== undefined && !await this.#backend.holds(copy.key, ticket)) this.#lose(ticket)
    }))
  }

  #lose (ticket: Ticket): void {
    for (const copy of [...this.#byTicket.get(ticket) ?? []]) copy.lose()
  }
}
