import type { Ticket } from '../lease/backend.js'
import { Heap, type Ranked } from '../runtime/heap.js'
import { bytesOf } from '../store/memory/strings.js'
import type { TicketTerms } from './ticket.js'

export interface Entry extends Omit<TicketTerms, 'owner'> {
  readonly ticket: Ticket
  /** A waiter's fence is 0. */
  readonly fence: number
  expiresAt: number
}

interface HeapNode extends Ranked {
  readonly entry: Entry
}

const ENTRY_BYTES = 420

/**
 * The holders or the waiters of a lock in memory, indexed by ticket, by expiry and by rank. A holder's rank is its
 * permits, and a waiter's is its order of arrival.
 */
export class Roster {
  /** An estimate of the heap that the roster's entries take. */
  bytes = 0
  readonly #nodes = new Map<Ticket, { byRank: HeapNode, byExpiry: HeapNode, bytes: number }>()
  readonly #byRank = new Heap<HeapNode>()
  readonly #byExpiry = new Heap<HeapNode>()

  get size (): number {
    return this.#nodes.size
  }

  /** The entry with the lowest rank. */
  get first (): Entry | undefined {
    return this.#byRank.first?.entry
  }

  get nextExpiry (): number {
    return this.#byExpiry.first?.rank ?? Infinity
  }

  get (ticket: Ticket): Entry | undefined {
    return this.#nodes.get(ticket)?.byRank.entry
  }

  entries (): Entry[] {
    return Array.from(this.#nodes.values(), ({ byRank }) => byRank.entry)
  }

  add (entry: Entry, rank: number): void {
    const nodes = {
      byRank: { entry, rank, index: -1 },
      byExpiry: { entry, rank: entry.expiresAt, index: -1 },
      bytes: ENTRY_BYTES + bytesOf(entry.ticket)
    }
    this.#nodes.set(entry.ticket, nodes)
    this.bytes += nodes.bytes
    this.#byRank.add(nodes.byRank)
    this.#byExpiry.add(nodes.byExpiry)
  }

  /** Makes the entry last at least until `until`. Gives `false` if there is none. */
  prolong (ticket: Ticket, until: number): boolean {
    const node = this.#nodes.get(ticket)?.byExpiry
    if (node === undefined) return false
    this.#byExpiry.remove(node)
    node.rank = node.entry.expiresAt = Math.max(node.rank, until)
    this.#byExpiry.add(node)
    return true
  }

  delete (ticket: Ticket): boolean {
    const nodes = this.#nodes.get(ticket)
    if (nodes === undefined) return false
    this.#byRank.remove(nodes.byRank)
    this.#byExpiry.remove(nodes.byExpiry)
    this.bytes -= nodes.bytes
    return this.#nodes.delete(ticket)
  }

  /** Drops the entries that have lapsed. An entry for which `isAlive` is true gets another `ttl` instead. */
  dropLapsed (time: number, isAlive: (ticket: Ticket) => boolean): void {
    for (let node = this.#byExpiry.first; node !== undefined && node.rank <= time; node = this.#byExpiry.first) {
      const { ticket, ttl } = node.entry
      if (isAlive(ticket)) this.prolong(ticket, time + ttl)
      else this.delete(ticket)
    }
  }
}
