import { type Duration, duration } from '../common/durations.js'
import { type Check, type Checks, integer, refuse } from '../common/options.js'
import { type RedisSource, redisSource } from './redis/connection.js'

export interface StoreOptions {
  /**
   * A URL, ioredis options, a ready ioredis `Redis` or `Cluster`, or `false` for memory.
   * Default: `app.redis` if @fastify/redis is registered, and otherwise memory, with a warning.
   */
  redis?: RedisSource | false | undefined
  /** Separates apps that share a Redis. Default: `'coord'`. */
  namespace?: string | undefined
  /** How long one store operation may go unanswered before `STORE_UNAVAILABLE`. Default: 5 s. */
  storeTimeout?: Duration | undefined
  /** How long `app.close()` waits for work in flight. Default: 10 s. */
  closeTimeout?: Duration | undefined
  /** Replicas that must confirm a grant, renewal, outcome or queued turn before anyone relies on it. Default: 0. */
  replicas?: number | undefined
}

export interface StoreSettings {
  redis: RedisSource | false | undefined
  namespace: string
  storeTimeout: number
  closeTimeout: number
  replicas: number
}

/** Braces would choose the Cluster slot. */
const namespace: Check<string> = (value, name) =>
  typeof value === 'string' && /^[^{}\p{Cc}\p{Cs}]{1,128}$/u.test(value) ? value : refuse(name, 'a string of 1 to 128 characters without braces', value)

export const storeChecks: Checks<StoreSettings> = {
  redis: (value, name) => value === false ? false : redisSource(value, name),
  namespace,
  storeTimeout: duration(),
  closeTimeout: duration({ zero: true }),
  replicas: integer({ min: 0 })
}

export const storeDefaults: StoreSettings = { redis: undefined, namespace: 'coord', storeTimeout: 5000, closeTimeout: 10_000, replicas: 0 }
