import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { Deduplicator } from '../../core/dedupe/dedupe.js'
import { readWorkOptions } from '../../core/dedupe/options.js'
import type { DedupeWork } from '../../core/dedupe/types.js'
import { readPluginOptions } from '../options.js'
import { storeOf } from '../store.js'
import { decorateDedupe, dedupeGuard } from './guard.js'
import { guardChecks, guardDefaults, idempotentDefaults, pluginChecks } from './options.js'
import type { Dedupe, DedupeOptions } from './types.js'

declare module 'fastify' {
  interface FastifyInstance {
    dedupe: Dedupe
  }

  interface FastifyRequest {
    /** Set once a dedupe guard has let this request do the work for its ID. */
    readonly dedupe: DedupeWork | null
  }
}

async function addDedupe (app: FastifyInstance, options: DedupeOptions): Promise<void> {
  const { store, backends } = storeOf(app, 'dedupePlugin')
  const defaults = readPluginOptions(options, pluginChecks, guardDefaults)
  const forPayments = idempotentDefaults(defaults)
  const deduplicator = new Deduplicator(store, backends.dedupe(), defaults)

  const dedupe: Dedupe = {
    idempotent: (given) => dedupeGuard(deduplicator, readWorkOptions(given, guardChecks, forPayments), true),
    reject: (given) => dedupeGuard(deduplicator, readWorkOptions(given, guardChecks, defaults), false),
    share: (given) => dedupeGuard(deduplicator, readWorkOptions(given, guardChecks, defaults), true),
    ...deduplicator.helper
  }
  app.decorate('dedupe', dedupe)
  decorateDedupe(app)
}

/** Adds `app.dedupe`. Its options are the defaults of every guard and every `run`. */
export const dedupePlugin: FastifyPluginAsync<DedupeOptions> = fp(addDedupe, {
  name: 'fastify-coordination-dedupe',
  fastify: '5.x'
})
