import { Closing, describe, InvalidId, InvalidOption } from '../common/errors.js'
import { toKey } from '../common/keys.js'
import { assertFunction, integer, readOptions } from '../common/options.js'
import { ignore, onAbort } from '../common/promises.js'
import { fromHandle } from '../lease/handle.js'
import { createTaker, type LeaseSource, runHolding } from '../lease/taker.js'
import type { Lease } from '../lease/types.js'
import type { Interruptible } from '../runtime/lifecycle.js'
import { now } from '../runtime/time.js'
import { Wait } from '../runtime/wait.js'
import { pageChecks, pageDefaults } from '../store/pages.js'
import type { Store } from '../store/store.js'
import type { LockBackend } from './backend.js'
import { lockStateOf } from './holders.js'
import { lockDefaults, type LockSettings, readLockOptions } from './options.js'
import { LockSource } from './source.js'
import { isTicket, termsOf } from './ticket.js'
import type { Leadership, LockOptions, LockPluginOptions, Locks } from './types.js'

export { type LineSettings, ServiceWaiter } from './service-waiter.js'
export { termsOf } from './ticket.js'
export { WaitingRoom } from './waiter.js'

const LONGEST_PAUSE_MS = 1000

/**
 * Gives the helper for locks. It also gives their source and their defaults, with which a guard or a queue can take
 * leases too.
 */
export function createLocks (
  store: Store, backend: LockBackend, resource: 'lock' | 'slot' | 'consumer', options: LockPluginOptions = {}
): { locks: Locks, source: LeaseSource<LockSettings>, defaults: LockSettings } {
  const defaults = readLockOptions(options, lockDefaults)
  const source = new LockSource(store, backend, resource)
  const { lifecycle } = store
  const read = (options: LockOptions | undefined): LockSettings => readLockOptions(options, defaults)

  const locks: Locks = {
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
      const { ttl, permits } = termsOf(named.ticket)
      const since = askedAt + remainingMs - ttl
      const granted = { ...named, fence, since, restored: true, exclusive: permits === 1 }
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
  return { locks, source, defaults }
}

/** Campaigns for `key` until it is stopped, and calls `fn` each time that this instance becomes the leader. */
export function lead (
  line: LeaseSource<LockSettings>, key: string, fn: (lease: Lease) => unknown, settings: LockSettings
): Leadership {
  const { runtime } = line
  const stopping = new AbortController()
  const { signal } = stopping
  const terms = { ...settings, wait: Infinity, signal, leader: true }
  const candidacy: Interruptible = { interrupt: (reason) => stopping.abort(reason) }
  const stepDown = (): void => candidacy.interrupt(new Closing('This instance has stopped leading'))

  async function leadOnce (): Promise<void> {
    const lease = await line.take(key, terms)
    if (lease === null || signal.aborted) return lease?.finish()
    // The lease stays renewed while `fn` winds down, so that the next leader does not overlap it.
    const stopWatching = onAbort(signal, () => lease.askToStop(signal.reason))
    await runHolding(runtime, lease, fn).finally(stopWatching)
  }

  async function campaign (): Promise<void> {
    runtime.lifecycle.waits.add(candidacy)
    const stopWatching = onAbort(settings.signal, stepDown)
    while (!signal.aborted && !runtime.lifecycle.closing) {
      await leadOnce().catch((err: unknown) => {
        if (!signal.aborted) runtime.log.error({ err, key }, 'fastify-coordination: leading failed; standing again')
      })
      const pause = new Wait(runtime, { signal })
      await pause.sleep(now() + Math.min(settings.ttl, LONGEST_PAUSE_MS)).catch(ignore)
      pause.end()
    }
    stopWatching()
    runtime.lifecycle.waits.delete(candidacy)
  }

  const campaigning = campaign()
  return {
    stop () {
      stepDown()
      return campaigning
    }
  }
}
