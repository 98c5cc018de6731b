import type { FastifyInstance, FastifyPluginAsync, RouteGenericInterface } from 'fastify'
import fp from 'fastify-plugin'
import { errorStatus, isRecord, valueOrCallback } from '../../core/common/options.js'
import { createLocks } from '../../core/locks/locks.js'
import { lockDefaults, lockPluginChecks, type LockSettings, readLockOptions } from '../../core/locks/options.js'
import type { LockOptions, LockPluginOptions, Locks as CoreLocks } from '../../core/locks/types.js'
import type { Guard, GuardRequest } from '../guard/index.js'
import { knownOptions } from '../options.js'
import { storeOf } from '../store.js'
import { decorateLeases, guardDefaults, type GuardTerms, type KeyOption, leaseGuards } from './guard.js'

type ForRequest<Route extends RouteGenericInterface> = (request: GuardRequest<Route>) => number | Promise<number>

interface LockGuardOptions<Route extends RouteGenericInterface>
  extends KeyOption<Route>, Omit<LockOptions, 'permits' | 'priority'> {
  /** The most holders that this request accepts, itself included. Default: 1. */
  permits?: number | ForRequest<Route> | undefined
  /** From -1,000 to 1,000. The request passes the waiters of a lower priority. Default: 0. */
  priority?: number | ForRequest<Route> | undefined
  /** The status of `LOCK_BUSY`, such as 429 for a plan's cap on concurrent requests. Default: 409. */
  statusCode?: number | undefined
}

/** Mutexes, semaphores and read/write locks, served by priority and then arrival, across instances. */
export interface Locks extends CoreLocks {
  /** A `preHandler` that holds a key for the request, or refuses it with `LOCK_BUSY`. */
  guard<Route extends RouteGenericInterface = RouteGenericInterface> (options: LockGuardOptions<Route>): Guard
}

declare module 'fastify' {
  interface FastifyInstance {
    locks: Locks
  }
}

const defaultsOf = new WeakMap<object, LockSettings>()

/** The defaults of the locks in `app`'s scope, or the usual ones if it has none. */
export function lockDefaultsOf (app: FastifyInstance): LockSettings {
  return defaultsOf.get(app.locks) ?? lockDefaults
}

function readGuardTerms (options: unknown, defaults: LockSettings): GuardTerms<LockSettings> {
  const { statusCode, ...given } = isRecord(options) ? options : {}
  const busyStatus = statusCode === undefined ? undefined : errorStatus(statusCode, 'statusCode')
  const callbacks = (['permits', 'priority'] as const)
    .filter((name) => typeof given[name] === 'function')
    .map((name) => [name, valueOrCallback(lockPluginChecks[name])(given[name], name)] as const)
  // A stand-in for each callback lets the other options be checked now.
  const settings = readLockOptions({ ...given, ...Object.fromEntries(callbacks.map(([name]) => [name, 1])) }, defaults)
  if (callbacks.length === 0) return { settings, busyStatus }

  async function forRequest (request: GuardRequest): Promise<LockSettings> {
    const own = { ...settings }
    for (const [name, valueFor] of callbacks) own[name] = await valueFor(request)
    return own
  }
  return { settings, busyStatus, forRequest }
}

async function addLocks (app: FastifyInstance, given: LockPluginOptions): Promise<void> {
  const { store, backends } = storeOf(app, 'lockPlugin')
  const options = knownOptions(given, lockPluginChecks)
  const { locks, source, defaults } = createLocks(store, backends.locks('lock'), 'lock', options)
  const forGuards = readLockOptions(options, { ...lockDefaults, ...guardDefaults })
  app.decorate('locks', { ...locks, ...leaseGuards(source, (guard) => readGuardTerms(guard, forGuards)) })
  defaultsOf.set(app.locks, defaults)
  decorateLeases(app)
}

/** Adds `app.locks`. Its options are defaults for every call. */
export const lockPlugin: FastifyPluginAsync<LockPluginOptions> = fp(addLocks, {
  name: 'fastify-coordination-locks',
  fastify: '5.x'
})
