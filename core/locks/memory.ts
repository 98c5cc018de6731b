import type { Ticket } from '../lease/backend.js'
import { RELEASED } from '../lease/handle.js'
import type { Alarm } from '../runtime/clock.js'
import { toEpoch } from '../runtime/time.js'
import { memoryTime, type Namespace, type Table } from '../store/memory/namespace.js'
import type { Answer, Holding, LockBackend } from './backend.js'
import { Roster } from './roster.js'
import { type Terms, topicOf } from './ticket.js'

interface Lock {
  readonly holders: Roster
  readonly line: Roster
  /** Rings when the next holder or waiter lapses. */
  readonly lapse: Alarm
}

/** Locks in this process. Unlike Redis it has a timer of its own, so it moves the line itself when someone lapses. */
export class MemoryLocks implements LockBackend, Table {
  readonly #locks = new Map<string, Lock>()
  readonly #namespace: Namespace
  #arrivals = 0

  constructor (namespace: Namespace) {
    this.#namespace = namespace
  }

  keys (): Iterable<string> {
    return this.#locks.keys()
  }

  async acquire (key: string, ticket: Ticket, { permits, ttl, owner }: Terms, maxWaiters: number): Promise<Answer> {
    return this.#change(key, (lock, time) => {
      lock.line.add({ ticket, permits, ttl, owner, fence: '', expiresAt: time + ttl }, this.#arrivals++)
      this.#admit(lock, time, ticket)
      if (lock.line.size > maxWaiters) lock.line.delete(ticket)
      return answer(lock, ticket)
    })
  }

  async poll (key: string, ticket: Ticket): Promise<Answer> {
    return this.#change(key, (lock, time) => {
      for (const roster of [lock.holders, lock.line]) roster.prolong(ticket, time + (roster.get(ticket)?.ttl ?? 0))
      this.#admit(lock, time, ticket)
      return answer(lock, ticket)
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
      return held
    })
  }

  async find (key: string, ticket: Ticket): Promise<[string, number] | false> {
    return this.#change(key, ({ holders }, time) => {
      const holder = holders.get(ticket)
      return holder !== undefined && [holder.fence, holder.expiresAt - time]
    })
  }

  async holds (key: string, ticket: Ticket): Promise<boolean> {
    return await this.find(key, ticket) !== false
  }

  async inspect (key: string): Promise<[number, ...Holding[]]> {
    return this.#change(key, ({ holders, line }) => [line.size, ...holders.entries().map(({ ticket, fence, expiresAt }): Holding => [ticket, fence, toEpoch(expiresAt)])])
  }

  /** Runs `step` on a lock from which the lapsed are gone, then moves its line, and forgets it if nobody is left. */
  #change<T> (key: string, step: (lock: Lock, time: number) => T): T {
    const time = memoryTime()
    const lock = this.#locks.get(key) ?? { holders: new Roster(), line: new Roster(), lapse: this.#namespace.clock.alarm(() => this.#change(key, () => {})) }
    lock.holders.dropLapsed(time)
    lock.line.dropLapsed(time)
    const result = step(lock, time)
    this.#admit(lock, time)
    lock.lapse.set(Math.min(lock.holders.nextExpiry, lock.line.nextExpiry))
    if (lock.holders.size === 0) this.#locks.delete(key)
    else this.#locks.set(key, lock)
    return result
  }

  /** The first in line gets in while the holders, counting it, are within its permits and every holder's. */
  #admit ({ holders, line }: Lock, time: number, caller?: Ticket): void {
    for (let first = line.first; first !== undefined; first = line.first) {
      if (holders.size >= Math.min(first.permits, holders.first?.permits ?? Infinity)) return
      line.delete(first.ticket)
      // Anyone but the caller holds for as long as its place would have lasted, until it polls.
      holders.add({ ...first, fence: String(this.#namespace.nextFence()), expiresAt: first.ticket === caller ? time + first.ttl : first.expiresAt }, first.permits)
      if (first.ticket !== caller) this.#namespace.wake(first.ticket, topicOf(first.ticket))
    }
  }
}

function answer ({ holders, line }: Lock, ticket: Ticket): Answer {
  return holders.get(ticket)?.fence ?? (line.get(ticket) !== undefined && Infinity)
}
