import type { Queryable } from '../common/database.js'
import type { Duration } from '../common/durations.js'
import { aboutKey, LockLost } from '../common/errors.js'
import type { Logger } from '../common/logger.js'
import { soon } from '../common/promises.js'
import { type Resource, telemetry } from '../common/telemetry.js'
import { type Loss, type Prolonged, type Renewable, Renewal, type RenewalSettings } from '../runtime/renewal.js'
import type { Runtime } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'
import type { LeaseBackend, Ticket } from './backend.js'
import { toHandle } from './handle.js'
import { leaseChecks } from './options.js'
import { protect, type Protectable } from './protection.js'
import type { Lease } from './types.js'
import { LeaseView } from './views.js'

const LOSSES: Record<Loss, string> = {
  lapsed: 'it was not renewed in time',
  gone: 'the store no longer has it, as after a revoke',
  maxHold: 'it was held for longer than maxHold'
}

/** What `run` and the guard need of a lease or of a set of leases. */
export interface Held<View> {
  /** The object that users get. */
  readonly view: View
  /** Why the lease can no longer be trusted. It is unset while the lease is valid. */
  readonly loss: Error | undefined
  /** Aborts the signal, stops renewing and leaves the lease to lapse. */
  interrupt (reason: Error): void
  /**
   * Releases the lease, and logs a failure to do so. If the store no longer had the lease, `loss` says so afterwards.
   */
  finish (): Promise<void>
}

/** What the store has granted, from which a lease is opened. */
export interface Granted {
  key: string
  ticket: Ticket
  fence: number
  /** A moment of `now()` no later than the one from which the store counts the `ttl`. */
  since: number
  /** Whether the lease came from a handle, so that another copy may exist. */
  restored: boolean
  /** Whether the lease was asked for with one permit. */
  exclusive: boolean
}

/** Whatever keeps track of a lease from its grant to its end. */
export interface LeaseRegistry {
  readonly runtime: Runtime
  readonly backend: LeaseBackend
  readonly resource: Resource
  /** A lease calls this when it has ended, and may call it again. */
  forget (ticket: Ticket, lease: HeldLease): void
  /** A lease calls this when it gives out its handle, after which it can be released elsewhere. */
  watchCopies (ticket: Ticket, lease: HeldLease): void
  /** Takes a ticket out of the store in the background. */
  releaseInBackground (key: string, ticket: Ticket, forMs: number, copied: boolean): void
}

/** A lease from its grant to its end. Its `Renewal` keeps it alive and notices when it is lost. */
export class HeldLease implements Lease, Held<Lease>, Renewable, Protectable {
  readonly key: string
  readonly fence: number
  readonly exclusive: boolean
  readonly view: Lease
  /** Records how long the lease was held. It is unset without telemetry. */
  readonly recordHold: (() => void) | undefined
  /**
   * Prolongs something that must last as long as the lease, at each renewal. If it gives a promise, the renewal counts
   * only once that has resolved.
   */
  alsoProlong: (() => Promise<void> | undefined) | undefined
  readonly #leases: LeaseRegistry
  readonly #ticket: Ticket
  /** Whether the lease came from a handle or has given out its own, so that it may have copies. */
  #copied: boolean
  #settings: RenewalSettings
  #renewal: Renewal
  #log: Logger
  #released = false

  constructor (leases: LeaseRegistry, granted: Granted, settings: RenewalSettings) {
    const { key, ticket, fence, since, restored, exclusive } = granted
    this.key = key
    this.fence = fence
    this.exclusive = exclusive
    this.view = new LeaseView(this)
    this.recordHold = telemetry?.holding(leases.resource)
    this.#leases = leases
    this.#log = leases.runtime.log
    this.#ticket = ticket
    this.#copied = restored
    this.#settings = settings
    this.#renewal = new Renewal(leases.runtime.clock, this, settings, since)
  }

  get signal (): AbortSignal {
    return this.#renewal.signal
  }

