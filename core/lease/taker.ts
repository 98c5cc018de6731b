import { aboutKey, InvalidId, InvalidOption, LockBusy, LockLost, retryAfter } from '../common/errors.js'
import { type Key, toKey } from '../common/keys.js'
import { assertFunction } from '../common/options.js'
import { type Resource, telemetry } from '../common/telemetry.js'
import type { Runtime } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'
import type { Held, HeldLease } from './lease.js'
import { HeldLeaseSet } from './lease-set.js'
import type { LeaseSettings } from './options.js'
import type { LeaseOf, LeaseOptions, LeaseTaker } from './types.js'

const MAX_KEYS = 1000

/** Whatever grants leases: the store's line, or a majority of servers. */
export interface LeaseSource<Settings extends LeaseSettings> {
  readonly runtime: Runtime
  readonly resource: Resource
  /** Says who holds the keys, where that can be known. */
  readonly holders?: { describe (keys: string[]): Promise<string> }
  /** Gives `null` if the key was still busy after `settings.wait`. */
  take (key: string, settings: Settings): Promise<HeldLease | null>
}

/** The cause names the key and its holders for the log. They stay out of the message, which HTTP clients see. */
export async function lockBusy<Settings extends LeaseSettings> (
  source: LeaseSource<Settings>, keys: unknown, statusCode?: number
): Promise<Error> {
  const names = [keys].flat().map((key) => toKey(key, 'The lock key'))
  const held = await source.holders?.describe(names)
  const message = Array.isArray(keys) ? 'One of the locks is busy' : 'The lock is busy'
  const error = retryAfter(1000, new LockBusy(message, held ? { cause: new Error(held) } : aboutKey(names.join(', '))))
  error.statusCode = statusCode ?? error.statusCode
  return error
}

/** Takes a key or an array of keys. */
export function takeAny<Settings extends LeaseSettings> (
  source: LeaseSource<Settings>, keys: unknown, settings: Settings
): Promise<HeldLease | HeldLeaseSet | null> {
  source.runtime.lifecycle.assertUsable()
  settings.signal?.throwIfAborted()
  const taking = Array.isArray(keys)
    ? takeSet(source, keys, settings)
    : source.take(toKey(keys, 'The lock key'), settings)
  telemetry?.asking(source.resource, taking)
  return taking
}

/**
 * Waits for one key at a time, in sorted order, and after each takes those that follow it and are free. A caller that
 * waits holds only earlier keys, which rules out a deadlock. `wait` is for the whole set.
 */
async function takeSet<Settings extends LeaseSettings> (
  source: LeaseSource<Settings>, keys: unknown[], settings: Settings
): Promise<HeldLeaseSet | null> {
  if (keys.length === 0 || keys.length > MAX_KEYS) {
    throw new InvalidId(`An array of lock keys must have 1 to ${MAX_KEYS} keys, not ${keys.length}`)
  }
  const sorted = [...new Set(Array.from(keys, (key) => toKey(key, 'A lock key')))].sort()
  const deadline = now() + settings.wait
  const leases: HeldLease[] = []
  let complete = false
  try {
    let reach = sorted.length
    for (let key = sorted[0]; key !== undefined; key = sorted[leases.length]) {
      // The first keys are renewed in any case, or they could lapse during the wait for the last.
      const lease = await source.take(key, { ...settings, renew: true, wait: Math.max(0, deadline - now()) })
      if (lease === null) return null
      leases.push(lease)
      const following = sorted.slice(leases.length, leases.length + reach)
      // A single remaining key takes one round trip either way, and gets its place in line sooner without a try.
      if (following.length < 2) continue
      const free = await takeWhileFree(source, following, { ...settings, renew: true, wait: 0 })
      leases.push(...free)
      // The next try reaches twice as far as this one got. Otherwise many busy keys would cost a number of calls that
      // grows with their square.
      reach = 2 * (free.length + 1)
    }
    if (!settings.renew) await Promise.all(leases.map((lease) => lease.restart(settings)))
    const set = new HeldLeaseSet(leases)
    if (set.loss !== undefined) throw set.loss
    settings.signal?.throwIfAborted()
    complete = true
    return set
  } finally {
    if (!complete) giveBack(leases)
  }
}

/** Tries all the keys at once. Gives the leases of those before the first busy one, and keeps no other. */
async function takeWhileFree<Settings extends LeaseSettings> (
  source: LeaseSource<Settings>, keys: string[], settings: Settings
): Promise<HeldLease[]> {
  const tries = await Promise.allSettled(keys.map((key) => source.take(key, settings)))
  const leases = tries.map((tried) => tried.status === 'fulfilled' ? tried.value : null)
  const failure = tries.find((tried) => tried.status === 'rejected')
  const firstUnwanted = failure === undefined ? leases.indexOf(null) : 0
  if (firstUnwanted !== -1) giveBack(leases.splice(firstUnwanted))
  if (failure !== undefined) throw failure.reason
  return leases.filter((lease) => lease !== null)
}

/**
 * Releases leases without waiting, since a silent store would cost the caller a second time-out. Later calls still
 * queue up behind the releases.
 */
function giveBack (leases: (HeldLease | null)[]): void {
  for (const lease of leases) void lease?.finish()
}

/** Calls `fn` as work that `app.close()` waits for, and then releases. */
export async function runHolding<View, T> (
  { lifecycle }: Runtime, held: Held<View>, fn: (lease: View) => T
): Promise<Awaited<T>> {
  let outcome: { value: Awaited<T> } | { error: unknown }
  lifecycle.beginWork(held)
  try {
    outcome = { value: await fn(held.view) }
  } catch (error) {
    outcome = { error }
  }
  await held.finish()
  lifecycle.endWork(held)

  const { loss } = held
  if (loss !== undefined) throw new LockLost(loss.message, { cause: 'error' in outcome ? outcome.error : loss.cause })
  if ('error' in outcome) throw outcome.error
  return outcome.value
}

/** The public ways to take a lease from `source`. `read` checks a call's options and fills in the defaults. */
export function createTaker<Options extends LeaseOptions, Settings extends LeaseSettings> (
  source: LeaseSource<Settings>, read: (options: Options | undefined) => Settings
): LeaseTaker<Options> {
  const take = <Keys>(keys: Keys, settings: Settings): Promise<Held<LeaseOf<Keys>> | null> =>
    takeAny(source, keys, settings) as Promise<Held<LeaseOf<Keys>> | null>

  return {
    async acquire (keys, options) {
      const held = await take(keys, read(options))
      if (held === null) throw await lockBusy(source, keys)
      return held.view
    },

    async tryAcquire (keys, options) {
      const settings = read(options)
      if (options?.wait !== undefined && settings.wait > 0) {
        throw new InvalidOption('Option "wait" does not apply to tryAcquire(), which never waits. Use acquire().')
      }
      return (await take(keys, { ...settings, wait: 0 }))?.view ?? null
    },

    async run<Keys extends Key | readonly Key[], T> (
      keys: Keys, fn: (lease: LeaseOf<Keys>) => T, options?: Options
    ): Promise<Awaited<T>> {
      assertFunction(fn)
      const held = await take(keys, read(options))
      if (held === null) throw await lockBusy(source, keys)
      return await runHolding(source.runtime, held, fn)
    }
  }
}
