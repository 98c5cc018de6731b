import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { assertKnownOptions, knownOptions } from './plugins/core/options.js'
import { dedupePlugin } from './plugins/dedupe/index.js'
import { pluginChecks as dedupeChecks } from './plugins/dedupe/options.js'
import type { DedupeOptions } from './plugins/dedupe/types.js'
import { lockPlugin } from './plugins/locks/index.js'
import { lockPluginChecks } from './plugins/locks/options.js'
import type { LockPluginOptions } from './plugins/locks/types.js'
import { quotaPlugin } from './plugins/quotas/index.js'
import { storePlugin } from './plugins/store/index.js'
import { storeChecks, type StoreOptions } from './plugins/store/options.js'
import { titleQueuePlugin } from './plugins/title-queue/index.js'
import { queueChecks } from './plugins/title-queue/options.js'
import type { TitleQueueOptions } from './plugins/title-queue/types.js'

/** The store's options, and each other plugin's under its name. */
export interface CoordinationOptions extends StoreOptions {
  /** Defaults for every dedupe guard and `run`. */
  dedupe?: DedupeOptions | undefined
  /** Defaults for every call of `app.locks`. */
  locks?: LockPluginOptions | undefined
  /** The options of `app.titleQueue`. */
  titleQueue?: TitleQueueOptions | undefined
}

/** Registers the store, locks, duplicate requests, quotas and the title queue. It adds no route. */
const coordination: FastifyPluginAsync<CoordinationOptions> = fp(async (app: FastifyInstance, options: CoordinationOptions) => {
  const known: CoordinationOptions = knownOptions(app.log, options, { ...storeChecks, locks: true, dedupe: true, titleQueue: true })
  const { locks = {}, dedupe = {}, titleQueue = {}, ...store } = known
  assertKnownOptions(locks, 'locks', lockPluginChecks)
  assertKnownOptions(dedupe, 'dedupe', dedupeChecks)
  assertKnownOptions(titleQueue, 'titleQueue', queueChecks)

  await app.register(storePlugin, store)
  await app.register(dedupePlugin, dedupe)
  await app.register(lockPlugin, locks)
  await app.register(quotaPlugin)
  await app.register(titleQueuePlugin, titleQueue)
}, { name: 'fastify-coordination', fastify: '5.x' })

export default coordination

export type { Duration } from './plugins/core/durations.js'
export { type CoordinationError, errorCodes } from './plugins/core/errors.js'
export type { Guard, GuardRequest, RouteOf } from './plugins/core/guard/index.js'
export type { Key } from './plugins/core/keys.js'

export { type Coordination, type Health, storePlugin } from './plugins/store/index.js'
export type { StoreOptions } from './plugins/store/options.js'

export { lockPlugin } from './plugins/locks/index.js'
export type { Leadership, Lease, LeaseMap, LeaseOptions, LeaseSet, LockOptions, LockPluginOptions, Locks, LockState } from './plugins/locks/types.js'

export { redlockPlugin } from './plugins/redlock/index.js'
export type { Redlock, RedlockOptions } from './plugins/redlock/types.js'

export { quotaPlugin } from './plugins/quotas/index.js'
export type { QuotaGuardOptions, QuotaOptions, QuotaResult, Quotas, QuotaState } from './plugins/quotas/types.js'

export { dedupePlugin } from './plugins/dedupe/index.js'
export type { Dedupe, DedupeForgetOptions, DedupeGuardOptions, DedupeOptions, DedupeRunOptions, DedupeWork } from './plugins/dedupe/types.js'

export { titleAdminRoutes } from './routes/admin/admin-routes.js'
export type { TitleAdminRoutesOptions } from './routes/admin/options.js'
export * from './routes/admin/schemas.js'
export type { TitleRoutesOptions } from './routes/options.js'
export * from './routes/schemas.js'
export { titleRoutes } from './routes/title-routes.js'

export { titleQueuePlugin } from './plugins/title-queue/index.js'
export type * from './plugins/title-queue/types.js'
