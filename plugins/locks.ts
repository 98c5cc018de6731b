import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { createLocks } from '../core/locks/locks.js'
import { lockDefaults, lockPluginChecks, readLockOptions } from '../core/locks/options.js'
import type { LockOptions, LockPluginOptions, Locks as CoreLocks } from '../core/locks/types.js'
import { decorateLeases, guardDefaults, type LeaseGuards, leaseGuards } from './lease-guard.js'
import { knownOptions } from './options.js'
import { storeOf } from './store.js'

/** Mutexes, semaphores and read/write locks, served in arrival order across instances. */
export interface Locks extends CoreLocks, LeaseGuards<LockOptions> {}

declare module 'fastify' {
  interface FastifyInstance {
    locks: Locks
  }
}

async function addLocks (app: FastifyInstance, given: LockPluginOptions): Promise<void> {
  const { store, backends } = storeOf(app, 'lockPlugin')
  const options = knownOptions(app.log, given, lockPluginChecks)
  const { locks, source } = createLocks(store, backends.locks('lock'), 'lock', options)
  const forGuards = readLockOptions(options, { ...lockDefaults, ...guardDefaults })
  app.decorate('locks', { ...locks, ...leaseGuards(source, (guard) => readLockOptions(guard, forGuards)) })
  decorateLeases(app)
}

/** Adds `app.locks`. Its options are defaults for every call. */
export const lockPlugin: FastifyPluginAsync<LockPluginOptions> = fp(addLocks, {
  name: 'fastify-coordination-locks',
  fastify: '5.x'
})
