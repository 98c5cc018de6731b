import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { assertKnownOptions, knownOptions } from './core/common/options.js'
import { dedupePlugin } from './plugins/dedupe/index.js'
import { pluginChecks as dedupeChecks } from './core/dedupe/options.js'
import type { DedupeOptions } from './core/dedupe/types.js'
import { lockPlugin } from './plugins/locks.js'
import { lockPluginChecks } from './core/locks/options.js'
import type { LockPluginOptions } from './core/locks/types.js'
import { quotaPlugin } from './plugins/quotas.js'
import { storePlugin } from './plugins/store.js'
import { storeChecks, type StoreOptions } from './core/store/options.js'
import { titleQueuePlugin } from './plugins/title-queue.js'
import { queueChecks } from './core/title-queue/options.js'
import type { TitleQueueOptions } from './core/title-queue/types.js'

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

export type { Duration } from './core/common/durations.js'
export { type CoordinationError, errorCodes } from './core/common/errors.js'
export type { Guard, GuardRequest, RouteOf } from './plugins/guard/index.js'
export type { Key } from './core/common/keys.js'

export { type Coordination, type Health, storePlugin } from './plugins/store.js'
export type { StoreOptions } from './core/store/options.js'

export { lockPlugin } from './plugins/locks.js'
export type { Leadership, Lease, LeaseMap, LeaseOptions, LeaseSet, LockOptions, LockPluginOptions, Locks, LockState } from './core/locks/types.js'

export { redlockPlugin } from './plugins/redlock.js'
export type { Redlock, RedlockOptions } from './core/redlock/types.js'

export { quotaPlugin } from './plugins/quotas.js'
export type { QuotaGuardOptions, QuotaOptions, QuotaResult, Quotas, QuotaState } from './core/quotas/types.js'

export { dedupePlugin } from './plugins/dedupe/index.js'
export type { Dedupe, DedupeForgetOptions, DedupeGuardOptions, DedupeOptions, DedupeRunOptions, DedupeWork } from './core/dedupe/types.js'

export { titleAdminRoutes } from './routes/admin/admin-routes.js'
export type { TitleAdminRoutesOptions } from './routes/admin/options.js'
export * from './routes/admin/schemas.js'
export type { TitleRoutesOptions } from './routes/titles/options.js'
export * from './routes/schemas.js'
export { titleRoutes } from './routes/titles/title-routes.js'

export { titleQueuePlugin } from './plugins/title-queue.js'
export type * from './core/title-queue/types.js'
