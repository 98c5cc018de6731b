import { describe, InvalidOption } from '../common/errors.js'
import { label } from '../common/options.js'
import type { LockBackend } from '../locks/backend.js'
import { createLocks } from '../locks/locks.js'
import type { Locks } from '../locks/types.js'
import type { Store } from '../store/store.js'
import type { Observer, QueueBackend } from './backend.js'
import { Driver } from './driver.js'
import { toTitle } from './input.js'
import { setInternals } from './internals.js'
import { readQueueOptions } from './options.js'
import { createHelper } from './queue.js'
import { repeatableCalls } from './repeats.js'
import type { TitleQueue, TitleQueueOptions } from './types.js'

/** The name in the store of the queue that every instance has. */
export const DEFAULT_QUEUE = 'default'

interface Backends {
  titleQueue (name: string, observer: Observer): QueueBackend
  locks (space: 'slot'): LockBackend
}

/** The title queues of one instance. */
export class TitleQueues {
  readonly #store: Store
  readonly #backends: Backends
  /** A queue runs each task under a lease of the key that has its name. */
  readonly #slots: Locks
  readonly #drivers = new Map<string, Driver>()
  #started = false

  constructor (store: Store, backends: Backends) {
    this.#store = store
    this.#backends = backends
    this.#slots = createLocks(store, backends.locks('slot'), 'slot').locks
  }

  create (name: string, options?: TitleQueueOptions): TitleQueue {
    if (this.#drivers.has(label(name, 'name'))) {
      throw new InvalidOption(`There is already a title queue named ${describe(name)}`)
    }
    const store = this.#store
    const settings = readQueueOptions(options)
    const driver = new Driver(store, name, settings, this.#slots, (observer) => this.#backends.titleQueue(name, observer))
    const queue = createHelper(store, driver, settings)
    setInternals(queue, {
      ...repeatableCalls(driver, settings),
      name,
      store,
      extendable: settings.maxHold !== undefined,
      toTitle: (titleId) => toTitle(titleId, settings.titles),
      onActivity: (listener) => driver.onActivity(listener)
    })
    this.#drivers.set(name, driver)
    if (this.#started) void driver.start()
    return queue
  }

  /** Has every queue, later ones too, take up its share of the work. */
  async start (): Promise<void> {
    this.#started = true
    await Promise.all(Array.from(this.#drivers.values(), (driver) => driver.start()))
  }
}
