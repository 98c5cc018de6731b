import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { knownOptions } from '../core/options.js'
import { storeOf } from '../store/index.js'
import type { Store } from '../store/store.js'
import { decorateLeases, leaseGuards } from './guard.js'
import { Line } from './line.js'
import { createHelper } from './locks.js'
import { MemoryLocks } from './memory.js'
import { guardDefaults, lockDefaults, lockPluginChecks, readLockOptions } from './options.js'
import { RedisLocks } from './redis.js'
import type { LeaseMap, LockPluginOptions, Locks } from './types.js'

declare module 'fastify' {
  interface FastifyInstance {
    locks: Locks
  }

  interface FastifyRequest {
    /** The lease of each key that a lock guard holds for this request. */
    readonly leases: LeaseMap
  }
}

/** A locks helper whose keys are apart from those of every other `space`. */
export function createLocks (store: Store, space: 'lock' | 'slot', options: LockPluginOptions = {}): Locks {
  const backend = store.redis === undefined ? new MemoryLocks(store) : new RedisLocks(store.redis, space)
  const line = new Line(store, backend, space)
  const forGuards = readLockOptions(options, { ...lockDefaults, ...guardDefaults })
  return {
    ...createHelper(line, backend, readLockOptions(options, lockDefaults)),
    ...leaseGuards(line, (given) => readLockOptions(given, forGuards))
  }
}

/** Adds `app.locks`. Its options are defaults for every call. */
export const lockPlugin: FastifyPluginAsync<LockPluginOptions> = fp(async (app: FastifyInstance, options: LockPluginOptions) => {
  app.decorate('locks', createLocks(storeOf(app, 'lockPlugin'), 'lock', knownOptions(app.log, options, lockPluginChecks)))
  decorateLeases(app)
}, { name: 'fastify-coordination-locks', fastify: '5.x' })
