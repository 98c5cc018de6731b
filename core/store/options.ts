import { type PostgresOptions, type PostgresSettings, postgresSettings } from '../common/database.js'
import { type Duration, duration } from '../common/durations.js'
import { InvalidOption } from '../common/errors.js'
import { boolean, type Check, type Checks, label, oneOf, refuse } from '../common/options.js'
import { type MemoryStore, memoryStore } from './memory/memory-store.js'
import { type RedisSource, redisSource } from './redis/connection/source.js'
import type { ReplicasSetting } from './redis/durability/replicas.js'
import type { EngineSettings } from './redis/engine.js'
import type { InstanceSettings } from './store.js'

/** At the top level of `register`, a name that looks like a mistake for one of these stops the boot. */
export interface StoreOptions {
  /**
   * A URL, ioredis options, `{ url, ...options }`, a ready ioredis `Redis` or `Cluster`, or `false` for memory.
   * Default for the plugin: `app.redis` if @fastify/redis is registered. Without that or `store`, the boot stops.
   */
  redis?: RedisSource | false | undefined
  /** In place of `redis`: a store from `createMemoryStore`, on which several apps act as instances. Default: none. */
  store?: MemoryStore | undefined
  /** The app's own PostgreSQL, in which `step` and `protect` keep their records. Default: none. */
  postgres?: PostgresOptions | undefined
  /**
   * With `'background'` the boot does not wait for Redis. Calls then fail as in an outage until Redis is there and has
   * passed the boot's checks. Default: `'boot'`, which stops the boot if Redis cannot be used.
   */
  connect?: 'boot' | 'background' | undefined
  /** Separates apps that share a store. Default: `'coord'`. */
  namespace?: string | undefined
  /** How long one store operation may go unanswered before `STORE_UNAVAILABLE`. Default: 5 s. */
  storeTimeout?: Duration | undefined
  /** How long closing waits for work in flight. Default: 10 s. */
  closeTimeout?: Duration | undefined
  /**
   * How many replicas must confirm a grant, renewal, claim, outcome or queued turn before anyone relies on it. `'auto'`
   * waits for one while one is online, for 2 s at most, and fails no call for its sake. A number is strict, and covers
   * the uses of quotas too. 0 never waits. Default: `'auto'`.
   */
  replicas?: number | 'auto' | undefined
  /**
   * Lets the suite run on a Redis that evicts keys when it is full. A kept payment can then run twice, a quota can
   * start afresh, and a lock can have two holders. Default: false, so such a Redis stops the boot.
   */
  allowEviction?: boolean | undefined
  /** What operators see this instance as. Default: the host's name and the process's ID. */
  instanceName?: string | undefined
}

export interface StoreSettings extends Omit<EngineSettings, 'counter'>, InstanceSettings {
  redis: RedisSource | false | undefined
  store: MemoryStore | undefined
  postgres: PostgresSettings | undefined
  connect: 'boot' | 'background'
}

/** A namespace cannot have braces, since they would choose the Cluster slot. */
const namespace: Check<string> = (value, name) => {
  if (typeof value === 'string' && /^[^{}\p{Cc}\p{Cs}]{1,128}$/u.test(value)) return value
  return refuse(name, 'a string of 1 to 128 characters without braces', value)
}

const replicas: Check<ReplicasSetting> = (value, name) => {
  if (value === 'auto' || (typeof value === 'number' && Number.isSafeInteger(value) && value >= 0)) return value
  return refuse(name, '\'auto\' or an integer of at least 0', value)
}

export const storeChecks: Checks<StoreSettings> = {
  redis: (value, name) => value === false ? false : redisSource(value, name),
  store: memoryStore,
  postgres: postgresSettings,
  connect: oneOf('boot', 'background'),
  namespace,
  storeTimeout: duration(),
  closeTimeout: duration({ zero: true }),
  replicas,
  allowEviction: boolean,
  instanceName: label
}

export const storeDefaults: StoreSettings = {
  redis: undefined,
  store: undefined,
  postgres: undefined,
  connect: 'boot',
  namespace: 'coord',
  storeTimeout: 5000,
  closeTimeout: 10_000,
  replicas: 'auto',
  allowEviction: false,
  instanceName: undefined
}

export function assertOneStore ({ redis, store }: StoreSettings): void {
  if (redis !== undefined && store !== undefined) {
    throw new InvalidOption('Options "store" and "redis" each say where the state is kept, so give only one of them')
  }
}
