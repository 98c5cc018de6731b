import type { LeaseOptions, LeaseTaker } from '../lease/types.js'
import type { StoreOptions } from '../store/options.js'
import type { RedisSource } from '../store/redis/connection/source.js'

type ConnectionOptions = Pick<StoreOptions, 'namespace' | 'storeTimeout' | 'closeTimeout' | 'allowEviction'>

/** The servers, and defaults for every call. */
export interface RedlockOptions extends Omit<LeaseOptions, 'signal'>, ConnectionOptions {
  /** Independent Redis servers, as URLs, ioredis options or ioredis clients. Of three, one may fail. */
  servers: readonly RedisSource[]
}

/** Exclusive leases that a majority of independent servers hold. Waiters are not ordered. */
export type Redlock = LeaseTaker<LeaseOptions>
