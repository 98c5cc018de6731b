import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { knownOptions } from '../core/common/options.js'
import { storeOf } from './store.js'
import type { Store } from '../core/runtime/runtime.js'
import { decorateLeases, leaseGuards } from './lease-guard.js'
import { Line } from '../core/locks/line.js'
import { createHelper } from '../core/locks/locks.js'
import { MemoryLocks } from '../core/locks/memory.js'
import { guardDefaults, lockDefaults, lockPluginChecks, readLockOptions } from '../core/locks/options.js'
import { RedisLocks } from '../core/locks/redis.js'
import type { LeaseMap, LockPluginOptions, Locks } from '../core/locks/types.js'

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
