import { describe, InvalidOption } from '../common/errors.js'
import { label } from '../common/options.js'
import type { LockBackend } from '../locks/backend.js'
import { createLocks, lead } from '../locks/locks.js'
import type { Store } from '../store/store.js'
import type { Observer, QueueBackend, Role } from './backend.js'
import { Dispatcher } from './dispatcher.js'
import { createOperations, type Lead } from './operations.js'
import { readQueueOptions } from './options.js'
import { createTurns } from './queue.js'
import { addRouteApi } from './route-api.js'
import type { Slots } from './tasks.js'
import type { TitleQueue, TitleQueueOptions } from './types.js'

/** The name in the store of the queue that every instance has. */
export const DEFAULT_QUEUE = 'default'

interface Backends {
  titleQueue (name: string, observer: Observer): QueueBackend
  locks (space: 'slot' | 'consumer'): LockBackend
}

/** The title queues of one instance. */
export class TitleQueues {
  readonly #store: Store
  readonly #backends: Backends
  readonly #role: Role
  readonly #slots: Slots
  readonly #lead: Lead
  readonly #dispatchers = new Map<string, Dispatcher>()
  #started = false

  constructor (store: Store, backends: Backends, role: Role = 'worker') {
    this.#store = store
    this.#backends = backends
    this.#role = role
    this.#slots = createLocks(store, backends.locks('slot'), 'slot')
    const { source, defaults } = createLocks(store, backends.locks('consumer'), 'consumer')
    this.#lead = (key, ttl, work) => store.background.run(() => {
      return lead(source, key, ({ signal }) => work(signal), { ...defaults, ttl })
    })
  }

  create (name: string, options?: TitleQueueOptions): TitleQueue {
    if (this.#dispatchers.has(label(name, 'name'))) {
      throw new InvalidOption(`There is already a title queue named ${describe(name)}`)
    }
    const store = this.#store
    const settings = readQueueOptions(options)
    const backendFor = (observer: Observer): QueueBackend => this.#backends.titleQueue(name, observer)
    const dispatcher = new Dispatcher(store, name, settings, this.#slots, this.#role, backendFor)
    const queue = {
      ...createTurns(store, dispatcher, settings), ...createOperations(store, dispatcher, settings, this.#lead)
    }
    addRouteApi(queue, name, store, dispatcher, settings)
    this.#dispatchers.set(name, dispatcher)
    if (this.#started) void dispatcher.start()
    return queue
  }

  /** Has every queue, later ones too, take up its share of the work. */
  async start (): Promise<void> {
    this.#started = true
    await Promise.all(Array.from(this.#dispatchers.values(), (dispatcher) => dispatcher.start()))
  }
}
