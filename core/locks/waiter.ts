import { unlessAborted } from '../common/promises.js'
import type { Resource } from '../common/telemetry.js'
import type { Ticket } from '../lease/backend.js'
import { closingError } from '../runtime/lifecycle.js'
import { now } from '../runtime/time.js'
import { Wait } from '../runtime/wait.js'
import type { Store } from '../store/store.js'
import type { HandOff, LockBackend } from './backend.js'
import { Departures, type Exit } from './departures.js'
import { type Group, type PlaceHolder, Places } from './places.js'
import { makeTicket, type TicketTerms, topicOf } from './ticket.js'

/** What this instance's waiters for one kind of lock share. */
export class WaitingRoom {
  readonly store: Store
  readonly backend: LockBackend
  readonly resource: Resource
  readonly places: Places
  readonly departures: Departures

  /** Callers who give up are taken out through `exit`. */
  constructor (store: Store, backend: LockBackend, resource: Resource, exit: Exit = backend) {
    this.store = store
    this.backend = backend
    this.resource = resource
    this.places = new Places(store, backend)
    this.departures = new Departures(store, exit)
  }
}

/** What a waiter does next. */
export type Next<Result>
  = | { action: 'finish', result: Result }
    | { action: 'ask' }
    /** The waiter is behind others. The line can move without a release in `blockedMs`. */
    | { action: 'waitBehind', blockedMs: number }
    /** The waiter has nobody to wait for, but can be served only at `until`. */
    | { action: 'waitInFront', until: number }

export const ASK = { action: 'ask' } as const

/** Wakes a waiter whose sign of life did not find it in line. */
const ABSENT = Symbol('absent')

/**
 * One caller in the line of one key, from its first call until it has a result. This class has the loop of asking and
 * sleeping. A subclass says what the caller asks the store, and what a wake-up means for it.
 */
export abstract class Waiter<Result> implements PlaceHolder {
  readonly key: string
  readonly ttl: number
  ticket: Ticket
  group: Group | undefined
  /** When the latest sign of life was sent that is known to have kept this waiter's place. */
  keptAt = -Infinity
  protected readonly room: WaitingRoom
  /** When the waiter's own latest call was sent. The store counts the ticket's `ttl` from no earlier than this. */
  protected askedAt = now()
  protected readonly deadline: number
  readonly #signal: AbortSignal | undefined
  readonly #startedWhileClosing: boolean
  /** The `Wait` is made for the first sleep, so that a caller who is served at once does not pay for one. */
  #wait: Wait | undefined

  constructor (room: WaitingRoom, key: string, terms: TicketTerms & { wait: number, signal: AbortSignal | undefined }) {
    this.key = key
    this.ttl = terms.ttl
    this.ticket = makeTicket(room.store.newToken(), terms)
    this.room = room
    this.deadline = this.askedAt + terms.wait
    this.#signal = terms.signal
    this.#startedWhileClosing = room.store.lifecycle.closing
  }

  /** Goes on asking and sleeping, starting with `first`, until there is a result. */
  async waitInLine (first: Next<Result>): Promise<Result> {
    const { places } = this.room
    let next = first
    try {
      while (next.action !== 'finish') {
        if (next.action === 'ask') {
          this.askedAt = now()
          next = await this.ask()
        } else if (next.action === 'waitInFront') {
          places.forget(this)
          await this.#sleep(next.until)
          next = ASK
        } else {
          places.keep(this, this.askedAt, next.blockedMs)
          // An async method for this loop would add an eighth to the memory of every waiter.
          let resyncs: number, wakeUp: unknown
          do {
            resyncs = places.resyncs
            wakeUp = await this.#sleep(this.deadline)
          } while (this.#wasOnlyResync(resyncs, wakeUp))
          next = this.onWakeUp(isHandOff(wakeUp) ? wakeUp : undefined)
        }
      }
      return next.result
    } finally {
      places.forget(this)
      this.#wait?.end()
    }
  }

  onAbsent (): void {
    this.#wait?.wake(ABSENT)
  }

  onFailure (error: unknown): void {
    this.#wait?.interrupt(error)
  }

  /** Makes one call to the store, through `unlessInterrupted`. */
  protected abstract ask (): Promise<Next<Result>>

  /** A sleep behind others has ended, by a hand-off, by a message that says to ask, or at the deadline. */
  protected abstract onWakeUp (handOff: HandOff | undefined): Next<Result>

  /** The caller's signal interrupts any call. Once the waiter has slept, the closing of the app does too. */
  protected unlessInterrupted<T> (call: Promise<T>): Promise<T> {
    return this.#wait?.during(call) ?? unlessAborted(call, this.#signal)
  }

  /** Gives the waiter a new ticket, so that it believes no message for the old one. */
  protected replaceTicket (terms: TicketTerms): void {
    this.room.places.forget(this)
    this.ticket = makeTicket(this.room.store.newToken(), terms)
    this.#wait?.listen(topicOf(this.ticket))
  }

  /**
   * Whether a sleep has ended only through a resync after lost messages, which shows in the count of `Places`. The
   * waiter then sleeps on, since `Places` asks for all waiters together.
   */
  #wasOnlyResync (resyncsBefore: number, wakeUp: unknown): boolean {
    const hasOwnReason = isHandOff(wakeUp) || wakeUp === ABSENT || now() >= this.deadline
    return resyncsBefore !== this.room.places.resyncs && !hasOwnReason
  }

  #sleep (until: number): Promise<unknown> {
    const { store, resource } = this.room
    if (store.lifecycle.closing && !this.#startedWhileClosing) throw closingError()
    this.#wait ??= new Wait(store, {
      topic: topicOf(this.ticket),
      signal: this.#signal,
      // No request waits for a task's slot, so its span would hang under whichever request happened to wake the queue.
      resource: resource === 'slot' ? undefined : resource
    })
    return this.#wait.sleep(until)
  }
}

function isHandOff (message: unknown): message is HandOff {
  return Array.isArray(message)
}
