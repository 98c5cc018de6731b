import { aboutKey, hadNoEffect, retryAfter, TooManyWaiters } from '../common/errors.js'
import { ignore, unlessAborted } from '../common/promises.js'
import type { Resource } from '../common/telemetry.js'
import type { Ticket } from '../lease/backend.js'
import { closingError } from '../runtime/lifecycle.js'
import { now } from '../runtime/time.js'
import { Wait } from '../runtime/wait.js'
import type { Store } from '../store/store.js'
import type { LineRequest, LockBackend, LockReply } from './backend.js'
import { Departures } from './departures.js'
import { type Group, Places, type Waiter } from './places.js'
import { makeTicket, topicOf } from './ticket.js'

export interface LineSettings {
  ttl: number
  maxWaiters: number
}

interface Answer {
  /** Where the caller stands. It is unset once the caller is out of the line, served or not. */
  readonly place: LockReply | undefined
}

/** What the callers of a line wait for. */
export interface Service<Result extends Answer> {
  /** Serves the caller if nobody is ahead of it, and otherwise has it join or keep its place, all in one step. */
  ask (request: LineRequest): Promise<Result>
  /** How long the first in line has to wait before it can be served. */
  delayOf (result: Result): number
  /** Undoes the last answer of a caller who gave up before it came. It must not reject. */
  giveBack (result: Result): Promise<void>
}

/** Wakes a waiter whose sign of life did not find it in line. */
const ABSENT = Symbol('absent')

/**
 * Lets another feature's callers wait in the line of a lock, and so in arrival order across instances. The first in
 * line holds the lock, but gets no lease: the store itself checks who holds when it serves, so nothing has to be
 * trusted here.
 */
export class WaitingLine {
  readonly #store: Store
  readonly #resource: Resource
  readonly #settings: () => LineSettings
  readonly #places: Places
  readonly #departures: Departures
  readonly #leaving = new Map<string, Promise<void>>()

  constructor (store: Store, backend: LockBackend, resource: Resource, settings: () => LineSettings) {
    this.#store = store
    this.#resource = resource
    this.#settings = settings
    this.#places = new Places(store, backend)
    this.#departures = new Departures(store, backend)
  }

  /** Asks until the caller is served, or for a last time when `wait` is over, and gives that answer. */
  async wait<Result extends Answer> (
    key: string, { wait, signal }: { wait: number, signal: AbortSignal | undefined }, service: Service<Result>
  ): Promise<Result> {
    const { ttl, maxWaiters } = this.#settings()
    const ticket = makeTicket(this.#store.newToken(), { permits: 1, ttl, owner: undefined })
    const waiter = new Sleeper(this.#store, { key, ticket, ttl, signal, resource: this.#resource })
    const deadline = now() + wait
    let asking: Promise<Result> | undefined
    let joined = false
    try {
      for (; ; joined = true) {
        const askedAt = now()
        asking = service.ask({ ticket, ttl, maxWaiters, joined, isLast: joined && askedAt >= deadline })
        const result = await waiter.during(asking)
        const { place } = result
        if (place === undefined) return result
        if (place === false) throw retryAfter(1000, new TooManyWaiters('The line is full', aboutKey(key)))
        if (typeof place === 'number') {
          this.#places.keep(waiter, askedAt, place)
          await this.#sleepBehindOthers(waiter, deadline)
        } else {
          // Asking again is also what renews the hold on the first place.
          this.#places.forget(waiter)
          await waiter.sleep(Math.min(now() + service.delayOf(result), askedAt + ttl / 3, deadline))
        }
      }
    } catch (error) {
      if (asking !== undefined) this.noteLeaving(key, this.#leave(waiter, asking, joined, service))
      throw error
    } finally {
      this.#places.forget(waiter)
      waiter.end()
    }
  }

  /** If callers of `key` have given up and may still be in a newcomer's way, resolves once they no longer are. */
  leaving (key: string): Promise<void> | undefined {
    // Every call comes here, and a look-up would have to hash its key.
    return this.#leaving.size === 0 ? undefined : this.#leaving.get(key)
  }

  /** Makes `leaving` and the closing of the app wait for `leaving`, which must not reject. */
  noteLeaving (key: string, leaving: Promise<void>): void {
    const all = Promise.all([this.#leaving.get(key), leaving]).then(ignore)
    this.#leaving.set(key, all)
    void this.#store.lifecycle.during(all).then(() => {
      if (this.#leaving.get(key) === all) this.#leaving.delete(key)
    })
  }

  /** After a resync `Places` asks for all the waiters together, so that alone ends no sleep. */
  async #sleepBehindOthers (waiter: Sleeper, deadline: number): Promise<void> {
    for (;;) {
      const { resyncs } = this.#places
      const message = await waiter.sleep(deadline)
      if (message === ABSENT || Array.isArray(message) || resyncs === this.#places.resyncs || now() >= deadline) return
    }
  }

  /** `asking` is the caller's last call, which may still be under way. */
  async #leave<Result extends Answer> (
    { key, ticket, ttl }: Sleeper, asking: Promise<Result>, joined: boolean, service: Service<Result>
  ): Promise<void> {
    try {
      const result = await asking
      if (result.place === undefined) return await service.giveBack(result)
      if (result.place === false) return
    } catch (error) {
      if (!joined && hadNoEffect(error)) return
    }
    await this.#departures.add(key, ticket, ttl)
  }
}

interface SleeperTerms {
  key: string
  ticket: Ticket
  ttl: number
  signal: AbortSignal | undefined
  resource: Resource
}

/** One caller between its calls. Its `Wait` is made for the first sleep, so that one who is served at once has none. */
class Sleeper implements Waiter {
  readonly key: string
  readonly ticket: Ticket
  readonly ttl: number
  group: Group | undefined
  readonly #store: Store
  readonly #terms: SleeperTerms
  readonly #startedWhileClosing: boolean
  #wait: Wait | undefined

  constructor (store: Store, terms: SleeperTerms) {
    this.key = terms.key
    this.ticket = terms.ticket
    this.ttl = terms.ttl
    this.#store = store
    this.#terms = terms
    this.#startedWhileClosing = store.lifecycle.closing
  }

  /** The caller's signal interrupts any call. Once it has slept, the closing of the app does too. */
  during<T> (call: Promise<T>): Promise<T> {
    return this.#wait?.during(call) ?? unlessAborted(call, this.#terms.signal)
  }

  sleep (until: number): Promise<unknown> {
    if (this.#store.lifecycle.closing && !this.#startedWhileClosing) throw closingError()
    const { signal, resource } = this.#terms
    this.#wait ??= new Wait(this.#store, { topic: topicOf(this.ticket), signal, resource })
    return this.#wait.sleep(until)
  }

  end (): void {
    this.#wait?.end()
  }

  onKept (): void {}

  onAbsent (): void {
    this.#wait?.wake(ABSENT)
  }

  onFailure (error: unknown): void {
    this.#wait?.interrupt(error)
  }
}
