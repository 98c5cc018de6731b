import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { Deduplicator } from '../../core/dedupe/dedupe.js'
import { readWorkOptions } from '../../core/dedupe/options.js'
import type { DedupeWork } from '../../core/dedupe/types.js'
import type { Guard } from '../guard/index.js'
import { readPluginOptions } from '../options.js'
import { storeOf } from '../store.js'
import { BodyWatch } from './body-watch.js'
import { RouteTable } from './constraints.js'
import { decorateDedupe, dedupeGuard } from './guard.js'
import { guardChecks, guardDefaults, type GuardSettings, idempotentDefaults, pluginChecks } from './options.js'
import type { Dedupe, DedupeOptions } from './types.js'

declare module 'fastify' {
  interface FastifyInstance {
    dedupe: Dedupe
  }

  interface FastifyRequest {
    /** A dedupe guard sets this once it has let the request do the work for its ID. */
    readonly dedupe: DedupeWork | null
  }
}

async function addDedupe (app: FastifyInstance, options: DedupeOptions): Promise<void> {
  const { store, backends } = storeOf(app, 'dedupePlugin')
  const defaults = readPluginOptions(options, pluginChecks, guardDefaults)
  const forPayments = idempotentDefaults(defaults)
  const deduplicator = new Deduplicator(store, backends.dedupe(), defaults)
  const routes = RouteTable.watching(app)
  const bodies = new BodyWatch(app)
  const guard = (given: unknown, base: GuardSettings, share: boolean): Guard =>
    bodies.add(dedupeGuard(deduplicator, routes, readWorkOptions(given, guardChecks, base), share))

  const dedupe: Dedupe = {
    idempotent: (given) => guard(given, forPayments, true),
    reject: (given) => guard(given, defaults, false),
    share: (given) => guard(given, defaults, true),
    ...deduplicator.createHelper(routes.findConstraints)
  }
  app.decorate('dedupe', dedupe)
  decorateDedupe(app)
}

/** Adds `app.dedupe`. Its options are the defaults of every guard and every `run`. */
export const dedupePlugin: FastifyPluginAsync<DedupeOptions> = fp(addDedupe, {
  name: 'fastify-coordination-dedupe',
  fastify: '5.x'
})
