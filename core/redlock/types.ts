import type { LeaseOptions, LeaseTaker } from '../lease/types.js'
import type { StoreOptions } from '../store/options.js'
import type { RedisSource } from '../store/redis/source.js'

/** The servers, and defaults for every call. */
export interface RedlockOptions extends Omit<LeaseOptions, 'signal'>, Pick<StoreOptions, 'namespace' | 'storeTimeout' | 'closeTimeout'> {
  /** Independent Redis servers, as URLs, ioredis options or ioredis clients. Three or five, so that one or two can fail. */
  servers: readonly RedisSource[]
}

/** Exclusive leases that a majority of independent servers hold. Waiters are not ordered. */
export type Redlock = LeaseTaker<LeaseOptions>
