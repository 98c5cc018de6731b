// Stands in for a database that checks fences. In SQL: UPDATE counters SET value = $1, fence = $2 WHERE id = $3 AND fence <= $2.
import type { FastifyRedis } from '@fastify/redis'
import type { FastifyInstance } from 'fastify'

/** Both calls refuse a fence lower than one already seen. Reads count too, or a stale write could follow the next holder's read. */
export interface Counters {
  /** 0 until it is written. */
  read (id: string, fence: number): Promise<number>
  write (id: string, fence: number, value: number): Promise<unknown>
}

const STALE = 'A later holder of the lock has used this counter'

export function counters (app: FastifyInstance, table: string): Counters {
  return app.hasDecorator('redis') ? redisCounters(app.redis, table) : memoryCounters()
}

export function memoryCounters (): Counters {
  const rows = new Map<string, { fence: number, value: number }>()
  const access = async (id: string, fence: number, value?: number): Promise<number> => {
    const row = rows.get(id) ?? { fence, value: 0 }
    if (fence < row.fence) throw new Error(STALE)
    rows.set(id, { fence, value: value ?? row.value })
    return row.value
  }
  return { read: access, write: access }
}

const ACCESS = `
  if tonumber(ARGV[1]) < tonumber(redis.call('HGET', KEYS[1], 'fence') or 0) then return redis.error_reply('${STALE}') end
  redis.call('HSET', KEYS[1], 'fence', ARGV[1])
  if ARGV[2] then redis.call('HSET', KEYS[1], 'value', ARGV[2]) end
  return redis.call('HGET', KEYS[1], 'value') or 0`

export function redisCounters (redis: Pick<FastifyRedis, 'eval'>, table: string): Counters {
  const access = async (id: string, ...args: number[]): Promise<number> =>
    Number(await redis.eval(ACCESS, 1, `example:${table}:${id}`, ...args))
  return { read: access, write: access }
}
