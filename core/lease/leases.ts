import { Bag } from '../common/bag.js'
import type { Resource } from '../common/telemetry.js'
import { closingError } from '../runtime/lifecycle.js'
import type { RenewalSettings } from '../runtime/renewal.js'
import type { Runtime } from '../runtime/runtime.js'
import type { LeaseBackend, Ticket } from './backend.js'
import type { Copies } from './copies.js'
import { type Granted, HeldLease, type LeaseRegistry } from './lease.js'

/** The leases that this instance was granted by one backend. */
export class Leases implements LeaseRegistry {
  readonly runtime: Runtime
  readonly backend: LeaseBackend
  readonly resource: Resource
  readonly #held = new Bag<HeldLease>()
  /** This is unset if the backend's leases cannot be restored. */
  readonly #copies: Copies | undefined

  constructor (runtime: Runtime, backend: LeaseBackend, resource: Resource, copies?: Copies) {
    this.runtime = runtime
    this.backend = backend
    this.resource = resource
    this.#copies = copies
    runtime.lifecycle.onFinish(() => this.#close())
  }

  open (granted: Granted, settings: RenewalSettings): HeldLease {
    const lease = new HeldLease(this, granted, settings)
    if (granted.restored) this.#copies?.add(granted.ticket, lease)
    else this.#held.add(lease)
    return lease
  }

  forget (ticket: Ticket, lease: HeldLease): void {
    if (this.#held.delete(lease)) lease.recordHold?.()
    this.#copies?.delete(ticket, lease)
  }

  watchCopies (ticket: Ticket, lease: HeldLease): void {
    if (this.#held.has(lease)) this.#copies?.add(ticket, lease)
  }

  /** Ends the lease with this ticket, which the store no longer has. */
  lose (ticket: Ticket): void {
    this.#held.list().find((lease) => lease.has(ticket))?.lose()
  }

  /** Takes a ticket out of the store in the background. It tries for `forMs`, after which the ticket has lapsed. */
  releaseInBackground (key: string, ticket: Ticket, forMs: number, copied = false): void {
    if (this.runtime.lifecycle.closed) return
    void this.runtime.retryInBackground(() => this.backend.release(key, ticket, copied), forMs)
  }

  /** Releases the leases that nobody would renew now. One with `renew: false` stays until it lapses. */
  async #close (): Promise<void> {
    const renewed = this.#held.list().filter((lease) => lease.renewed)
    await Promise.all(renewed.map((lease) => {
      lease.askToStop(closingError())
      return lease.finish()
    }))
  }
}
