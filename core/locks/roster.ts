import { Heap, type Ranked } from '../runtime/heap.js'
import type { Ticket } from '../lease/backend.js'
import type { Terms } from './ticket.js'

export interface Entry extends Terms {
  readonly ticket: Ticket
  /** Empty for a waiter. */
  readonly fence: string
  expiresAt: number
}

interface Slot extends Ranked {
  readonly entry: Entry
}

/** The holders or the waiters of a lock in memory, indexed by ticket, by expiry, and by a rank: permits or arrival. */
export class Roster {
  readonly #slots = new Map<Ticket, { byRank: Slot, byExpiry: Slot }>()
  readonly #byRank = new Heap<Slot>()
  readonly #byExpiry = new Heap<Slot>()

  get size (): number {
    return this.#slots.size
  }

  /** The entry with the lowest rank. */
  get first (): Entry | undefined {
    return this.#byRank.first?.entry
  }

  get nextExpiry (): number {
    return this.#byExpiry.first?.rank ?? Infinity
  }

  get (ticket: Ticket): Entry | undefined {
    return this.#slots.get(ticket)?.byRank.entry
  }

  entries (): Entry[] {
    return Array.from(this.#slots.values(), ({ byRank }) => byRank.entry)
  }

  add (entry: Entry, rank: number): void {
    const slots = { byRank: { entry, rank, index: -1 }, byExpiry: { entry, rank: entry.expiresAt, index: -1 } }
    this.#slots.set(entry.ticket, slots)
    this.#byRank.add(slots.byRank)
    this.#byExpiry.add(slots.byExpiry)
  }

  /** False if `ticket` is not here. */
  prolong (ticket: Ticket, until: number): boolean {
    const slot = this.#slots.get(ticket)?.byExpiry
    if (slot === undefined) return false
    this.#byExpiry.remove(slot)
    slot.rank = slot.entry.expiresAt = Math.max(slot.rank, until)
    this.#byExpiry.add(slot)
    return true
  }

  delete (ticket: Ticket): boolean {
    const slots = this.#slots.get(ticket)
    if (slots === undefined) return false
    this.#byRank.remove(slots.byRank)
    this.#byExpiry.remove(slots.byExpiry)
    return this.#slots.delete(ticket)
  }

  dropLapsed (time: number): void {
    for (let slot = this.#byExpiry.first; slot !== undefined && slot.rank <= time; slot = this.#byExpiry.first) this.delete(slot.entry.ticket)
  }
}
