import type { Logger } from '../common/logger.js'
import { RedisDedupe } from '../dedupe/redis.js'
import { RedisJournal } from '../journal/redis.js'
import { RedisLocks } from '../locks/redis.js'
import { RedisQuotas } from '../quotas/redis.js'
import type { StoreSettings } from '../store/options.js'
import type { RedisSource } from '../store/redis/connection/source.js'
import { StoreOnRedis } from '../store/redis/redis-store.js'
import { RedisQueue } from '../title-queue/redis/redis-queue.js'
import { localQuotas } from './memory.js'
import { type Backends, lockRules, type OpenStore } from './types.js'

export async function openOnRedis (
  log: Logger, source: RedisSource, settings: StoreSettings, bootLimit: number
): Promise<OpenStore> {
  const store = settings.connect === 'background'
    ? StoreOnRedis.connectLater(log, source, settings)
    : await StoreOnRedis.connect(log, source, { ...settings, bootLimit })
  const { redis } = store
  const backends: Backends = {
    locks: (space) => new RedisLocks(redis, space, lockRules(space)),
    dedupe: () => new RedisDedupe(redis),
    quotas: (space) => ({
      budgets: new RedisQuotas(redis, space),
      lines: new RedisLocks(redis, `${space}-line`),
      standby: new RedisLocks(redis, `${space}-standby`)
    }),
    localQuotas: () => localQuotas(store),
    titleQueue: (name, observer) => new RedisQueue(store, redis, name, observer),
    journal: () => new RedisJournal(redis)
  }
  return { store, backends, connections: [redis.connection] }
}
