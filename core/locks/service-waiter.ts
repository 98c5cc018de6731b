// Lets another feature's callers wait in the line of a lock, and so by priority and arrival across instances. Nobody
// ever holds that lock. The store itself checks who is first when it serves a caller.
import { aboutKey, hadNoEffect, retryAfter, TooManyWaiters } from '../common/errors.js'
import { now } from '../runtime/time.js'
import type { LineRequest, Place } from './backend.js'
import { ASK, type Next, Waiter, type WaitingRoom } from './waiter.js'

export interface LineSettings {
  ttl: number
  maxWaiters: number
}

/** The ticket's `owner` is for the service to fill in. */
type Terms = LineSettings & { owner: string, wait: number, signal: AbortSignal | undefined }

interface Answer {
  /** Where the caller stands. It is unset once the caller is out of the line, served or not. */
  readonly place: Place | undefined
}

/** What the callers of a line wait for. */
export interface Service<Result extends Answer> {
  /** Serves the caller if nobody is ahead of it, and otherwise has it join or keep its place, all at once. */
  ask (request: LineRequest): Promise<Result>
  /** How long a caller who is `ready` has to wait before it can be served. */
  delayOf (result: Result): number
  /** Undoes the last answer of a caller who gave up before it came. It must not reject. */
  giveBack (result: Result): Promise<void>
}

/** A caller who waits for a service. It asks until it is served, or for a last time when its wait is over. */
export class ServiceWaiter<Result extends Answer> extends Waiter<Result> {
  readonly #service: Service<Result>
  readonly #maxWaiters: number
  #lastCall: Promise<Result> | undefined
  #joined = false
  /** When the caller meant to ask again, if it is `ready`. */
  #readyUntil = -Infinity

  constructor (room: WaitingRoom, key: string, terms: Terms, service: Service<Result>) {
    super(room, key, { ...terms, permits: 0 })
    this.#service = service
    this.#maxWaiters = terms.maxWaiters
  }

  /** Gives the service's last answer. */
  async wait (): Promise<Result> {
    try {
      return await this.waitInLine(ASK)
    } catch (error) {
      if (this.#lastCall !== undefined) this.room.departures.noteLeaving(this.key, this.#leave(this.#lastCall))
      throw error
    }
  }

  protected async ask (): Promise<Next<Result>> {
    const { ticket, ttl, askedAt, deadline } = this
    const joined = this.#joined = this.#lastCall !== undefined
    const timeLeft = Math.min(Math.max(0, Math.ceil(deadline - askedAt)), Number.MAX_SAFE_INTEGER)
    const woken = askedAt < this.#readyUntil
    this.#readyUntil = -Infinity
    this.#lastCall = this.#service.ask({ ticket, ttl, maxWaiters: this.#maxWaiters, joined, timeLeft, woken })
    const result = await this.unlessInterrupted(this.#lastCall)
    const { place } = result
    if (place === undefined) return { action: 'finish', result }
    if (place.state === 'absent') throw retryAfter(1000, new TooManyWaiters('The line is full', aboutKey(this.key)))
    if (place.state === 'waits') return { action: 'waitBehind', blockedMs: place.blockedMs }
    // Asking again is also what keeps its place.
    const until = this.#readyUntil = Math.min(now() + this.#service.delayOf(result), askedAt + ttl / 3, deadline)
    return { action: 'waitInFront', until }
  }

  protected onWakeUp (): Next<Result> {
    return ASK
  }

  /** `lastCall` may still be under way. */
  async #leave (lastCall: Promise<Result>): Promise<void> {
    try {
      const result = await lastCall
      if (result.place === undefined) return await this.#service.giveBack(result)
      if (result.place.state === 'absent') return
    } catch (error) {
      if (!this.#joined && hadNoEffect(error)) return
    }
    await this.room.departures.add(this.key, this.ticket, this.ttl)
  }
}
