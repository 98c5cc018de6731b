import type { Clock } from '../../runtime/clock.js'
import { ExpiringMap } from '../../runtime/expiring-map.js'
import { INSTANCE_LENGTH } from '../../runtime/runtime.js'
import { now } from '../../runtime/time.js'
import type { Wakeups } from '../../runtime/wakeups.js'
import type { Identity } from '../store.js'
import { type HeapLimit, CountedMap, type Weigh } from './heap-limit.js'

/** The memory store's time in whole milliseconds, like `now` in Lua. */
export function memoryTime (): number {
  return Math.floor(now())
}

/** All stores share this, so that fences rise even when an app is rebuilt under a faked date. */
let lastFence = 0

/** What an entry of an `ExpiringMap` takes apart from its key and value: its place in the map, and its alarm. */
const EXPIRY_BYTES = 320

/** What one feature keeps in a namespace. */
export interface Table {
  /** The keys that it holds anything for. */
  keys (): Iterable<string>
  /** When a key goes away by itself, on the scale of `now()`. */
  expiryOf? (key: string): number
}

/** Everything that the instances of one namespace share in a memory store, and how they reach each other. */
export class Namespace {
  /** This is the store's own clock, so that state expires whichever instances come and go. */
  readonly clock: Clock
  /** This is the store's limit too, so that one bound covers all its namespaces. */
  readonly heapLimit: HeapLimit
  /** The features' tables, by the name that the same state has in Redis's keys. */
  readonly tables = new Map<string, Table>()
  readonly instances = new Map<string, { readonly wakeups: Wakeups, readonly identity: Identity }>()

  constructor (clock: Clock, heapLimit: HeapLimit) {
    this.clock = clock
    this.heapLimit = heapLimit
  }

  /** The table called `name`, which the first instance that asks for it creates. A name always has one type. */
  table<Kind extends Table> (name: string, create: () => Kind): Kind {
    if (!this.tables.has(name)) this.tables.set(name, create())
    return this.tables.get(name) as Kind
  }

  /**
   * Makes a map that counts towards `maxBytes`. Whatever grows with use belongs in such a map or in an `expiringMap`.
   */
  map<Value> (weigh: Weigh<Value>): CountedMap<Value> {
    return new CountedMap(this.heapLimit, weigh)
  }

  /** Makes a counted map whose entries go away by themselves. */
  expiringMap<Value> (weigh: Weigh<Value>): ExpiringMap<Value> {
    return new ExpiringMap<Value>(this.clock, this.map(({ value }) => EXPIRY_BYTES + weigh(value)))
  }

  /**
   * Gives a fence above every earlier one of this process. It is at least the time in microseconds, and so is above
   * those of earlier processes too.
   */
  nextFence (): number {
    return lastFence = Math.max(lastFence + 1, Date.now() * 1000)
  }

  /** Tells the instance whose ID `token` starts with, if it is still there, as `wake` does in Lua. */
  wake (token: string, topic: string, message?: unknown): void {
    this.instances.get(token.slice(0, INSTANCE_LENGTH))?.wakeups.wake(topic, message)
  }

  /** Whether the instance whose ID `token` starts with is there, and waits for a message on `topic`. */
  isListening (token: string, topic: string): boolean {
    return this.instances.get(token.slice(0, INSTANCE_LENGTH))?.wakeups.hasListener(topic) === true
  }

  /** Tells every instance, as `publish` does in Lua. */
  publish (topic: string, message?: unknown): void {
    for (const { wakeups } of this.instances.values()) wakeups.broadcast(topic, message)
  }
}
