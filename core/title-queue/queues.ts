import { describe, InvalidOption } from '../common/errors.js'
import { label } from '../common/options.js'
import type { LockBackend } from '../locks/backend.js'
import { createLocks, lead } from '../locks/locks.js'
import type { Store } from '../store/store.js'
import type { Observer, QueueBackend, Role } from './backend.js'
import type { Lead } from './controls.js'
import { Dispatcher } from './dispatcher.js'
import { readQueueOptions } from './options.js'
import { Queue } from './queue.js'
import type { Slots } from './tasks.js'
import type { TitleQueueOptions } from './types.js'

/** The name in the store of the queue that every instance has. */
export const DEFAULT_QUEUE = 'default'

interface Backends {
  titleQueue (name: string, observer: Observer): QueueBackend
  locks (space: 'slot' | 'consumer'): LockBackend
}

/** The title queues of one instance. */
export class TitleQueues {
  /** This list grows with each queue that is created. */
  readonly all: Queue[] = []
  readonly #store: Store
  readonly #backends: Backends
  readonly #role: Role
  readonly #slots: Slots
  readonly #lead: Lead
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

  create (name: string, options?: TitleQueueOptions): Queue {
    label(name, 'name')
    if (this.all.some((queue) => queue.name === name)) {
      throw new InvalidOption(`There is already a title queue named ${describe(name)}`)
    }
    const settings = readQueueOptions(options)
    const backendFor = (observer: Observer): QueueBackend => this.#backends.titleQueue(name, observer)
    const dispatcher = new Dispatcher(this.#store, name, settings, this.#slots, this.#role, backendFor)
    const queue = new Queue(dispatcher, this.#lead)
    this.all.push(queue)
    if (this.#started) void queue.start()
    return queue
  }

  /** Has every queue, later ones too, take up its share of the work. It does not wait for a store that is not there. */
  async start (): Promise<void> {
    if (this.#store.connecting !== undefined) return void this.#store.connecting.then(() => this.start())
    this.#started = true
    await Promise.all(this.all.map((queue) => queue.start()))
  }
}
