import type { FastifyInstance, RouteGenericInterface } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import type { Key } from '../../core/common/keys.js'
import { callback, isRecord } from '../../core/common/options.js'
import { LeasesByKey } from '../../core/lease/lease-set.js'
import { HeldLease } from '../../core/lease/lease.js'
import type { LeaseSettings } from '../../core/lease/options.js'
import { type LeaseSource, lockBusy, takeAny } from '../../core/lease/taker.js'
import type { LeaseMap } from '../../core/lease/types.js'
import { closingError } from '../../core/runtime/lifecycle.js'
import { createGuard, type Guard, type GuardDescription, type GuardRequest, UNAVAILABLE } from '../guard/index.js'
import { isFirstInScope } from '../scope.js'

export interface KeyOption<Route extends RouteGenericInterface> {
  /** The key, or the keys, to hold until the handler has ended. */
  key: (request: GuardRequest<Route>) => Key | readonly Key[] | Promise<Key | readonly Key[]>
}

export interface LeaseGuards<Options> {
  /** A `preHandler` that holds a key for the request, or refuses it with `LOCK_BUSY`. */
  guard<Route extends RouteGenericInterface = RouteGenericInterface> (options: KeyOption<Route> & Options): Guard
}

declare module 'fastify' {
  interface FastifyRequest {
    /** The lease of each key that a lock guard holds for this request. */
    readonly leases: LeaseMap
  }
}

/** A guard has defaults of its own: a request should not wait unasked, nor hold a lock for ever if it hangs. */
export const guardDefaults = { wait: 0, maxHold: 300_000 }

const kLeases = Symbol('fastify-coordination.leases')
const leasesOfRequests = new WeakMap<object, LeasesByKey>()

function leasesOf (request: object): LeasesByKey {
  const leases = leasesOfRequests.get(request) ?? new LeasesByKey()
  leasesOfRequests.set(request, leases)
  return leases
}

/** `request.leases` is a getter, so that a request without a lock guard pays nothing. */
export function decorateLeases (app: FastifyInstance): void {
  if (isFirstInScope(app, kLeases)) app.decorateRequest('leases', { getter () { return leasesOf(this) } })
}

/** What a guard's options other than `key` come to. */
export interface GuardTerms<Settings> {
  settings: Settings
  /** Gives the settings, if they depend on the request. */
  forRequest?: (request: GuardRequest) => Promise<Settings>
  /** The status of `LOCK_BUSY`, if it is to differ from the error's own. */
  busyStatus?: number | undefined
}

/** `read` checks the options other than `key`, and fills in the defaults. */
export function leaseGuards<Options, Settings extends LeaseSettings> (
  source: LeaseSource<Settings>, read: (options: unknown) => GuardTerms<Settings>
): LeaseGuards<Options> {
  const { lifecycle } = source.runtime

  return {
    guard<Route extends RouteGenericInterface> (options: KeyOption<Route> & Options) {
      if (!isRecord(options)) throw new InvalidOption('A lock guard needs options with a "key" function')
      const { key, ...rest } = options
      const keyOf = callback<KeyOption<Route>['key']>()(key, 'key')
      const terms = read(rest)

      return createGuard<Route>(lifecycle, async (request, _reply, guarded) => {
        const keys = await keyOf(request)
        const settings = terms.forRequest === undefined ? terms.settings : await terms.forRequest(request)
        const wait = lifecycle.closing ? 0 : settings.wait
        const signal = wait === 0 ? settings.signal : either(guarded.signal, settings.signal)
        const held = await takeAny(source, keys, { ...settings, wait, signal })
        if (held === null) throw wait < settings.wait ? closingError() : await lockBusy(source, keys, terms.busyStatus)

        guarded.add({
          onEnd: () => held.finish(), interrupt: (reason) => held.interrupt(reason), patience: settings.maxHold
        })
        held.logTo(request.log)
        const leases = held instanceof HeldLease ? [held.view] : held.leases.values()
        for (const lease of leases) leasesOf(request).set(lease.key, lease)
      }, describeGuard(terms))
    }
  }
}

function describeGuard ({ settings, busyStatus = 409 }: GuardTerms<LeaseSettings>): GuardDescription {
  const busy = { status: busyStatus, code: 'LOCK_BUSY', meaning: 'Another request holds the lock.', retry: true }
  const hasLine = settings.wait > 0 && 'maxWaiters' in settings
  return { refusals: [busy, UNAVAILABLE.store, ...hasLine ? [UNAVAILABLE.line] : []] }
}

function either (hangUp: AbortSignal, given: AbortSignal | undefined): AbortSignal {
  return given === undefined ? hangUp : AbortSignal.any([hangUp, given])
}
