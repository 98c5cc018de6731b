import { type Queryable, rowId } from '../common/database.js'
import { InvalidOption } from '../common/errors.js'
import type { Runtime } from '../runtime/runtime.js'

/** What `protect` needs of a lease. */
export interface Protectable {
  readonly key: string
  readonly fence: number
  readonly ttl: number
  readonly exclusive: boolean
  readonly grantedBy: { readonly runtime: Runtime, readonly resource: string }
  /** Throws `LOCK_LOST` if the lease is known to be over. */
  assertHeld (): void
  extend (ttl: number): Promise<void>
}

/** Makes `tx` the only open transaction of any holder of these leases, which one source has granted together. */
export async function protect (leases: readonly Protectable[], tx: Queryable): Promise<void> {
  const [first] = leases
  if (first === undefined) return
  if (!first.exclusive) {
    throw new InvalidOption('protect() needs an exclusive lease. With "shared" or "permits" above 1, other holders may '
      + 'write at the same time.')
  }
  const { runtime, resource } = first.grantedBy
  const database = runtime.databaseFor('protect')
  const assertAllHeld = (): void => leases.forEach((lease) => lease.assertHeld())
  assertAllHeld()
  const fences = leases.map(({ key, fence }) => ({ id: rowId(resource, runtime.namespaceName, key), fence }))
  // A higher fence is normally that of a later holder, but a clock that was ahead can have left it behind. The store
  // knows which it is. The shortest extension asks it without changing the lease.
  if (!await database.protect(tx, fences, first.ttl)) await Promise.all(leases.map((lease) => lease.extend(1)))
  assertAllHeld()
}
