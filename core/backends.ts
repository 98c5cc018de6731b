import type { Logger } from './common/logger.js'
import type { DedupeBackend } from './dedupe/backend.js'
import { MemoryDedupe } from './dedupe/memory.js'
import { RedisDedupe } from './dedupe/redis.js'
import type { Journal } from './journal/journal.js'
import { MemoryJournal } from './journal/memory.js'
import { RedisJournal } from './journal/redis.js'
import type { LockBackend } from './locks/backend.js'
import { MemoryLocks } from './locks/memory.js'
import { RedisLocks } from './locks/redis.js'
import type { LocalQuotas } from './quotas/backend.js'
import { QuotaLines } from './quotas/lines.js'
import { MemoryQuotas } from './quotas/memory.js'
import type { QuotaBackends } from './quotas/meter.js'
import { RedisQuotas } from './quotas/redis.js'
import { HeapLimit } from './store/memory/heap-limit.js'
import { StoreInMemory } from './store/memory/memory-store.js'
import { Namespace } from './store/memory/namespace.js'
import type { StoreSettings } from './store/options.js'
import type { Connection } from './store/redis/connection/connection.js'
import { StoreOnRedis } from './store/redis/redis-store.js'
import type { Store } from './store/store.js'
import type { Observer, QueueBackend } from './title-queue/backend.js'
import { MemoryQueue } from './title-queue/memory/memory-queue.js'
import { RedisQueue } from './title-queue/redis/redis-queue.js'

// The only file that knows both kinds of store. A third kind adds its backends here, and changes no helper.

/** Gives each feature its atomic operations on one store. Keys of different spaces never meet. */
export interface Backends {
  locks (space: 'lock' | 'slot' | 'consumer'): LockBackend
  dedupe (): DedupeBackend
  quotas (space: 'quota' | 'observed' | 'rate'): QuotaBackends
  /** New quotas in memory that only this instance sees, whatever the store. Their user must bound their size. */
  localQuotas (): QuotaBackends<LocalQuotas>
  titleQueue (name: string, observer: Observer): QueueBackend
  journal (): Journal
}

export interface OpenStore {
  readonly store: Store
  readonly backends: Backends
  /** The store's connections to Redis. The memory store has none. */
  readonly connections: readonly Connection[]
}

/** Opens the store that `settings` name: Redis if there is one, and otherwise memory. It takes `bootLimit` at most. */
export async function openStore (log: Logger, settings: StoreSettings, bootLimit = Infinity): Promise<OpenStore> {
  const { redis } = settings
  if (!redis) return inMemory(new StoreInMemory(log, settings))
  if (settings.connect === 'background') return onRedis(StoreOnRedis.connectLater(log, redis, settings))
  return onRedis(await StoreOnRedis.connect(log, redis, { ...settings, bootLimit }))
}

/**
 * A task's slot and a consumer's lock are granted even by a full store. Otherwise the work that has filled the store
 * could never be done.
 */
function lockRules (space: string): { needsRoom: boolean } {
  return { needsRoom: space !== 'slot' && space !== 'consumer' }
}

/** A quota asks for room itself when a caller begins to wait, so that a full store still moves one between lines. */
function quotasIn (namespace: Namespace, space: string): QuotaBackends<LocalQuotas> {
  const line = (name: string): MemoryLocks =>
    namespace.table(`${space}-${name}`, () => new MemoryLocks(namespace, { needsRoom: false }))
  const [lines, standby] = [line('line'), line('standby')]
  const budgets = namespace.table(space, () => new MemoryQuotas(namespace, new QuotaLines(lines, standby)))
  return { budgets, lines, standby }
}

function localQuotas (store: Store): QuotaBackends<LocalQuotas> {
  const namespace = new Namespace(store.clock, new HeapLimit(Infinity))
  namespace.instances.set(store.instance, store)
  return quotasIn(namespace, 'local')
}

function inMemory (store: StoreInMemory): OpenStore {
  const { namespace } = store
  const backends: Backends = {
    locks: (space) => namespace.table(space, () => new MemoryLocks(namespace, lockRules(space))),
    dedupe: () => new MemoryDedupe(namespace),
    quotas: (space) => quotasIn(namespace, space),
    localQuotas: () => localQuotas(store),
    titleQueue: (name, observer) => new MemoryQueue(store, name, observer),
    journal: () => namespace.table('journal', () => new MemoryJournal(namespace))
  }
  return { store, backends, connections: [] }
}

function onRedis (store: StoreOnRedis): OpenStore {
  const { redis } = store
  const backends: Backends = {
    locks: (space) => new RedisLocks(redis, space, lockRules(space)),
    dedupe: () => new RedisDedupe(redis),
    quotas: (space) => ({
      budgets: new RedisQuotas(redis, space),
      lines: new RedisLocks(redis, `${space}-line`),
      standby: new RedisLocks(redis, `${space}-standby`)
    }),
    localQuotas: () => localQuotas(store),
    titleQueue: (name, observer) => new RedisQueue(store, redis, name, observer),
    journal: () => new RedisJournal(redis)
  }
  return { store, backends, connections: [redis.connection] }
}
