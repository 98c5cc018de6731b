// Stands in for a database that checks fences. In SQL: UPDATE stock SET sold = $1, fence = $2 WHERE sku = $3 AND fence <= $2.
import type { FastifyRedis } from '@fastify/redis'

/** Both calls refuse a fence lower than one already seen. Reads count too, or a stale write could follow the next holder's read. */
export interface Stock {
  /** How many are sold. */
  read (sku: string, fence: number): Promise<number>
  write (sku: string, fence: number, sold: number): Promise<unknown>
}

const STALE = 'A later holder of the lock has used this stock'

export function memoryStock (): Stock {
  const rows = new Map<string, { fence: number, sold: number }>()
  const access = async (sku: string, fence: number, sold?: number): Promise<number> => {
    const row = rows.get(sku) ?? { fence, sold: 0 }
    if (fence < row.fence) throw new Error(STALE)
    rows.set(sku, { fence, sold: sold ?? row.sold })
    return row.sold
  }
  return { read: access, write: access }
}

const ACCESS = `
  if tonumber(ARGV[1]) < tonumber(redis.call('HGET', KEYS[1], 'fence') or 0) then return redis.error_reply('${STALE}') end
  redis.call('HSET', KEYS[1], 'fence', ARGV[1])
  if ARGV[2] then redis.call('HSET', KEYS[1], 'sold', ARGV[2]) end
  return redis.call('HGET', KEYS[1], 'sold') or 0`

export function redisStock (redis: Pick<FastifyRedis, 'eval'>): Stock {
  const access = async (sku: string, ...args: number[]): Promise<number> => Number(await redis.eval(ACCESS, 1, `example:stock:${sku}`, ...args))
  return { read: access, write: access }
}
