import { describe, InvalidId, InvalidOption } from '../common/errors.js'
import { toKey } from '../common/keys.js'
import { assertFunction, integer, readOptions } from '../common/options.js'
import { fromHandle } from '../lease/handle.js'
import { createTaker, type LeaseSource } from '../lease/taker.js'
import { now } from '../runtime/time.js'
import { pageChecks, pageDefaults } from '../store/pages.js'
import type { Store } from '../store/store.js'
import type { LockBackend } from './backend.js'
import { lockStateOf } from './holders.js'
import { lead } from './lead.js'
import { lockDefaults, type LockSettings, readLockOptions } from './options.js'
import { LockSource } from './source.js'
import { isTicket, termsOf } from './ticket.js'
import type { LockOptions, LockPluginOptions, Locks } from './types.js'

export { lead } from './lead.js'
export { type LineSettings, ServiceWaiter } from './service-waiter.js'
export { WaitingRoom } from './waiter.js'

/**
 * Gives the helper for locks. It also gives their source and their defaults, with which a guard or a queue can take
 * leases too.
 */
export function createLocks (
  store: Store, backend: LockBackend, resource: 'lock' | 'slot' | 'consumer', options: LockPluginOptions = {}
): { locks: Locks, source: LeaseSource<LockSettings>, defaults: LockSettings } {
  const defaults = readLockOptions(options, lockDefaults)
  const source = new LockSource(store, backend, resource)
  return { locks: createHelper(source, backend, defaults), source, defaults }
}

function createHelper (source: LockSource, backend: LockBackend, defaults: LockSettings): Locks {
  const { lifecycle } = source.runtime
  const read = (options: LockOptions | undefined): LockSettings => readLockOptions(options, defaults)

  return {
    ...createTaker(source, read),

    async restore (handle) {
      lifecycle.assertUsable()
      if (typeof handle !== 'string') throw new InvalidId(`A handle must be a string, not ${describe(handle)}`)
      const named = fromHandle(handle)
      if (named === undefined || !isTicket(named.ticket)) return null
      const askedAt = now()
      const found = await backend.find(named.key, named.ticket)
      if (found === undefined) return null
      const { fence, remainingMs } = found
      const { ttl } = termsOf(named.ticket)
      const since = askedAt + remainingMs - ttl
      const granted = { ...named, fence, since, restored: true }
      return source.leases.open(granted, { ttl, renew: false, maxHold: Infinity }).view
    },

    async inspect (key) {
      lifecycle.assertUsable()
      return lockStateOf(await backend.inspect(toKey(key, 'The lock key')))
    },

    async list (options) {
      const query = readOptions(options, pageChecks, pageDefaults)
      lifecycle.assertUsable()
      return backend.list({
        ...query,
        async describe (key) {
          const state = lockStateOf(await backend.inspect(key))
          return state.holders.length + state.waiting > 0 ? { key, ...state } : undefined
        }
      })
    },

    async revoke (key, grant) {
      const { fence } = readOptions(grant, { fence: integer() }, {})
      lifecycle.assertUsable()
      return backend.revoke(toKey(key, 'The lock key'), fence)
    },

    lead (key, fn, options) {
      lifecycle.assertUsable()
      assertFunction(fn)
      const settings = read(options)
      if (options !== undefined && 'wait' in options) {
        throw new InvalidOption('Option "wait" does not apply to lead(), which waits until it is stopped')
      }
      return lead(source, toKey(key, 'The lock key'), fn, settings)
    }
  }
}
