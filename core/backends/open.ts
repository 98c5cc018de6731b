// The only file that knows both kinds of store. A third kind adds a file beside this one, and changes no helper.
import type { Logger } from '../common/logger.js'
import type { StoreSettings } from '../store/options.js'
import { openInMemory } from './memory.js'
import type { OpenStore } from './types.js'

/** Opens the store that `settings` name: Redis if there is one, and otherwise memory. It takes `bootLimit` at most. */
export async function openStore (log: Logger, settings: StoreSettings, bootLimit = Infinity): Promise<OpenStore> {
  if (!settings.redis) return openInMemory(log, settings)
  // ioredis takes half as long to load as Fastify, so only a store on Redis loads it.
  const { openOnRedis } = await import('./redis.js')
  return openOnRedis(log, settings.redis, settings, bootLimit)
}
