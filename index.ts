import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { assertKnownOptions } from './plugins/core/options.js'
import { lockPlugin } from './plugins/locks/index.js'
import { lockPluginChecks } from './plugins/locks/options.js'
import type { LockPluginOptions } from './plugins/locks/types.js'
import { quotaPlugin } from './plugins/quotas/index.js'
import { storePlugin } from './plugins/store/index.js'
import type { StoreOptions } from './plugins/store/options.js'

/** The store's options, and each other plugin's under its name. */
export interface CoordinationOptions extends StoreOptions {
  /** Defaults for every call of `app.locks`. */
  locks?: LockPluginOptions | undefined
}

/** Registers the store, locks, duplicate requests, quotas and the title queue. It adds no route. */
const coordination: FastifyPluginAsync<CoordinationOptions> = fp(async (app: FastifyInstance, options: CoordinationOptions) => {
  const { locks = {}, ...store } = options
  assertKnownOptions(locks, 'locks', lockPluginChecks)

  await app.register(storePlugin, store)
  await app.register(lockPlugin, locks)
  await app.register(quotaPlugin)
}, { name: 'fastify-coordination', fastify: '5.x' })

export default coordination

export type { Duration } from './plugins/core/durations.js'
export { type CoordinationError, errorCodes } from './plugins/core/errors.js'
export type { Guard, GuardRequest, RouteOf } from './plugins/core/guard.js'
export type { Key } from './plugins/core/keys.js'

export { type Coordination, type Health, storePlugin } from './plugins/store/index.js'
export type { StoreOptions } from './plugins/store/options.js'

export { lockPlugin } from './plugins/locks/index.js'
export type { Leadership, Lease, LeaseMap, LeaseSet, LockOptions, LockPluginOptions, Locks, LockState } from './plugins/locks/types.js'

export { quotaPlugin } from './plugins/quotas/index.js'
export type { QuotaGuardOptions, QuotaOptions, QuotaResult, Quotas, QuotaState } from './plugins/quotas/types.js'
