import type { DedupeBackend } from '../dedupe/backend.js'
import type { Journal } from '../journal/journal.js'
import type { LockBackend } from '../locks/backend.js'
import type { LocalQuotas } from '../quotas/backend.js'
import type { QuotaBackends } from '../quotas/meter.js'
import type { Connection } from '../store/redis/connection/connection.js'
import type { Store } from '../store/store.js'
import type { Observer, QueueBackend } from '../title-queue/backend.js'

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

/**
 * A task's slot and a consumer's lock are granted even by a full store. Otherwise the work that has filled the store
 * could never be done.
 */
export function lockRules (space: string): { needsRoom: boolean } {
  return { needsRoom: space !== 'slot' && space !== 'consumer' }
}
