import type { FastifyInstance, FastifyPluginAsync, RouteGenericInterface } from 'fastify'
import fp from 'fastify-plugin'
import type { Meter } from '../../core/quotas/meter.js'
import { Meters } from '../../core/quotas/meters.js'
import { createQuotas } from '../../core/quotas/quotas.js'
import type { Quotas as CoreQuotas } from '../../core/quotas/types.js'
import type { Guard } from '../guard/index.js'
import { lockDefaultsOf } from '../locks/index.js'
import { storeOf } from '../store.js'
import { quotaGuard } from './guard.js'
import type { QuotaLimitsGuardOptions } from './options.js'

/** Budgets that count only what was allowed. */
export interface Quotas extends CoreQuotas {
  /** A `preHandler` that refuses with `QUOTA_EXCEEDED`, and refunds a request whose handler never ran. */
  guard<Route extends RouteGenericInterface = RouteGenericInterface> (options: QuotaLimitsGuardOptions<Route>): Guard
}

declare module 'fastify' {
  interface FastifyInstance {
    quotas: Quotas
  }
}

const behindHelpers = new WeakMap<Quotas, Meter>()

/** Gives what is behind `app.quotas`, if the scope has that. The console reads and changes keys through it. */
export function meterOf (app: FastifyInstance): Meter | undefined {
  return behindHelpers.get(app.quotas)
}

async function addQuotas (app: FastifyInstance): Promise<void> {
  const { store, backends } = storeOf(app, 'quotaPlugin')
  const metersIn = (space: 'quota' | 'observed'): Meters =>
    new Meters(store, backends, space, () => lockDefaultsOf(app))
  const meters = { enforced: metersIn('quota'), observed: metersIn('observed') }
  const guard: Quotas['guard'] = (given) => quotaGuard(store.lifecycle, meters, given)
  const quotas: Quotas = { ...createQuotas(meters.enforced), guard }
  behindHelpers.set(quotas, meters.enforced.meter)
  app.decorate('quotas', quotas)
}

/** Adds `app.quotas`. */
export const quotaPlugin: FastifyPluginAsync = fp(addQuotas, { name: 'fastify-coordination-quotas', fastify: '5.x' })
