import type { Queryable } from '../common/database.js'
import type { Duration } from '../common/durations.js'
import type { Lease, LeaseMap, LeaseSet } from './types.js'

// What users get in place of a `HeldLease` or a `HeldLeaseSet`, so that nobody comes to rely on their other members.

class View {
  readonly #held: Lease | LeaseSet

  constructor (held: Lease | LeaseSet) {
    this.#held = held
  }

  get signal (): AbortSignal {
    return this.#held.signal
  }

  extend (ttl?: Duration): Promise<void> {
    return this.#held.extend(ttl)
  }

  protect (tx: Queryable): Promise<void> {
    return this.#held.protect(tx)
  }

  release (): Promise<boolean> {
    return this.#held.release()
  }

  async [Symbol.asyncDispose] (): Promise<void> {
    await this.#held[Symbol.asyncDispose]()
  }
}

export class LeaseView extends View implements Lease {
  readonly key: string
  readonly fence: number
  readonly #held: Lease

  constructor (held: Lease) {
    super(held)
    this.key = held.key
    this.fence = held.fence
    this.#held = held
  }

  get expiresAt (): number {
    return this.#held.expiresAt
  }

  get handle (): string {
    return this.#held.handle
  }
}

export class LeaseSetView extends View implements LeaseSet {
  readonly leases: LeaseMap

  constructor (held: LeaseSet) {
    super(held)
    this.leases = held.leases
  }
}
