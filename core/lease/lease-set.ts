import type { Queryable } from '../common/database.js'
import type { Duration } from '../common/durations.js'
import type { Key } from '../common/keys.js'
import type { Logger } from '../common/logger.js'
import { onAbort } from '../common/promises.js'
import { checkedController } from '../common/signals.js'
import type { Held, HeldLease } from './lease.js'
import { protect } from './protection.js'
import type { Lease, LeaseMap, LeaseSet } from './types.js'
import { LeaseSetView } from './views.js'

export class LeasesByKey extends Map<string, Lease> implements LeaseMap {
  override get (key: Key): Lease | undefined {
    return super.get(String(key))
  }

  override has (key: Key): boolean {
    return super.has(String(key))
  }
}

/** The leases of an array of keys, which are extended and released together. */
export class HeldLeaseSet implements LeaseSet, Held<LeaseSet> {
  readonly leases: LeaseMap
  readonly view: LeaseSet
  readonly #members: readonly HeldLease[]
  #controller: AbortController | undefined

  constructor (members: readonly HeldLease[]) {
    this.#members = members
    this.leases = new LeasesByKey(members.map((lease) => [lease.key, lease.view]))
    this.view = new LeaseSetView(this)
  }

  get signal (): AbortSignal {
    if (this.#controller !== undefined) return this.#controller.signal
    const controller = checkedController(() => this.loss)
    for (const lease of this.#members) onAbort(lease.signal, (reason) => controller.abort(reason))
    this.#controller = controller
    return controller.signal
  }

  get loss (): Error | undefined {
    return this.#members.find((lease) => lease.loss !== undefined)?.loss
  }

  async extend (ttl?: Duration): Promise<void> {
    await Promise.all(this.#members.map((lease) => lease.extend(ttl)))
  }

  protect (tx: Queryable): Promise<void> {
    return protect(this.#members, tx)
  }

  async release (): Promise<boolean> {
    return (await Promise.all(this.#members.map((lease) => lease.release()))).every(Boolean)
  }

  async [Symbol.asyncDispose] (): Promise<void> {
    await this.finish()
  }

  async finish (): Promise<void> {
    await Promise.all(this.#members.map((lease) => lease.finish()))
  }

  interrupt (reason: Error): void {
    for (const lease of this.#members) lease.interrupt(reason)
  }

  logTo (log: Logger): void {
    for (const lease of this.#members) lease.logTo(log)
  }
}
