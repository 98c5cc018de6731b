import { aboutKey, retryAfter, StoreUnavailable, TooManyWaiters } from '../common/errors.js'
import { ignore } from '../common/promises.js'
import type { Resource } from '../common/telemetry.js'
import { Copies } from '../lease/copies.js'
import type { Granted, HeldLease } from '../lease/lease.js'
import { Leases } from '../lease/leases.js'
import type { LeaseSource } from '../lease/taker.js'
import { cameTooLate } from '../runtime/renewal.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import { type HandOff, type LockBackend, REVOKED, type TicketState } from './backend.js'
import { HolderLookup } from './holders.js'
import type { LockSettings } from './options.js'
import { ASK, type Next, Waiter, WaitingRoom } from './waiter.js'

/** Gets leases by joining a key's line and waiting in it. */
export class LockSource implements LeaseSource<LockSettings> {
  readonly runtime: Store
  readonly resource: Resource
  readonly leases: Leases
  readonly holders: HolderLookup
  readonly #room: WaitingRoom

  constructor (store: Store, backend: LockBackend, resource: Resource) {
    this.runtime = store
    this.resource = resource
    this.leases = new Leases(store, backend, resource, new Copies(store, backend))
    this.holders = new HolderLookup(store, backend)
    // If this message is lost, the lease's next renewal finds that it was revoked.
    store.wakeups.listen(REVOKED, (ticket) => ticket !== undefined && this.leases.lose(String(ticket)))
    this.#room = new WaitingRoom(store, backend, resource)
  }

  /** Gives `null` if the lock stayed busy for all of `wait`. */
  async take (key: string, settings: LockSettings): Promise<HeldLease | null> {
    const waiter = new LockWaiter(this.#room, key, settings)
    try {
      // A free lock does not enter the loop, which saves the usual case two promises.
      const first = waiter.read(await waiter.join())
      const granted = first.action === 'finish' ? first.result : await waiter.waitInLine(first)
      if (granted !== null) return this.leases.open(granted, settings)
      waiter.leave()
      return null
    } catch (error) {
      waiter.leave()
      throw error
    }
  }
}

const NOT_GRANTED = { action: 'finish', result: null } as const

/** A caller who waits for a lease. Its result is the grant, or `null` once its time is over. */
class LockWaiter extends Waiter<Granted | null> {
  readonly #settings: LockSettings
  /** The call that joins the line, until its reply has been read. */
  #unansweredJoin: Promise<TicketState> | undefined
  /** Whether the latest reply said that the ticket waits or holds. */
  #inStore = false
  #hadLateGrant = false

  constructor (room: WaitingRoom, key: string, settings: LockSettings) {
    super(room, key, settings)
    this.#settings = settings
  }

  /** Asks for the lock, and for a place in its line if there is time to wait. Pass the reply to `read`. */
  join (): Promise<TicketState> {
    // A caller who aborts and asks again must not be turned away because of the ticket that it has just abandoned.
    const leaving = this.room.departures.leaving(this.key)
    if (leaving === undefined) return this.#acquire()
    return this.#acquire().then(async (reply) => {
      if (reply.state !== 'absent') return reply
      await this.unlessInterrupted(leaving)
      return this.#acquire()
    })
  }

  /** Says what the reply to the latest join or poll means for this caller. */
  read (reply: TicketState): Next<Granted | null> {
    const joining = this.#unansweredJoin !== undefined
    this.#unansweredJoin = undefined
    this.#inStore = reply.state !== 'absent'
    if (reply.state === 'holds') return this.#checkGrant(reply.fence)
    if (reply.state === 'waits') return { action: 'waitBehind', blockedMs: reply.blockedMs }
    // The store has dropped the ticket, as it does when this process was frozen for a whole `ttl`.
    if (!joining) return ASK
    // The join was refused, because the caller would not wait or else because the line is full.
    if (!this.#mayWait) return NOT_GRANTED
    throw retryAfter(1000, new TooManyWaiters('The lock has too many waiters', aboutKey(this.key)))
  }

  /** Has the ticket taken out of the store, if it is there or gets there. It may be waiting, or even hold the lock. */
  leave (): void {
    const { departures } = this.room
    const withdraw = (): Promise<void> => departures.add(this.key, this.ticket, this.ttl)
    const leaving = this.#unansweredJoin?.then(({ state }) => state === 'absent' ? undefined : withdraw(), ignore)
    if (leaving !== undefined) departures.noteLeaving(this.key, leaving)
    else if (this.#inStore) void withdraw()
  }

  protected async ask (): Promise<Next<Granted | null>> {
    if (this.#inStore) return this.read(await this.unlessInterrupted(this.room.backend.poll(this.key, this.ticket)))
    this.replaceTicket(this.#settings)
    return this.read(await this.join())
  }

  protected onWakeUp (handOff: HandOff | undefined): Next<Granted | null> {
    if (handOff === undefined) return now() >= this.deadline ? NOT_GRANTED : ASK
    // `silentFor` counts from the last call that found the ticket in line. A sign of life that is still unanswered may
    // have come after the hand-off, so counting from that one could make the lease seem to last longer than it does.
    const [fence, silentFor] = handOff
    const since = Math.max(this.askedAt, this.keptAt) + silentFor
    // A hand-off that was long on its way, or that the replicas may not have yet, is only a hint to poll.
    const trusted = !this.room.store.replicated && now() - since < this.ttl / 10
    return trusted ? this.#granted(Number(fence), since) : ASK
  }

  #acquire (): Promise<TicketState> {
    const maxWaiters = this.#mayWait ? this.#settings.maxWaiters : 0
    this.#unansweredJoin = this.room.backend.acquire(this.key, this.ticket, this.#settings, maxWaiters)
    return this.unlessInterrupted(this.#unansweredJoin)
  }

  /** A grant that arrives too late to be trusted gets one more chance, since a poll starts its `ttl` afresh. */
  #checkGrant (fence: number): Next<Granted | null> {
    const { ttl } = this
    if (!cameTooLate(this.askedAt, ttl)) return this.#granted(fence, this.askedAt)
    if (this.#hadLateGrant) {
      throw retryAfter(1000, new StoreUnavailable(`The store took longer to confirm a lease than its ttl of ${ttl} ms`))
    }
    this.#hadLateGrant = true
    return ASK
  }

  #granted (fence: number, since: number): Next<Granted> {
    const { key, ticket } = this
    const exclusive = this.#settings.permits === 1
    return { action: 'finish', result: { key, ticket, fence, since, restored: false, exclusive } }
  }

  get #mayWait (): boolean {
    return this.askedAt < this.deadline
  }
}
