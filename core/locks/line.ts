import { describe, retryAfter, StoreUnavailable, TooManyWaiters } from '../common/errors.js'
import { ignore, unlessAborted } from '../common/promises.js'
import type { Resource } from '../common/telemetry.js'
import type { Ticket } from '../lease/backend.js'
import { Copies } from '../lease/copies.js'
import type { Granted, HeldLease } from '../lease/lease.js'
import { Leases } from '../lease/leases.js'
import type { LeaseSource } from '../lease/taker.js'
import { closingError } from '../runtime/lifecycle.js'
import { renewalTime, safetyMargin } from '../runtime/renewal.js'
import { now } from '../runtime/time.js'
import { Wait } from '../runtime/wait.js'
import type { Store } from '../store/store.js'
import type { HandOff, LockBackend, LockReply } from './backend.js'
import type { LockSettings } from './options.js'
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
  = | { kind: 'sleep', until: number }
    | { kind: 'poll' }
    /** The store has dropped the ticket from the line, as it does when this process was frozen for a whole `ttl`. */
    | { kind: 'rejoin' }

function isStep (next: Result | Step): next is Step {
  return next.kind === 'sleep' || next.kind === 'poll' || next.kind === 'rejoin'
}

/** Gets leases by joining a key's line and waiting in it. */
export class LockLine implements LeaseSource<LockSettings> {
  readonly runtime: Store
  readonly resource: Resource
  readonly leases: Leases
  readonly #backend: LockBackend

  constructor (store: Store, backend: LockBackend, resource: Resource) {
    this.runtime = store
    this.resource = resource
    this.leases = new Leases(store, backend, resource, new Copies(store, backend))
    this.#backend = backend
  }

  async take (key: string, settings: LockSettings): Promise<HeldLease | null> {
    const request = new LockRequest(this.runtime, this.#backend, this.resource, key, settings)
    try {
      const joined = request.read(await request.join())
      const result = isStep(joined) ? await request.waitInLine(joined) : joined
      if (result.kind === 'granted') return this.leases.open(result, settings)
      if (result.kind === 'busy') return null
      this.#leave(request)
      if (result.kind === 'timedOut') return null
      throw new StoreUnavailable(`The store took longer to confirm a lease than its ttl of ${settings.ttl} ms`)
    } catch (error) {
      // The store itself releases the ticket of a call that failed.
      const storeFailed = error instanceof StoreUnavailable && error !== settings.signal?.reason
      if (!storeFailed) this.#leave(request)
      throw error
    }
  }

  /** Releases the ticket of a request that gives up. It may be waiting, or may even hold the lock. */
  #leave ({ key, ticket, settings, unansweredJoin }: LockRequest): void {
    const release = (): void => this.leases.releaseInBackground(key, ticket, settings.ttl)
    release()
    // A join that has to be sent again can arrive after that release.
    if (settings.signal?.aborted === true) unansweredJoin?.then(release, ignore)
  }
}

/** One caller's request for one key, from joining the line until it has a result. */
class LockRequest {
  readonly key: string
  readonly settings: LockSettings
  ticket: Ticket
  /** The call that joins the line, until its reply has been read. */
  unansweredJoin: Promise<LockReply> | undefined
  readonly #store: Store
  readonly #backend: LockBackend
  readonly #resource: Resource
  readonly #deadline: number
  readonly #startedWhileClosing: boolean
  /** When the latest call was sent. The store counts the ticket's `ttl` from no earlier than this. */
  #askedAt = now()
  #hadLateGrant = false
  /** It is made for the first sleep, so that a lock that is free costs none. */
  #wait: Wait | undefined

  constructor (store: Store, backend: LockBackend, resource: Resource, key: string, settings: LockSettings) {
    this.key = key
    this.settings = settings
    this.ticket = makeTicket(store.newToken(), settings)
    this.#store = store
    this.#backend = backend
    this.#resource = resource
    this.#deadline = this.#askedAt + settings.wait
    this.#startedWhileClosing = store.lifecycle.closing
  }

