import { mock } from 'node:test'
import type { FastifyInstance } from 'fastify'
import { ignore } from '../../core/common/promises.js'
import { ExpiringMap } from '../../core/runtime/expiring-map.js'
import { now } from '../../core/runtime/time.js'
import { StoreInMemory } from '../../core/store/memory/memory-store.js'
import type { Namespace, Table } from '../../core/store/memory/namespace.js'
import { storeOf } from '../../plugins/store.js'

const QUEUE = 'title-queue:'

/** A name such as `lock:stock`, and the milliseconds for which it will last, or -1 if it has no known end. */
type Entry = [name: string, life: number]

function namespaceOf (app: FastifyInstance): Namespace {
  const { store } = storeOf(app, 'A test')
  if (!(store instanceof StoreInMemory)) throw new Error('This app is not on a memory store')
  return store.namespace
}

function entriesOf (space: string, table: Table): Entry[] {
  const lifeOf = (key: string) => table.expiryOf === undefined ? -1 : table.expiryOf(key) - now()
  return Array.from(table.keys(), (key) => [`${space}:${key}`, lifeOf(key)])
}

/** As in Redis, a queue has one entry for each of its collections that is not empty. */
function partsOf (queue: string, table: Table): Entry[] {
  // The observers are the instances that are open, which Redis does not store.
  return Object.entries(table).filter(([part]) => part !== 'observers').flatMap(([part, collection]): Entry[] => {
    const name = `${QUEUE}${part}:${queue}`
    if (!(collection instanceof ExpiringMap)) return collection?.size > 0 ? [[name, -1]] : []
    const lives = entriesOf(part, collection).map(([, life]) => life)
    return lives.length > 0 ? [[name, Math.max(...lives)]] : []
  })
}

/** What the memory store of `app` holds in its namespace, named as the same state is in Redis after the hash tag. */
export function memoryContents (app: FastifyInstance): Entry[] {
  return [...namespaceOf(app).tables].flatMap(([name, table]) =>
    name.startsWith(QUEUE) ? partsOf(name.slice(QUEUE.length), table) : entriesOf(name, table))
}

/** What the memory store of `app` counts against its `maxBytes`, in all its namespaces. */
export function usedBytes (app: FastifyInstance): number {
  return namespaceOf(app).heapLimit.usedBytes
}

/** As `usedBytes`, once `ms` have passed for the whole process. That takes no time, and cannot be taken back. */
export function usedBytesAfter (app: FastifyInstance, ms: number): number {
  mock.timers.enable({ apis: ['setTimeout', 'Date'], now: Date.now() })
  // A clock moves over to faked timers when an alarm is set.
  namespaceOf(app).clock.alarm(ignore).set(now())
  mock.timers.tick(ms)
  mock.timers.reset()
  return usedBytes(app)
}
