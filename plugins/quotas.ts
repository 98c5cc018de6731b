import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { knownOptions } from '../core/common/options.js'
import { storeOf } from './store.js'
import type { Store } from '../core/runtime/runtime.js'
import type { QuotaBackend } from '../core/quotas/backend.js'
import { quotaGuard } from './quota-guard.js'
import { MemoryQuotas } from '../core/quotas/memory.js'
import { createHelper } from '../core/quotas/quotas.js'
import { RedisQuotas } from '../core/quotas/redis.js'
import type { Quotas } from '../core/quotas/types.js'

declare module 'fastify' {
  interface FastifyInstance {
    quotas: Quotas
  }
}

/** Windows whose keys are apart from those of every other `space`. */
export function quotaBackend (store: Store, space: 'quota' | 'rate'): QuotaBackend {
  return store.redis === undefined ? new MemoryQuotas(store) : new RedisQuotas(store.redis, space)
}

/** Adds `app.quotas`. */
export const quotaPlugin: FastifyPluginAsync = fp(async (app: FastifyInstance, options: object) => {
  knownOptions(app.log, options, {})
  const store = storeOf(app, 'quotaPlugin')
  const backend = quotaBackend(store, 'quota')
  const quotas: Quotas = { ...createHelper(store, backend), guard: (given) => quotaGuard(store, backend, given) }
  app.decorate('quotas', quotas)
}, { name: 'fastify-coordination-quotas', fastify: '5.x' })
