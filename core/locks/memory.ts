import { ignore, nextPass } from '../common/promises.js'
import type { Ticket } from '../lease/backend.js'
import { RELEASED } from '../lease/handle.js'
import type { Alarm } from '../runtime/clock.js'
import { toEpoch } from '../runtime/time.js'
import type { CountedMap } from '../store/memory/heap-limit.js'
import { memoryTime, type Namespace, type Table } from '../store/memory/namespace.js'
import { scanKeys } from '../store/memory/scan.js'
import { ownCopy } from '../store/memory/strings.js'
import type { Page, Search } from '../store/pages.js'
import {
  type Holder, type Holding, type InLine, type Inspection, type KeptPlaces, type LineRequest, type LinesInMemory,
  type LineTerms, NOT_IN_LINE, REVOKED, type TicketState
} from './backend.js'
import { type Entry, Roster } from './roster.js'
import { isPlaceholder, placeholderOf, topicOf } from './ticket.js'

/** After this many hand-offs in one pass of the event loop, the rest wait for the next. */
const HAND_OFFS_PER_PASS = 250

interface Lock {
  readonly key: string
  readonly holders: Roster
  readonly line: Roster
  /** Fires when the next holder or waiter lapses. */
  readonly nextLapse: Alarm
}

const LOCK_BYTES = 1670

/** One step of priority outweighs this many arrivals. */
const ARRIVALS_PER_PRIORITY = 4e12

/** Keeps locks in this process. Unlike Redis it has timers, so it moves a line itself when someone lapses. */
export class MemoryLocks implements LinesInMemory, Table {
  readonly #locks: CountedMap<Lock>
  readonly #namespace: Namespace
  readonly #needsRoom: boolean
  #arrivals = 0
  /** The hand-offs of this pass of the event loop, if it has had any. */
  #pass: { handOffs: number, ended: Promise<void> } | undefined

  /**
   * Without `needsRoom`, a full store still grants these locks. That is meant for the few locks on which promised work
   * depends.
   */
  constructor (namespace: Namespace, { needsRoom }: { needsRoom: boolean }) {
    this.#locks = namespace.map(({ holders, line }) => LOCK_BYTES + holders.bytes + line.bytes)
    this.#namespace = namespace
    this.#needsRoom = needsRoom
  }

  keys (): Iterable<string> {
    return this.#locks.keys()
  }

