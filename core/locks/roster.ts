import type { Ticket } from '../lease/backend.js'
import { Heap, type Ranked } from '../runtime/heap.js'
import { bytesOf } from '../store/memory/strings.js'
import type { TicketTerms } from './ticket.js'

export interface Entry extends Omit<TicketTerms, 'owner'> {
  readonly ticket: Ticket
  readonly priority: number
  /** A waiter's fence is 0. */
  readonly fence: number
  expiresAt: number
}

interface HeapNode extends Ranked {
  readonly entry: Entry
}

const ENTRY_BYTES = 428

/**
 * The holders or the waiters of a lock in memory, indexed by ticket, by expiry and by rank. A holder's rank is its
 * permits, and a waiter's follows from its priority and its arrival.
 */
export class Roster {
  /** An estimate of the heap that the roster's entries take. */
  bytes = 0
  readonly #nodes = new Map<Ticket, { byRank: HeapNode, byExpiry: HeapNode, bytes: number }>()
  readonly #byRank = new Heap<HeapNode>()
  readonly #byExpiry = new Heap<HeapNode>()
  /** How many entries have each priority other than 0. This is unset until one has. */
  #counts: Map<number, number> | undefined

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

  /** Gives up to `most` entries, in the order in which they were added. */
  entries (most = Infinity): Entry[] {
    const entries: Entry[] = []
    for (const { byRank } of this.#nodes.values()) {
      if (entries.length >= most) break
      entries.push(byRank.entry)
    }
    return entries
  }

  /** Counts the entries that have `priority` or a higher one. */
  countFrom (priority: number): number {
    let [count, usual] = [0, this.size]
    for (const [other, entries] of this.#counts ?? []) {
      usual -= entries
      if (other >= priority) count += entries
    }
    return priority <= 0 ? count + usual : count
  }

  add (entry: Entry, rank: number): void {
    const nodes = {
      byRank: { entry, rank, index: -1 },
      byExpiry: { entry, rank: entry.expiresAt, index: -1 },
      bytes: ENTRY_BYTES + bytesOf(entry.ticket)
    }
    this.#nodes.set(entry.ticket, nodes)
    this.bytes += nodes.bytes
    this.#count(entry, 1)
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
    this.#count(nodes.byRank.entry, -1)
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

  #count ({ priority }: Entry, change: number): void {
    if (priority === 0) return
    this.#counts ??= new Map()
    const count = (this.#counts.get(priority) ?? 0) + change
    if (count === 0) this.#counts.delete(priority)
    else this.#counts.set(priority, count)
  }
}
