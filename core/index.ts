import { openStore } from './backends/open.js'
import { InvalidOption } from './common/errors.js'
import { consoleLogger, type Logger } from './common/logger.js'
import { type Check, isRecord, logger, nested, readOptions } from './common/options.js'
import { detectTelemetry } from './common/telemetry.js'
import { Deduplicator } from './dedupe/dedupe.js'
import { defaultChecks as dedupeChecks, workDefaults, type WorkSettings } from './dedupe/options.js'
import type { Dedupe, DedupeOptions } from './dedupe/types.js'
import { createTaker } from './lease/taker.js'
import { createLocks } from './locks/locks.js'
import { lockPluginChecks } from './locks/options.js'
import type { LockPluginOptions, Locks } from './locks/types.js'
import { Meters } from './quotas/meters.js'
import { createQuotas } from './quotas/quotas.js'
import type { Quotas } from './quotas/types.js'
import { readLeaseOptions, redlockChecks, redlockDefaults } from './redlock/options.js'
import type { Redlock, RedlockOptions } from './redlock/types.js'
import { Runtime } from './runtime/runtime.js'
import { openDatabase } from './store/database.js'
import { assertOneStore, storeChecks, storeDefaults, type StoreOptions } from './store/options.js'
import type { Coordination } from './store/store.js'
import { queueChecks } from './title-queue/options.js'
import { DEFAULT_QUEUE, TitleQueues } from './title-queue/queues.js'
import type { TitleQueue, TitleQueueOptions } from './title-queue/types.js'

interface LogOption {
  /** Anything with pino's `warn` and `error`. Default: the console. */
  log?: Logger | undefined
}

interface Closable extends AsyncDisposable {
  /** Ends waits, lets work in flight finish for up to `closeTimeout`, and disconnects. Safe to repeat. */
  close (): Promise<void>
}

/** The options of the Fastify plugin, and a logger. One of `redis` and `store` is required. */
export interface CoordinationOptions extends StoreOptions, LogOption {
  /** Defaults for every `dedupe.run`. Those that only guards have are ignored. */
  dedupe?: DedupeOptions | undefined
  /** Defaults for every call of `locks`. */
  locks?: LockPluginOptions | undefined
  /** The options of `titleQueue`. */
  titleQueue?: TitleQueueOptions | undefined
}

/** One instance: the helpers that a Fastify app has, without their guards. */
export interface Suite extends Coordination, Closable {
  readonly locks: Locks
  readonly dedupe: Dedupe
  readonly quotas: Quotas
  readonly titleQueue: TitleQueue
  /** Another queue, which shares nothing with the others. Instances that use the same name share it. */
  createTitleQueue (name: string, options?: TitleQueueOptions): TitleQueue
}

/** Accepts the options of the guards too, so that an app and its workers can be given the same options. */
const dedupeOptions: Check<WorkSettings> = (value, name) => {
  if (!isRecord(value)) return nested<WorkSettings>(dedupeChecks)(value, name)
  const { id, required, scope, fingerprint, statusCode, ...forRun } = value
  return readOptions(forRun, dedupeChecks, workDefaults)
}

/** Starts an instance without Fastify, for a worker or a script. It is running once this has resolved. */
export async function createCoordination (options: CoordinationOptions): Promise<Suite> {
  const settings = readOptions(options, {
    ...storeChecks,
    log: logger,
    dedupe: dedupeOptions,
    locks: nested<LockPluginOptions>(lockPluginChecks),
    titleQueue: nested<TitleQueueOptions>(queueChecks)
  }, { ...storeDefaults, log: consoleLogger, dedupe: workDefaults, locks: {}, titleQueue: {} })
  assertOneStore(settings)
  if (settings.redis === undefined && settings.store === undefined) {
    throw new InvalidOption('createCoordination needs option "redis" or "store". Is an environment variable unset?')
  }

  detectTelemetry()
  const { store, backends } = await openStore(settings.log, settings)
  await openDatabase(store, settings)
  try {
    const queues = new TitleQueues(store, backends)
    const { locks, defaults } = createLocks(store, backends.locks('lock'), 'lock', settings.locks)
    const suite: Suite = {
      locks,
      dedupe: new Deduplicator(store, backends.dedupe(), settings.dedupe).createHelper(),
      quotas: createQuotas(new Meters(store, backends, 'quota', () => defaults)),
      titleQueue: queues.create(DEFAULT_QUEUE, settings.titleQueue).face,
      createTitleQueue: (name, given) => queues.create(name, given).face,
      kind: store.kind,
      health: () => store.health(),
      instances: () => store.instances(),
      ...closable(store)
    }
    await queues.start()
    return suite
  } catch (error) {
    store.destroy()
    throw error
  }
}

/** Starts a Redlock without Fastify. It needs no other part of the suite. */
export async function createRedlock (options: RedlockOptions & LogOption): Promise<Redlock & Closable> {
  const settings = readOptions(options, { ...redlockChecks, log: logger }, { ...redlockDefaults, log: consoleLogger })
  detectTelemetry()
  const { connectQuorum } = await import('./redlock/servers.js')
  const runtime = new Runtime(settings.log, settings)
  const { quorum } = await connectQuorum(runtime, settings)
  await openDatabase(runtime, settings)
  return { ...createTaker(quorum, readLeaseOptions(settings)), ...closable(runtime) }
}

function closable (runtime: Runtime): Closable {
  let closing: Promise<void> | undefined
  const close = (): Promise<void> => closing ??= runtime.close()
  return { close, [Symbol.asyncDispose]: close }
}

export type { PostgresOptions, Queryable } from './common/database.js'
export type { Duration } from './common/durations.js'
export { type CoordinationError, errorCodes } from './common/errors.js'
export type { Key } from './common/keys.js'
export type { Logger } from './common/logger.js'
export type {
  Dedupe, DedupeEntry, DedupeForgetOptions, DedupeListOptions, DedupeOptions, DedupeResolution, DedupeRunOptions,
  DedupeState, DedupeWork
} from './dedupe/types.js'
export type { Lease, LeaseMap, LeaseOptions, LeaseSet } from './lease/types.js'
export type { Leadership, LockHolder, LockOptions, LockPluginOptions, Locks, LockState } from './locks/types.js'
export type {
  QuotaBlockOptions, QuotaDecision, QuotaLimit, QuotaOptions, QuotaResult, Quotas, QuotaState, QuotaTakeOptions,
  QuotaUsage
} from './quotas/types.js'
export type { Redlock, RedlockOptions } from './redlock/types.js'
export { createMemoryStore, type MemoryStore } from './store/memory/memory-store.js'
export type { StoreOptions } from './store/options.js'
export type { ListOptions, Page } from './store/pages.js'
export type { Health, Instance } from './store/store.js'
export type * from './title-queue/types.js'
