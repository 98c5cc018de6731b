import { describe, retryAfter, StoreUnavailable, TooManyWaiters } from '../common/errors.js'
import { unlessAborted } from '../common/promises.js'
import type { Resource } from '../common/telemetry.js'
import { now } from '../runtime/time.js'
import { closingError } from '../runtime/lifecycle.js'
import { renewalTime, safetyMargin } from '../runtime/renewal.js'
import type { Store } from '../store/store.js'
import { Wait } from '../runtime/wait.js'
import type { Answer, Grant, LockBackend } from './backend.js'
import type { Ticket } from '../lease/backend.js'
import { Copies } from '../lease/copies.js'
import type { HeldLease } from '../lease/lease.js'
import { Leases } from '../lease/leases.js'
import type { LockSettings } from './options.js'
import type { LeaseSource } from '../lease/taker.js'
import { makeTicket, topicOf } from './ticket.js'

/** Gets leases by standing in a key's line. */
export class Line implements LeaseSource<LockSettings> {
  readonly store: Store
  readonly runtime: Store
  readonly resource: Resource
  readonly leases: Leases
  readonly #backend: LockBackend

  constructor (store: Store, backend: LockBackend, resource: Resource) {
    this.store = this.runtime = store
    this.resource = resource
    this.leases = new Leases(store, backend, resource, new Copies(store, backend))
    this.#backend = backend
  }

  async take (key: string, settings: LockSettings): Promise<HeldLease | null> {
    const { store } = this
    const { ttl, signal } = settings
    const wasClosing = store.lifecycle.closing
    let askedAt = now()
    const deadline = askedAt + settings.wait
    let ticket = makeTicket(store.newToken(), settings)
    let asking = this.#join(key, ticket, settings, settings.wait > 0)
    let joining = true
    let staleGrants = 0
    let wait: Wait | undefined

    try {
      for (;;) {
        const answer = await (wait?.during(asking) ?? unlessAborted(asking, signal))

        if (answer === false) {
          if (joining && askedAt < deadline) throw retryAfter(1000, new TooManyWaiters(`The lock ${describe(key)} has too many waiters`))
          if (joining) return null
          // Dropped from the line, as after a freeze. A new ticket makes sure that no old message is believed.
          askedAt = now()
          ticket = makeTicket(store.newToken(), settings)
          asking = this.#join(key, ticket, settings, askedAt < deadline)
          joining = true
          wait?.listen(topicOf(ticket))
          continue
        }

        if (typeof answer === 'string') {
          if (now() - askedAt < ttl - safetyMargin(ttl)) return this.#open(key, ticket, answer, askedAt, settings)
          if (++staleGrants > 1) throw new StoreUnavailable(`The store took longer to confirm a lease than its ttl of ${ttl} ms`)
        } else {
          if (store.lifecycle.closing && !wasClosing) throw closingError()
          joining = false
          // Nobody's request waits for a slot, so its span would hang under whichever one happened to wake the queue.
          wait ??= new Wait(store, { topic: topicOf(ticket), signal, resource: this.resource === 'slot' ? undefined : this.resource })
          const grant = await wait.sleep(Math.min(now() + answer, renewalTime(askedAt, ttl), deadline)) as Grant | undefined
          // A message that was long on its way, or that replicas may not have yet, is only a hint to ask.
          if (grant !== undefined && !store.replicated && now() - askedAt - grant[1] < ttl / 10) {
            return this.#open(key, ticket, grant[0], askedAt + grant[1], settings)
          }
          if (grant === undefined && now() >= deadline) {
            this.leases.withdraw(key, ticket, ttl)
            return null
          }
        }

        askedAt = now()
        asking = this.#backend.poll(key, ticket)
        joining = false
      }
    } catch (error) {
      const withdraw = (): void => this.leases.withdraw(key, ticket, ttl)
      withdraw()
      // A request that has to be sent again can arrive after its own withdrawal.
      if (joining && signal?.aborted === true) asking.then(withdraw, withdraw)
      throw error
    } finally {
      wait?.end()
    }
  }

  #join (key: string, ticket: Ticket, settings: LockSettings, mayWait: boolean): Promise<Answer> {
    return this.#backend.acquire(key, ticket, settings, mayWait ? settings.maxWaiters : 0)
  }

  #open (key: string, ticket: Ticket, fence: string, since: number, settings: LockSettings): HeldLease {
    return this.leases.open({ key, ticket, fence: Number(fence), since, restored: false }, settings)
  }
}