  /** Asks for the lock, and for a place in its line if there is time to wait. Pass the reply to `read`. */
  join (): Promise<LockReply> {
    const maxWaiters = this.#mayWait ? this.settings.maxWaiters : 0
    this.unansweredJoin = this.#backend.acquire(this.key, this.ticket, this.settings, maxWaiters)
    return this.#unlessInterrupted(this.unansweredJoin)
  }

  /** Says what the reply to the latest join or poll means for this request. */
  read (reply: LockReply): Result | Step {
    const joining = this.unansweredJoin !== undefined
    this.unansweredJoin = undefined
    if (typeof reply === 'string') return this.#checkGrant(reply)
    if (typeof reply === 'number') {
      // A waiter polls as often as a holder renews, which keeps its place alive.
      return { kind: 'sleep', until: Math.min(now() + reply, renewalTime(this.#askedAt, this.settings.ttl)) }
    }
    if (!joining) return { kind: 'rejoin' }
    if (!this.#mayWait) return { kind: 'busy' }
    throw retryAfter(1000, new TooManyWaiters(`The lock ${describe(this.key)} has too many waiters`))
  }

  /** Sleeps and polls until the lock is handed over or the wait runs out. */
  async waitInLine (first: Step): Promise<Result> {
    let next: Result | Step = first
    try {
      while (isStep(next)) {
        if (next.kind === 'sleep') next = this.#readWakeUp(await this.#sleep(next.until))
        else if (next.kind === 'poll') next = this.read(await this.#poll())
        else next = this.read(await this.#rejoin())
      }
      return next
    } finally {
      this.#wait?.end()
    }
  }

  /** Resolves with the hand-off if one comes. Otherwise it is time to poll or to give up. */
  #sleep (until: number): Promise<HandOff | undefined> {
    if (this.#store.lifecycle.closing && !this.#startedWhileClosing) throw closingError()
    this.#wait ??= new Wait(this.#store, {
      topic: topicOf(this.ticket),
      signal: this.settings.signal,
      // No request waits for a task's slot, so its span would hang under whichever request happened to wake the queue.
      resource: this.#resource === 'slot' ? undefined : this.#resource
    })
    return this.#wait.sleep(Math.min(until, this.#deadline)) as Promise<HandOff | undefined>
  }

  #readWakeUp (handOff: HandOff | undefined): Result | Step {
    if (handOff === undefined) return { kind: now() < this.#deadline ? 'poll' : 'timedOut' }
    const [fence, silentFor] = handOff
    const since = this.#askedAt + silentFor
    // A hand-off that was long on its way, or that the replicas may not have yet, is only a hint to poll.
    const trusted = !this.#store.replicated && now() - since < this.settings.ttl / 10
    return trusted ? this.#granted(fence, since) : { kind: 'poll' }
  }

  #poll (): Promise<LockReply> {
    this.#askedAt = now()
    return this.#unlessInterrupted(this.#backend.poll(this.key, this.ticket))
  }

  /** Joins under a new ticket, so that no message for the old one is believed. */
  #rejoin (): Promise<LockReply> {
    this.#askedAt = now()
    this.ticket = makeTicket(this.#store.newToken(), this.settings)
    this.#wait?.listen(topicOf(this.ticket))
    return this.join()
  }

  /** A grant that arrives too late to be trusted gets one more chance, since a poll starts its `ttl` afresh. */
  #checkGrant (fence: string): Result | Step {
    const { ttl } = this.settings
    if (now() - this.#askedAt < ttl - safetyMargin(ttl)) return this.#granted(fence, this.#askedAt)
    if (this.#hadLateGrant) return { kind: 'grantedTooLate' }
    this.#hadLateGrant = true
    return { kind: 'poll' }
  }

  #granted (fence: string, since: number): Result {
    return { kind: 'granted', key: this.key, ticket: this.ticket, fence: Number(fence), since, restored: false }
  }

  /** The caller's signal interrupts any call. Once the request has slept, the closing of the app does too. */
  #unlessInterrupted (call: Promise<LockReply>): Promise<LockReply> {
    return this.#wait?.during(call) ?? unlessAborted(call, this.settings.signal)
  }

  get #mayWait (): boolean {
    return this.#askedAt < this.#deadline
  }
}
