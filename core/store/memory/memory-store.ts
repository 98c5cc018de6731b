import { getHeapStatistics } from 'node:v8'
import type { Logger } from '../../common/logger.js'
import { type Check, integer, readOptions, refuse } from '../../common/options.js'
import { Clock } from '../../runtime/clock.js'
import { type Instance, type InstanceSettings, Store } from '../store.js'
import { HeapLimit } from './heap-limit.js'
import { Namespace } from './namespace.js'

/** State in this process, which several apps and workers can share as they would a Redis. */
export interface MemoryStore {
  readonly kind: 'memory'
}

interface MemoryStoreOptions {
  /**
   * How much of the heap the store may take, in all its namespaces, before it refuses new work as a full Redis does.
   * Default: a quarter of V8's heap limit.
   */
  maxBytes?: number | undefined
}

interface Contents {
  readonly clock: Clock
  readonly heapLimit: HeapLimit
  readonly namespaces: Map<string, Namespace>
}

const contentsOf = new WeakMap<object, Contents>()

function emptyContents (options?: MemoryStoreOptions): Contents {
  const defaults = { maxBytes: Math.floor(getHeapStatistics().heap_size_limit / 4) }
  const { maxBytes } = readOptions(options, { maxBytes: integer({ infinite: true }) }, defaults)
  // The store's alarms only drop what has expired. If one fails, that belongs in no single instance's log.
  const clock = new Clock((error) => process.emitWarning(String(error)))
  return { clock, heapLimit: new HeapLimit(maxBytes), namespaces: new Map() }
}

/** A store for the option `store`. It outlives the apps on it, and keeps no process alive. */
export function createMemoryStore (options?: MemoryStoreOptions): MemoryStore {
  const store: MemoryStore = Object.freeze({ kind: 'memory' })
  contentsOf.set(store, emptyContents(options))
  return store
}

export const memoryStore: Check<MemoryStore> = (value, name) =>
  contentsOf.has(value as object) ? value as MemoryStore : refuse(name, 'a store from createMemoryStore()', value)

/** One instance's access to a memory store. */
export class StoreInMemory extends Store {
  readonly kind = 'memory'
  readonly replicated = false
  readonly namespace: Namespace

  /** Without a `store` to share, the instance has one of its own, which ends with it. */
  constructor (log: Logger, settings: InstanceSettings & { store?: MemoryStore | undefined }) {
    super(log, settings)
    const { namespace: name, store: shared } = settings
    const { clock, heapLimit, namespaces } = (shared && contentsOf.get(shared)) ?? emptyContents()
    this.namespace = namespaces.get(name) ?? new Namespace(clock, heapLimit)
    namespaces.set(name, this.namespace)
    this.namespace.instances.set(this.instance, this)
    this.closables.push({ close: () => this.namespace.instances.delete(this.instance) })
    if (shared === undefined) this.closables.push({ close: () => clock.stop() })
  }

  get instanceCount (): number {
    return Math.max(1, this.namespace.instances.size)
  }

  protected async listInstances (): Promise<Instance[]> {
    return Array.from(this.namespace.instances.values(), ({ identity }) => ({ ...identity, seenAt: Date.now() }))
  }

  protected async ping (): Promise<void> {}

  protected problems (): string[] {
    const { heapLimit } = this.namespace
    return heapLimit.isFull ? [heapLimit.problem] : []
  }
}
