import type { Logger } from '../common/logger.js'
import { MemoryDedupe } from '../dedupe/memory.js'
import { MemoryJournal } from '../journal/memory.js'
import { MemoryLocks } from '../locks/memory.js'
import type { LocalQuotas } from '../quotas/backend.js'
import { QuotaLines } from '../quotas/lines.js'
import { MemoryQuotas } from '../quotas/memory.js'
import type { QuotaBackends } from '../quotas/meter.js'
import { HeapLimit } from '../store/memory/heap-limit.js'
import { StoreInMemory } from '../store/memory/memory-store.js'
import { Namespace } from '../store/memory/namespace.js'
import type { StoreSettings } from '../store/options.js'
import type { Store } from '../store/store.js'
import { MemoryQueue } from '../title-queue/memory/memory-queue.js'
import { type Backends, lockRules, type OpenStore } from './types.js'

/** A quota asks for room itself when a caller begins to wait, so that a full store still moves one between lines. */
function quotasIn (namespace: Namespace, space: string): QuotaBackends<LocalQuotas> {
  const line = (name: string): MemoryLocks =>
    namespace.table(`${space}-${name}`, () => new MemoryLocks(namespace, { needsRoom: false }))
  const [lines, standby] = [line('line'), line('standby')]
  const budgets = namespace.table(space, () => new MemoryQuotas(namespace, new QuotaLines(lines, standby)))
  return { budgets, lines, standby }
}

export function localQuotas (store: Store): QuotaBackends<LocalQuotas> {
  const namespace = new Namespace(store.clock, new HeapLimit(Infinity))
  namespace.instances.set(store.instance, store)
  return quotasIn(namespace, 'local')
}

export function openInMemory (log: Logger, settings: StoreSettings): OpenStore {
  const store = new StoreInMemory(log, settings)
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