  get expiresAt (): number {
    return Math.round(Date.now() + this.#renewal.lapsesAt - now())
  }

  get handle (): string {
    this.#copied = true
    this.#leases.watchCopies(this.#ticket, this)
    return toHandle(this.key, this.#ticket)
  }

  get loss (): Error | undefined {
    return this.#renewal.reason
  }

  get renewed (): boolean {
    return this.#settings.renew
  }

  get ttl (): number {
    return this.#settings.ttl
  }

  get grantedBy (): LeaseRegistry {
    return this.#leases
  }

  async extend (ttl?: Duration): Promise<void> {
    const ms = ttl === undefined ? this.#settings.ttl : leaseChecks.ttl(ttl, 'ttl')
    if (!await this.#renewal.extend(ms)) this.assertHeld()
  }

  assertHeld (): void {
    if (this.#renewal.active) return
    throw this.loss instanceof LockLost ? this.loss : this.#lost(this.loss?.message ?? 'it was released')
  }

  protect (tx: Queryable): Promise<void> {
    return protect([this], tx)
  }

  release (): Promise<boolean> {
    if (this.#released) return Promise.resolve(false)
    const trusted = this.#renewal.reason === undefined
    this.#renewal.stop()
    this.#released = true
    this.#leases.forget(this.#ticket, this)
    const releasing = this.#leases.backend.release(this.key, this.#ticket, this.#copied)
    return releasing.then((held) => held && trusted, (error: unknown) => {
      this.#released = false
      this.#leases.releaseInBackground(this.key, this.#ticket, this.#renewal.lapsesAt - now(), this.#copied)
      throw error
    })
  }

  async [Symbol.asyncDispose] (): Promise<void> {
    await this.finish()
  }

  async finish (): Promise<void> {
    if (this.#released || this.#leases.runtime.lifecycle.closed) return
    try {
      const held = await this.release()
      // A release that arrives after the lease would have lapsed says nothing about the time before it.
      if (!held && this.loss === undefined && now() < this.#renewal.lapsesAt) this.#renewal.abort(this.onLoss('gone'))
    } catch (err) {
      this.#log.warn({ err, key: this.key }, 'fastify-coordination: could not release a lock, which will lapse')
    }
  }

  interrupt (reason: Error): void {
    this.#leases.forget(this.#ticket, this)
    this.#renewal.interrupt(reason)
  }

  /** Sends the lease's warnings to `log`, which is that of the request that holds it. */
  logTo (log: Logger): void {
    this.#log = log
  }

  /** Aborts the signal but goes on renewing, so that the work can wind down under the lock. */
  askToStop (reason: Error): void {
    this.#renewal.askToStop(reason)
  }

  has (ticket: Ticket): boolean {
    return ticket === this.#ticket
  }

  lose (): void {
    this.#renewal.lose('gone')
  }

  /** Starts a whole `ttl` under other settings. Call it only before anyone has read the signal. */
  async restart (settings: RenewalSettings): Promise<void> {
    const since = now()
    await this.extend(settings.ttl)
    // The lease may have been revoked since the answer came, which a new renewal would not know.
    if (this.loss !== undefined) throw this.loss
    this.#renewal.stop()
    this.#settings = settings
    this.#renewal = new Renewal(this.#leases.runtime.clock, this, settings, since)
  }

  prolong (ttl: number, timeLeft: number): Prolonged {
    const held = this.#leases.backend.renew(this.key, this.#ticket, ttl, timeLeft)
    const other = this.alsoProlong?.()
    return other === undefined ? held : Promise.all([held, other]).then(([stillHeld]) => stillHeld)
  }

  onLoss (loss: Loss): Error {
    this.#leases.forget(this.#ticket, this)
    // The lease may have been revoked. This release tells the store that its signal has aborted, which happens as this
    // method returns.
    if (loss === 'gone' && !this.#released && !this.#copied) {
      soon(() => this.#leases.releaseInBackground(this.key, this.#ticket, this.#renewal.lapsesAt - now(), false))
    }
    const error = this.#lost(LOSSES[loss])
    if (this.renewed) {
      telemetry?.lost(this.#leases.resource, loss)
      this.#log.warn({ key: this.key, fence: this.fence, loss }, 'fastify-coordination: a lease was lost')
    }
    return error
  }

  #lost (why: string): Error {
    return new LockLost(`The lease is lost: ${why}`, aboutKey(this.key))
  }
}
