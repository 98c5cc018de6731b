import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { knownOptions } from '../core/options.js'
import { storeOf } from '../store/index.js'
import type { Store } from '../store/store.js'
import { quotaGuard } from './guard.js'
import { memoryQuotas } from './memory.js'
import { createHelper } from './quotas.js'
import { redisQuotas } from './redis.js'
import type { Quotas } from './types.js'

declare module 'fastify' {
  interface FastifyInstance {
    quotas: Quotas
  }
}

/** A quotas helper whose keys are apart from those of every other `space`. */
export function createQuotas (store: Store, space: string): Quotas {
  const backend = store.redis === undefined ? memoryQuotas(store) : redisQuotas(store.redis, space)
  return { ...createHelper(store, backend), guard: (options) => quotaGuard(store, backend, options) }
}

/** Adds `app.quotas`. */
export const quotaPlugin: FastifyPluginAsync = fp(async (app: FastifyInstance, options: object) => {
  knownOptions(app.log, options, {})
  app.decorate('quotas', createQuotas(storeOf(app, 'quotaPlugin'), 'quota'))
}, { name: 'fastify-coordination-quotas', fastify: '5.x' })
