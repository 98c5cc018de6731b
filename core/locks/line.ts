import { aboutKey, retryAfter, StoreUnavailable, TooManyWaiters } from '../common/errors.js'
import { unlessAborted } from '../common/promises.js'
import type { Resource } from '../common/telemetry.js'
import type { Ticket } from '../lease/backend.js'
import { Copies } from '../lease/copies.js'
import type { Granted, HeldLease } from '../lease/lease.js'
import { Leases } from '../lease/leases.js'
import type { LeaseSource } from '../lease/taker.js'
import { closingError } from '../runtime/lifecycle.js'
import { safetyMargin } from '../runtime/renewal.js'
import { now } from '../runtime/time.js'
import { Wait } from '../runtime/wait.js'
import type { Store } from '../store/store.js'
import { type HandOff, type LockBackend, type LockReply, REVOKED } from './backend.js'
import { Departures } from './departures.js'
import { HolderLookup } from './holders.js'
import type { LockSettings } from './options.js'
import { type Group, Places, type Waiter } from './places.js'
import { makeTicket, topicOf } from './ticket.js'

/** How a request for a lock has ended. */
type Result
  = | { kind: 'granted' } & Granted
    /** The lock was busy, and the request had no time to wait. Its ticket is not in the store. */
    | { kind: 'busy' }
    /** The wait ran out. The ticket is still in line. */
    | { kind: 'timedOut' }
    /** Twice a grant came too late to be trusted. The ticket may still hold the lock. */
    | { kind: 'grantedTooLate' }

/** What a request that has not ended does next. */
type Step
  = | { kind: 'sleep' }
    | { kind: 'poll' }
    /** The store has dropped the ticket from the line, as it does when this process was frozen for a whole `ttl`. */
    | { kind: 'rejoin' }

/** Wakes a waiter whose sign of life did not find it in line. */
const ABSENT = Symbol('absent')

/** What ends a sleep. It is `undefined` for a message that says to poll, for a resync and at the deadline. */
type WakeUp = HandOff | typeof ABSENT | undefined

/** What the requests of one `LockLine` share. */
interface Shared {
  readonly store: Store
  readonly backend: LockBackend
  readonly resource: Resource
  readonly places: Places
  readonly departures: Departures
}

function isStep (next: Result | Step): next is Step {
  return next.kind === 'sleep' || next.kind === 'poll' || next.kind === 'rejoin'
}

/** Gets leases by joining a key's line and waiting in it. */
export class LockLine implements LeaseSource<LockSettings> {
  readonly runtime: Store
  readonly resource: Resource
  readonly leases: Leases
  readonly holders: HolderLookup
  readonly #shared: Shared

  constructor (store: Store, backend: LockBackend, resource: Resource) {
    this.runtime = store
    this.resource = resource
    this.leases = new Leases(store, backend, resource, new Copies(store, backend))
    this.holders = new HolderLookup(store, backend)
    // If the message is lost, the next renewal finds out.
    store.wakeups.listen(REVOKED, (ticket) => ticket !== undefined && this.leases.lose(String(ticket)))
    const places = new Places(store, backend)
    this.#shared = { store, backend, resource, places, departures: new Departures(store, backend) }
  }

  async take (key: string, settings: LockSettings): Promise<HeldLease | null> {
    const request = new LockRequest(this.#shared, key, settings)
    try {
      const joined = request.read(await request.join())
      const result = isStep(joined) ? await request.waitInLine(joined) : joined
      if (result.kind === 'granted') return this.leases.open(result, settings)
      if (result.kind === 'grantedTooLate') {
        const message = `The store took longer to confirm a lease than its ttl of ${settings.ttl} ms`
        throw retryAfter(1000, new StoreUnavailable(message))
      }
      request.leave()
      return null
    } catch (error) {
      request.leave()
      throw error
    }
  }
}

/** One caller's request for one key, from joining the line until it has a result. */
class LockRequest implements Waiter {
  readonly key: string
  readonly ttl: number
  ticket: Ticket
  group: Group | undefined
  readonly #shared: Shared
  readonly #settings: LockSettings
  readonly #deadline: number
  readonly #startedWhileClosing: boolean
  /** The call that joins the line, until its reply has been read. */
  #unansweredJoin: Promise<LockReply> | undefined
  /** Whether the latest reply said that the ticket waits or holds. */
  #inStore = false
  /** When its own latest call was sent. The store counts the ticket's `ttl` from no earlier than this. */
  #askedAt = now()
  /** When the latest sign of life was sent that is known to have kept its place. */
  #keptAt = -Infinity
  #hadLateGrant = false
  /** It is made for the first sleep, so that a lock that is free costs none. */
  #wait: Wait | undefined

  constructor (shared: Shared, key: string, settings: LockSettings) {
    this.key = key
    this.ttl = settings.ttl
    this.ticket = makeTicket(shared.store.newToken(), settings)
    this.#shared = shared
    this.#settings = settings
    this.#deadline = this.#askedAt + settings.wait
    this.#startedWhileClosing = shared.store.lifecycle.closing
  }

