import type { FastifyInstance, FastifyPluginAsync, RouteGenericInterface } from 'fastify'
import fp from 'fastify-plugin'
import { createQuotas } from '../core/quotas/quotas.js'
import type { Quotas as CoreQuotas } from '../core/quotas/types.js'
import type { Guard } from './guard/index.js'
import { knownOptions } from './options.js'
import { quotaGuard, type QuotaGuardOptions } from './quota-guard.js'
import { storeOf } from './store.js'

/** Budgets that count only what was allowed. */
export interface Quotas extends CoreQuotas {
  /** A `preHandler` that refuses with `QUOTA_EXCEEDED`, and refunds a request whose handler never ran. */
  guard<Route extends RouteGenericInterface = RouteGenericInterface> (options: QuotaGuardOptions<Route>): Guard
}

declare module 'fastify' {
  interface FastifyInstance {
    quotas: Quotas
  }
}

async function addQuotas (app: FastifyInstance, options: object): Promise<void> {
  knownOptions(app.log, options, {})
  const { store, backends } = storeOf(app, 'quotaPlugin')
  const backend = backends.quotas('quota')
  const quotas: Quotas = { ...createQuotas(store, backend), guard: (given) => quotaGuard(store, backend, given) }
  app.decorate('quotas', quotas)
}

/** Adds `app.quotas`. */
export const quotaPlugin: FastifyPluginAsync = fp(addQuotas, { name: 'fastify-coordination-quotas', fastify: '5.x' })
