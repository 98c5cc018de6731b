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
  /** Unset if the backend's leases cannot be restored. */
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

  noteLent (ticket: Ticket, lease: HeldLease): void {
    if (this.#held.has(lease)) this.#copies?.add(ticket, lease)
  }

  /** Takes a ticket out of the store in the background, which may have it for `forMs` more. */
  withdraw (key: string, ticket: Ticket, forMs: number, copied = false): void {
    if (!this.runtime.lifecycle.closed) void this.runtime.retryInBackground(() => this.backend.release(key, ticket, copied), forMs)
  }

  /** Nobody would renew them any more. A lease with `renew: false` is meant to outlive its request, and stays. */
  async #close (): Promise<void> {
    const renewed = this.#held.list().filter((lease) => lease.renewed)
    await Promise.all(renewed.map((lease) => {
      lease.askToStop(closingError())
      return lease.finish()
    }))
  }
}