  /** Asks for the lock, and for a place in its line if there is time to wait. Pass the reply to `read`. */
  join (): Promise<LockReply> {
    // A caller who aborts and asks again must not be turned away because of the ticket that it has just abandoned.
    const obstacle = this.#shared.departures.abandonedJoin(this.key)
    if (obstacle === undefined) return this.#ask()
    return this.#ask().then(async (reply) => {
      if (reply !== false) return reply
      await this.#unlessInterrupted(obstacle)
      return this.#ask()
    })
  }

  /** Says what the reply to the latest join or poll means for this request. */
  read (reply: LockReply): Result | Step {
    const joining = this.#unansweredJoin !== undefined
    this.#unansweredJoin = undefined
    this.#inStore = reply !== false
    if (typeof reply === 'string') return this.#checkGrant(reply)
    if (typeof reply === 'number') {
      this.#shared.places.keep(this, this.#askedAt, reply)
      return { kind: 'sleep' }
    }
    if (!joining) return { kind: 'rejoin' }
    if (!this.#mayWait) return { kind: 'busy' }
    throw retryAfter(1000, new TooManyWaiters('The lock has too many waiters', aboutKey(this.key)))
  }

  /** Sleeps, and polls when it is woken, until the lock is handed over or the wait runs out. */
  async waitInLine (first: Step): Promise<Result> {
    let next: Result | Step = first
    try {
      while (isStep(next)) {
        if (next.kind === 'sleep') {
          const { resyncs } = this.#shared.places
          next = this.#readWakeUp(await this.#sleep(), resyncs)
        } else {
          next = this.read(await (next.kind === 'poll' ? this.#poll() : this.#rejoin()))
        }
      }
      return next
    } finally {
      this.#shared.places.forget(this)
      this.#wait?.end()
    }
  }

  /** Has the ticket taken out of the store, if it is there or gets there. It may be waiting, or even hold the lock. */
  leave (): void {
    const { departures } = this.#shared
    const join = this.#unansweredJoin
    if (join !== undefined) departures.addOnceJoined(this.key, this.ticket, this.ttl, join)
    else if (this.#inStore) void departures.add(this.key, this.ticket, this.ttl)
  }

  onKept (sentAt: number): void {
    this.#keptAt = sentAt
  }

  onAbsent (): void {
    this.#wait?.wake(ABSENT)
  }

  onFailure (error: unknown): void {
    this.#wait?.interrupt(error)
  }

  #sleep (): Promise<WakeUp> {
    const { store, resource } = this.#shared
    if (store.lifecycle.closing && !this.#startedWhileClosing) throw closingError()
    this.#wait ??= new Wait(store, {
      topic: topicOf(this.ticket),
      signal: this.#settings.signal,
      // No request waits for a task's slot, so its span would hang under whichever request happened to wake the queue.
      resource: resource === 'slot' ? undefined : resource
    })
    return this.#wait.sleep(this.#deadline) as Promise<WakeUp>
  }

  /** `resyncs` is their number when the sleep began. */
  #readWakeUp (wakeUp: WakeUp, resyncs: number): Result | Step {
    if (Array.isArray(wakeUp)) return this.#checkHandOff(wakeUp)
    if (now() >= this.#deadline) return { kind: 'timedOut' }
    // After a resync, `Places` asks for all the waiters together.
    return { kind: wakeUp === ABSENT || resyncs === this.#shared.places.resyncs ? 'poll' : 'sleep' }
  }

  /**
   * `silentFor` counts from the last call that found the ticket in line. A sign of life that is still unanswered may
   * have come after the hand-off, so counting from that one could make the lease seem to last longer than it does.
   */
  #checkHandOff ([fence, silentFor]: HandOff): Result | Step {
    const since = Math.max(this.#askedAt, this.#keptAt) + silentFor
    // A hand-off that was long on its way, or that the replicas may not have yet, is only a hint to poll.
    const trusted = !this.#shared.store.replicated && now() - since < this.ttl / 10
    return trusted ? this.#granted(fence, since) : { kind: 'poll' }
  }

  #ask (): Promise<LockReply> {
    const maxWaiters = this.#mayWait ? this.#settings.maxWaiters : 0
    this.#unansweredJoin = this.#shared.backend.acquire(this.key, this.ticket, this.#settings, maxWaiters)
    return this.#unlessInterrupted(this.#unansweredJoin)
  }

  #poll (): Promise<LockReply> {
    this.#askedAt = now()
    return this.#unlessInterrupted(this.#shared.backend.poll(this.key, this.ticket))
  }

  /** Joins under a new ticket, so that no message for the old one is believed. */
  #rejoin (): Promise<LockReply> {
    this.#shared.places.forget(this)
    this.#askedAt = now()
    this.ticket = makeTicket(this.#shared.store.newToken(), this.#settings)
    this.#wait?.listen(topicOf(this.ticket))
    return this.join()
  }

  /** A grant that arrives too late to be trusted gets one more chance, since a poll starts its `ttl` afresh. */
  #checkGrant (fence: string): Result | Step {
    const { ttl } = this
    if (now() - this.#askedAt < ttl - safetyMargin(ttl)) return this.#granted(fence, this.#askedAt)
    if (this.#hadLateGrant) return { kind: 'grantedTooLate' }
    this.#hadLateGrant = true
    return { kind: 'poll' }
  }

  #granted (fence: string, since: number): Result {
    return { kind: 'granted', key: this.key, ticket: this.ticket, fence: Number(fence), since, restored: false }
  }

  /** The caller's signal interrupts any call. Once the request has slept, the closing of the app does too. */
  #unlessInterrupted<T> (call: Promise<T>): Promise<T> {
    return this.#wait?.during(call) ?? unlessAborted(call, this.#settings.signal)
  }

  get #mayWait (): boolean {
    return this.#askedAt < this.#deadline
  }
}
