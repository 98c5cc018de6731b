import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { installGuardHooks } from './guard/index.js'
import { readOptions } from '../core/common/options.js'
import { detectTelemetry } from '../core/common/telemetry.js'
import { decorateLeases, leaseGuards } from './lease-guard.js'
import { leaseChecks } from '../core/locks/options.js'
import { createTaker } from '../core/lease/taker.js'
import { closeWithApp } from './shutdown.js'
import { Store } from '../core/runtime/runtime.js'
import { readRedlockOptions } from '../core/redlock/options.js'
import { RedisVoter } from '../core/redlock/redis.js'
import { Quorum } from '../core/redlock/redlock.js'
import { connectServers } from '../core/redlock/servers.js'
import type { Redlock, RedlockOptions } from '../core/redlock/types.js'

declare module 'fastify' {
  interface FastifyInstance {
    redlock: Redlock
  }
}

/** Adds `app.redlock`. It needs no other plugin. */
export const redlockPlugin: FastifyPluginAsync<RedlockOptions> = fp(async (app: FastifyInstance, options: RedlockOptions) => {
  const { servers, namespace, storeTimeout, closeTimeout, forCalls, forGuards } = readRedlockOptions(app.log, options)
  if (servers.length < 3) app.log.warn(`fastify-coordination: Redlock has ${servers.length} of the three servers that it needs to outlast the loss of one`)

  detectTelemetry(app)
  const store = new Store(app.log, closeTimeout)
  closeWithApp(app, store)
  // Its fences follow the fastest server's clock, so they must not raise those of a store on one of the servers.
  const engines = await connectServers(app, store, servers, { namespace, storeTimeout, replicas: 0, counter: 'redlock-fence' })
  const quorum = new Quorum(store, engines.map((engine, index) => new RedisVoter(engine, index)))

  installGuardHooks(app)
  decorateLeases(app)
  app.decorate('redlock', {
    ...createTaker(quorum, (call) => readOptions(call, leaseChecks, forCalls)),
    ...leaseGuards(quorum, (guard) => readOptions(guard, leaseChecks, forGuards))
  })
}, { name: 'fastify-coordination-redlock', fastify: '5.x' })
