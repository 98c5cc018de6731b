import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { readPluginOptions } from '../../core/common/options.js'
import { storeOf } from '../store.js'
import { Deduplicator } from '../../core/dedupe/dedupe.js'
import { decorateDedupe, dedupeGuard } from './guard.js'
import { MemoryDedupe } from '../../core/dedupe/memory.js'
import { dedupeDefaults, guardChecks, idempotentDefaults, pluginChecks, readWorkOptions } from '../../core/dedupe/options.js'
import { RedisDedupe } from '../../core/dedupe/redis.js'
import type { Dedupe, DedupeOptions, DedupeWork } from '../../core/dedupe/types.js'

declare module 'fastify' {
  interface FastifyInstance {
    dedupe: Dedupe
  }

  interface FastifyRequest {
    /** Set once a dedupe guard has let this request do the work for its ID. */
    readonly dedupe: DedupeWork | null
  }
}

/** Adds `app.dedupe`. Its options are the defaults of every guard and every `run`. */
export const dedupePlugin: FastifyPluginAsync<DedupeOptions> = fp(async (app: FastifyInstance, options: DedupeOptions) => {
  const store = storeOf(app, 'dedupePlugin')
  const defaults = readPluginOptions(app.log, options, pluginChecks, dedupeDefaults)
  const deduplicator = new Deduplicator(store, store.redis === undefined ? new MemoryDedupe(store) : new RedisDedupe(store.redis), defaults)

  const dedupe: Dedupe = {
    idempotent: (given) => dedupeGuard(deduplicator, readWorkOptions(given, guardChecks, idempotentDefaults(defaults)), true),
    reject: (given) => dedupeGuard(deduplicator, readWorkOptions(given, guardChecks, defaults), false),
    share: (given) => dedupeGuard(deduplicator, readWorkOptions(given, guardChecks, defaults), true),
    run: (id, fn, given) => deduplicator.run(id, fn, given),
    forget: (id, given) => deduplicator.forget(id, given)
  }
  app.decorate('dedupe', dedupe)
  decorateDedupe(app)
}, { name: 'fastify-coordination-dedupe', fastify: '5.x' })
