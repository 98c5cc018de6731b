import type { FastifyInstance, FastifyPluginAsync, RouteGenericInterface } from 'fastify'
import fp from 'fastify-plugin'
import { type Check, integer, isRecord, valueOrCallback } from '../../core/common/options.js'
import { createLocks } from '../../core/locks/locks.js'
import { lockDefaults, lockPluginChecks, type LockSettings, readLockOptions } from '../../core/locks/options.js'
import type { LockOptions, LockPluginOptions, Locks as CoreLocks } from '../../core/locks/types.js'
import type { Guard, GuardRequest } from '../guard/index.js'
import { knownOptions } from '../options.js'
import { storeOf } from '../store.js'
import { decorateLeases, guardDefaults, type GuardTerms, type KeyOption, leaseGuards } from './guard.js'

interface LockGuardOptions<Route extends RouteGenericInterface> extends KeyOption<Route>, Omit<LockOptions, 'permits'> {
  /** The most holders that this request accepts, itself included. Default: 1. */
  permits?: number | ((request: GuardRequest<Route>) => number | Promise<number>) | undefined
  /** The status of `LOCK_BUSY`, such as 429 for a plan's cap on concurrent requests. Default: 409. */
  statusCode?: number | undefined
}

/** Mutexes, semaphores and read/write locks, served in arrival order across instances. */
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

const errorStatus = integer({ min: 400, max: 599 })
const permitsFor: Check<(request: GuardRequest) => number | Promise<number>> = valueOrCallback(lockPluginChecks.permits)

function readGuardTerms (options: unknown, defaults: LockSettings): GuardTerms<LockSettings> {
  const { statusCode, ...given } = isRecord(options) ? options : {}
  const busyStatus = statusCode === undefined ? undefined : errorStatus(statusCode, 'statusCode')
  if (typeof given.permits !== 'function') return { settings: readLockOptions(given, defaults), busyStatus }
  const permitsOf = permitsFor(given.permits, 'permits')
  const settings = readLockOptions({ ...given, permits: 1 }, defaults)
  return { settings, busyStatus, forRequest: async (request) => ({ ...settings, permits: await permitsOf(request) }) }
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