  async acquire (key: string, ticket: Ticket, terms: LineTerms, maxWaiters: number): Promise<TicketState> {
    if (this.#needsRoom) this.#namespace.heapLimit.needRoom()
    return this.#change(key, (lock, time) => {
      this.#join(lock, time, ticket, terms, maxWaiters)
      return stateOf(lock, ticket)
    })
  }

  async poll (key: string, ticket: Ticket): Promise<TicketState> {
    return this.#change(key, (lock, time) => {
      for (const roster of [lock.holders, lock.line]) roster.prolong(ticket, time + (roster.get(ticket)?.ttl ?? 0))
      this.#admit(lock, time, ticket)
      return stateOf(lock, ticket)
    })
  }

  async keepPlaces (key: string, tickets: readonly Ticket[], ttl: number): Promise<KeptPlaces> {
    return this.#change(key, (lock, time) => {
      this.#admit(lock, time)
      return { blockedMs: Infinity, absent: tickets.filter((ticket) => !lock.line.prolong(ticket, time + ttl)) }
    })
  }

  async withdraw (key: string, tickets: readonly Ticket[]): Promise<void> {
    this.#change(key, ({ holders, line }) => {
      for (const ticket of tickets) if (!line.delete(ticket)) holders.delete(ticket)
    })
  }

  renew (key: string, ticket: Ticket, ttl: number): boolean {
    return this.#change(key, ({ holders }, time) => holders.prolong(ticket, time + ttl))
  }

  async release (key: string, ticket: Ticket, copied: boolean): Promise<boolean> {
    return this.#change(key, ({ holders, line }) => {
      line.delete(ticket)
      const held = holders.delete(ticket)
      if (held && copied) this.#namespace.publish(RELEASED, ticket)
      if (!held && !copied) holders.delete(placeholderOf(ticket))
      return held
    })
  }

  async find (key: string, ticket: Ticket): Promise<Holding | undefined> {
    return this.#change(key, ({ holders }, time) => {
      const holder = holders.get(ticket)
      return holder && { fence: holder.fence, remainingMs: holder.expiresAt - time }
    })
  }

  async holds (key: string, ticket: Ticket): Promise<boolean> {
    return await this.find(key, ticket) !== undefined
  }

  async inspect (key: string, most?: number): Promise<Inspection> {
    const toHolder = ({ ticket, fence, expiresAt }: Entry): Holder => ({ ticket, fence, expiresAt: toEpoch(expiresAt) })
    return this.#change(key, ({ holders, line }) => {
      return { waiting: line.size, holding: holders.size, holders: holders.entries(most).map(toHolder) }
    })
  }

  list<Item> (search: Search<Item>): Promise<Page<Item>> {
    return scanKeys(this.keys(), search)
  }

  async revoke (key: string, fence: number): Promise<boolean> {
    return this.#change(key, ({ holders }) => {
      const holder = holders.entries().find((entry) => entry.fence === fence)
      if (holder === undefined || isPlaceholder(holder.ticket)) return false
      const { ticket, permits } = holder
      holders.delete(ticket)
      holders.add({ ...holder, ticket: placeholderOf(ticket) }, permits)
      this.#namespace.wake(ticket, REVOKED, ticket)
      this.#namespace.publish(RELEASED, ticket)
      return true
    })
  }

  firstIn (key: string): InLine | undefined {
    return this.#locks.get(key) && this.#change(key, ({ line }) => line.first)
  }

  someIn (key: string, most: number): InLine[] {
    return this.#locks.get(key)?.line.entries(most) ?? []
  }

  stay (key: string, { ticket, ttl, maxWaiters }: LineRequest, priority: number): boolean {
    return this.#change(key, (lock, time) => {
      if (lock.line.prolong(ticket, time + ttl)) return true
      this.#join(lock, time, ticket, { permits: 0, ttl, owner: undefined, priority }, maxWaiters + 1)
      return lock.line.get(ticket) !== undefined
    }, ticket)
  }

  leave (key: string, ticket: Ticket): boolean {
    return this.#locks.get(key) !== undefined && this.#change(key, ({ line }) => line.delete(ticket))
  }

  /** A chain of hand-offs needs no I/O, so without a pause it would keep timers and requests waiting until its end. */
  wake (ticket: Ticket): void {
    const wake = (): void => this.#namespace.wake(ticket, topicOf(ticket))
    this.#pass ??= { handOffs: 0, ended: nextPass().then(() => { this.#pass = undefined }) }
    if (++this.#pass.handOffs <= HAND_OFFS_PER_PASS) wake()
    else void this.#pass.ended.then(wake)
  }

  /**
   * Drops those who have lapsed, runs `step` and moves the line. A waiter that permits nobody is woken when it becomes
   * the first, unless it is the `caller`. A lock that is empty then is forgotten.
   */
  #change<T> (key: string, step: (lock: Lock, time: number) => T, caller?: Ticket): T {
    const time = memoryTime()
    const lock = this.#locks.get(key) ?? this.#newLock(ownCopy(key))
    const { holders, line } = lock
    const firstBefore = line.first
    holders.dropLapsed(time, this.#isWaiting)
    line.dropLapsed(time, this.#isWaiting)
    const result = step(lock, time)
    this.#admit(lock, time)
    const { first } = line
    if (first?.permits === 0 && first !== firstBefore && first.ticket !== caller) this.wake(first.ticket)
    lock.nextLapse.set(Math.min(holders.nextExpiry, line.nextExpiry))
    if (holders.size + line.size === 0) this.#locks.delete(key)
    else this.#locks.set(lock.key, lock)
    return result
  }

  #join (lock: Lock, time: number, ticket: Ticket, terms: LineTerms, maxWaiters: number): void {
    const { permits, ttl, priority = 0 } = terms
    const rank = this.#arrivals++ - priority * ARRIVALS_PER_PRIORITY
    lock.line.add({ ticket, permits, ttl, priority, fence: 0, expiresAt: time + ttl }, rank)
    this.#admit(lock, time, ticket)
    if (lock.line.size > maxWaiters && lock.line.countFrom(priority) > maxWaiters) lock.line.delete(ticket)
  }

  /** A caller that still waits has not died, even if it could not poll, as during a long step of faked timers. */
  readonly #isWaiting = (ticket: Ticket): boolean => this.#namespace.isListening(ticket, topicOf(ticket))

  #newLock (key: string): Lock {
    const nextLapse = this.#namespace.clock.alarm(() => this.#change(key, ignore))
    return { key, holders: new Roster(), line: new Roster(), nextLapse }
  }

  /** The first in line gets in while the holders, counting it, are within its permits and every holder's. */
  #admit ({ holders, line }: Lock, time: number, caller?: Ticket): void {
    for (let first = line.first; first !== undefined; first = line.first) {
      if (holders.size >= Math.min(first.permits, holders.first?.permits ?? Infinity)) return
      line.delete(first.ticket)
      // A new holder other than the caller may be dead. Until it polls, it holds only for as long as its place in line
      // would have lasted.
      const expiresAt = first.ticket === caller ? time + first.ttl : first.expiresAt
      holders.add({ ...first, fence: this.#namespace.nextFence(), expiresAt }, first.permits)
      if (first.ticket !== caller) this.wake(first.ticket)
    }
  }
}

/** A waiter may sleep without end, because the lock's own alarm moves the line. */
function stateOf ({ holders, line }: Lock, ticket: Ticket): TicketState {
  const holder = holders.get(ticket)
  if (holder !== undefined) return { state: 'holds', fence: holder.fence }
  return line.get(ticket) === undefined ? NOT_IN_LINE : { state: 'waits', blockedMs: Infinity }
}
