import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { createTaker } from '../../core/lease/taker.js'
import type { LeaseOptions } from '../../core/lease/types.js'
import { readLeaseOptions, redlockChecks, redlockDefaults } from '../../core/redlock/options.js'
import type { Redlock as CoreRedlock, RedlockOptions } from '../../core/redlock/types.js'
import { Runtime } from '../../core/runtime/runtime.js'
import { installGuardHooks } from '../guard/index.js'
import { bootLimitOf, closeWithApp, watchForTelemetry } from '../lifecycle.js'
import { readPluginOptions } from '../options.js'
import { addDatabase } from '../postgres.js'
import { registerClients } from '../redis.js'
import { findStore } from '../store.js'
import { decorateLeases, guardDefaults, type LeaseGuards, leaseGuards } from './guard.js'

/** Exclusive leases that a majority of independent servers hold. Waiters are not ordered. */
export interface Redlock extends CoreRedlock, LeaseGuards<LeaseOptions> {}

declare module 'fastify' {
  interface FastifyInstance {
    redlock: Redlock
  }
}

async function addRedlock (app: FastifyInstance, options: RedlockOptions): Promise<void> {
  const settings = readPluginOptions(options, redlockChecks, redlockDefaults)
  const forGuards = {
    ...settings,
    wait: options.wait === undefined ? guardDefaults.wait : settings.wait,
    maxHold: options.maxHold === undefined ? guardDefaults.maxHold : settings.maxHold
  }

  const startedAt = performance.now()
  const { connectQuorum } = await import('../../core/redlock/servers.js')
  watchForTelemetry(app)
  const runtime = new Runtime(app.log, settings)
  closeWithApp(app, runtime)
  const { quorum, connections } = await connectQuorum(runtime, settings, bootLimitOf(app))
  await registerClients(app, connections)
  await addDatabase(app, runtime, settings, startedAt)
  if (settings.postgres === undefined) runtime.sharesDatabaseOf = () => findStore(app)?.store

  installGuardHooks(app, runtime.lifecycle)
  decorateLeases(app)
  const readGuardOptions = readLeaseOptions(forGuards)
  app.decorate('redlock', {
    ...createTaker(quorum, readLeaseOptions(settings)),
    ...leaseGuards(quorum, (given) => ({ settings: readGuardOptions(given) }))
  })
}

/** Adds `app.redlock`. It needs no other plugin. Without a `postgres` of its own, it uses the store's. */
export const redlockPlugin: FastifyPluginAsync<RedlockOptions> = fp(addRedlock, {
  name: 'fastify-coordination-redlock',
  fastify: '5.x'
})
