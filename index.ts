import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { nested } from './core/common/options.js'
import { lockPluginChecks } from './core/locks/options.js'
import type { LockPluginOptions } from './core/locks/types.js'
import { storeChecks, type StoreOptions } from './core/store/options.js'
import { queueChecks } from './core/title-queue/options.js'
import type { TitleQueueOptions } from './core/title-queue/types.js'
import { dedupePlugin } from './plugins/dedupe/index.js'
import { pluginChecks as dedupeChecks } from './plugins/dedupe/options.js'
import type { DedupeOptions } from './plugins/dedupe/types.js'
import { lockPlugin } from './plugins/locks/index.js'
import { knownOptions, type Misplaced, misplacedAll } from './plugins/options.js'
import { quotaPlugin } from './plugins/quotas/index.js'
import { misplacedInStore, storePlugin } from './plugins/store.js'
import { titleQueuePlugin } from './plugins/title-queue.js'

/** The store's options, and each other plugin's under its name. */
export interface CoordinationOptions extends StoreOptions {
  /** Defaults for every dedupe guard and `run`. */
  dedupe?: DedupeOptions | undefined
  /** Defaults for every call of `app.locks`. */
  locks?: LockPluginOptions | undefined
  /** The options of `app.titleQueue`. */
  titleQueue?: TitleQueueOptions | undefined
}

function inside (plugin: string, checks: object): Misplaced {
  return misplacedAll(Object.keys(checks), (name) => `belongs one level down, as in \`${plugin}: { ${name} }\``)
}

const misplaced: Misplaced = {
  ...inside('titleQueue', queueChecks),
  ...inside('dedupe', dedupeChecks),
  ...inside('locks', lockPluginChecks),
  ...misplacedInStore,
  quotas: 'does not exist. Give the limits to each call of app.quotas.take or app.quotas.guard.',
  redlock: 'does not exist. Write `await app.register(redlockPlugin, { servers })`.'
}

async function addSuite (app: FastifyInstance, options: CoordinationOptions): Promise<void> {
  const names = { ...storeChecks, locks: true, dedupe: true, titleQueue: true }
  const { locks = {}, dedupe = {}, titleQueue = {}, ...store } = knownOptions(options, names, misplaced)
  const lockOptions = nested<LockPluginOptions>(lockPluginChecks)(locks, 'locks')
  const dedupeOptions = nested<DedupeOptions>(dedupeChecks)(dedupe, 'dedupe')
  const queueOptions = nested<TitleQueueOptions>(queueChecks)(titleQueue, 'titleQueue')

  await app.register(storePlugin, store)
  await app.register(dedupePlugin, dedupeOptions)
  await app.register(lockPlugin, lockOptions)
  await app.register(quotaPlugin)
  await app.register(titleQueuePlugin, queueOptions)
}

/** Registers the store, locks, duplicate requests, quotas and the title queue. It adds no route. */
const coordination: FastifyPluginAsync<CoordinationOptions> = fp(addSuite, {
  name: 'fastify-coordination',
  fastify: '5.x'
})

export default coordination

export type { PostgresOptions, Queryable } from './core/common/database.js'
export type { Duration } from './core/common/durations.js'
export { type CoordinationError, errorCodes } from './core/common/errors.js'
export type { Key } from './core/common/keys.js'
export type { Guard, GuardRequest, RouteOf } from './plugins/guard/index.js'

export { createMemoryStore, type MemoryStore } from './core/store/memory/memory-store.js'
export type { StoreOptions } from './core/store/options.js'
export type { ListOptions, Page } from './core/store/pages.js'
export type { Coordination, Health, Instance } from './core/store/store.js'
export { storePlugin } from './plugins/store.js'

export type { Lease, LeaseMap, LeaseOptions, LeaseSet } from './core/lease/types.js'
export type { Leadership, LockHolder, LockOptions, LockPluginOptions, LockState } from './core/locks/types.js'
export { lockPlugin, type Locks } from './plugins/locks/index.js'

export type { RedlockOptions } from './core/redlock/types.js'
export { type Redlock, redlockPlugin } from './plugins/locks/redlock.js'

export type {
  QuotaBlockOptions, QuotaDecision, QuotaLimit, QuotaOptions, QuotaResult, QuotaState, QuotaTakeOptions, QuotaUsage
} from './core/quotas/types.js'
export { clientAddress, type ClientAddressOptions } from './plugins/client-address.js'
export type { QuotaGuardOptions, QuotaLimitsGuardOptions } from './plugins/quotas/options.js'
export { quotaPlugin, type Quotas } from './plugins/quotas/index.js'

export type {
  DedupeEntry, DedupeForgetOptions, DedupeListOptions, DedupeResolution, DedupeRunOptions, DedupeState, DedupeWork
} from './core/dedupe/types.js'
export { dedupePlugin } from './plugins/dedupe/index.js'
export type { Dedupe, DedupeGuardOptions, DedupeOptions } from './plugins/dedupe/types.js'

export type { AdminAction, AdminChange } from './routes/admin/access.js'
export { adminRoutes } from './routes/admin/admin-routes.js'
export * from './routes/admin/api/action-schemas.js'
export {
  AdminBlockBodySchema, AdminBlockResponseSchema, AdminChangeResponseSchema, AdminForgetBodySchema,
  AdminInstancesResponseSchema, AdminKeyQuerySchema, AdminLockResponseSchema, AdminLocksQuerySchema,
  AdminLocksResponseSchema, AdminQuotaResponseSchema, AdminQuotasQuerySchema, AdminQuotasResponseSchema,
  AdminRequestQuerySchema, AdminRequestResponseSchema, AdminRequestsQuerySchema, AdminRequestsResponseSchema,
  AdminResetBodySchema, AdminResolveBodySchema, AdminRevokeBodySchema, AdminStepsResponseSchema
} from './routes/admin/api/console-schemas.js'
export type { AdminRoutesOptions, TitleAdminRoutesOptions } from './routes/admin/options.js'
export * from './routes/admin/api/schemas.js'
export { titleAdminRoutes } from './routes/admin/title-admin-routes.js'
export { ErrorResponseSchema } from './routes/shared/refusals.js'
export type { TitleRoutesOptions } from './routes/titles/options.js'
export * from './routes/titles/schemas.js'
export { titleRoutes } from './routes/titles/title-routes.js'

// The plugin's `TitleQueue`, which has a guard, takes the place of the core's.
export type * from './core/title-queue/types.js'
export { type TitleGuardOptions, type TitleQueue, titleQueuePlugin } from './plugins/title-queue.js'
