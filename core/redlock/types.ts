import type { LeaseOptions, LeaseTaker } from '../lease/types.js'
import type { StoreOptions } from '../store/options.js'
import type { RedisSource } from '../store/redis/connection/source.js'

/** The options that Redlock has in common with the store. */
export type SharedOption = 'namespace' | 'storeTimeout' | 'closeTimeout' | 'allowEviction' | 'postgres'

/** The servers, and defaults for every call. */
export interface RedlockOptions extends Omit<LeaseOptions, 'signal'>, Pick<StoreOptions, SharedOption> {
  /** Independent Redis servers, as URLs, ioredis options or ioredis clients. Of three, one may fail. */
  servers: readonly RedisSource[]
}

/** Exclusive leases that a majority of independent servers hold. Waiters are not ordered. */
export type Redlock = LeaseTaker<LeaseOptions>
