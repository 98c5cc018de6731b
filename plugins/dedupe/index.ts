import type { FastifyInstance, FastifyPluginAsync, RouteGenericInterface } from 'fastify'
import fp from 'fastify-plugin'
import type { Guard } from '../core/guard.js'
import type { Key } from '../core/keys.js'
import { readOptions, readPluginOptions } from '../core/options.js'
import { storeOf } from '../store/index.js'
import { Deduplicator, type DedupeWork } from './dedupe.js'
import { dedupeGuard, kClaimed } from './guard.js'
import { MemoryBackend } from './memory.js'
import { dedupeDefaults, type DedupeForgetOptions, type DedupeGuardOptions, type DedupeOptions, type DedupeRunOptions, guardChecks } from './options.js'
import { RedisBackend } from './redis.js'

export type { DedupeWork } from './dedupe.js'
export type { DedupeForgetOptions, DedupeGuardOptions, DedupeOptions, DedupeRunOptions } from './options.js'

/** Runs the work for an ID once, however many ask for it and wherever they do. */
export interface Dedupe {
  /** A guard that refuses a duplicate of a request in flight with `DUPLICATE`. With `keep`, later ones get its response. */
  reject<Route extends RouteGenericInterface = RouteGenericInterface> (options?: DedupeGuardOptions<Route>): Guard
  /** A guard that makes a duplicate wait for the first request's response. It needs a `scope`, here or on the plugin. */
  share<Route extends RouteGenericInterface = RouteGenericInterface> (options?: DedupeGuardOptions<Route>): Guard
  /** Calls `fn` unless work for `id` is running or kept. A duplicate gets its own copy of the value or error. */
  run<T> (id: Key, fn: (work: DedupeWork) => T | PromiseLike<T>, options?: DedupeRunOptions): Promise<T>
  /** Drops a kept outcome, or an unknown one, so that the ID can run again. False if there was none. */
  forget (id: Key, options?: DedupeForgetOptions): Promise<boolean>
}

declare module 'fastify' {
  interface FastifyInstance {
    dedupe: Dedupe
  }

  interface FastifyRequest {
    /** Set once a dedupe guard has let this request do the work for its ID. */
    dedupe: DedupeWork | null
  }
}

/** Adds `app.dedupe`. Its options are the defaults of every guard and every `run`. */
export const dedupePlugin: FastifyPluginAsync<DedupeOptions> = fp(async (app: FastifyInstance, options: DedupeOptions) => {
  const store = storeOf(app, 'dedupePlugin')
  const defaults = readPluginOptions(app.log, options, guardChecks, dedupeDefaults)
  const deduplicator = new Deduplicator(store, store.redis === undefined ? new MemoryBackend(store) : new RedisBackend(store.redis), defaults)

  const dedupe: Dedupe = {
    reject: (given) => dedupeGuard(deduplicator, readOptions(given, guardChecks, defaults), false),
    share: (given) => dedupeGuard(deduplicator, readOptions(given, guardChecks, defaults), true),
    run: (id, fn, given) => deduplicator.run(id, fn, given),
    forget: (id, given) => deduplicator.forget(id, given)
  }
  app.decorate('dedupe', dedupe)
  if (app.hasRequestDecorator(kClaimed)) return
  app.decorateRequest('dedupe', null)
  app.decorateRequest(kClaimed, undefined)
}, { name: 'fastify-coordination-dedupe', fastify: '5.x' })
