// Stands in for a database that checks fences. docs/guides/locking.md has the same in SQL.
import type { FastifyRedis } from '@fastify/redis'
import type { FastifyInstance } from 'fastify'

/**
 * Both calls refuse a fence that is lower than one already seen. A read records its fence too, since a stale write
 * could otherwise land after the next holder's read.
 */
export interface Counters {
  /** Gives 0 for a counter that has never been written. */
  read (id: string, fence: number): Promise<number>
  write (id: string, fence: number, value: number): Promise<unknown>
}

const STALE = 'A later holder of the lock has used this counter'

export function counters (app: FastifyInstance, table: string): Counters {
  return app.hasDecorator('redis') ? redisCounters(app.redis, table) : memoryCounters()
}

export function memoryCounters (): Counters {
  const rows = new Map<string, { fence: number, value: number }>()
  async function access (id: string, fence: number, value?: number): Promise<number> {
    const row = rows.get(id) ?? { fence, value: 0 }
    if (fence < row.fence) throw new Error(STALE)
    rows.set(id, { fence, value: value ?? row.value })
    return row.value
  }
  return { read: access, write: access }
}

// ARGV has the fence and the value. The value of a read is empty.
const ACCESS = `
  if tonumber(ARGV[1]) < tonumber(redis.call('HGET', KEYS[1], 'fence') or 0) then
    return redis.error_reply('${STALE}')
  end
  redis.call('HSET', KEYS[1], 'fence', ARGV[1])
  if ARGV[2] ~= '' then redis.call('HSET', KEYS[1], 'value', ARGV[2]) end
  return redis.call('HGET', KEYS[1], 'value') or 0`

export function redisCounters (redis: Pick<FastifyRedis, 'eval'>, table: string): Counters {
  async function access (id: string, fence: number, value?: number): Promise<number> {
    return Number(await redis.eval(ACCESS, 1, `example:${table}:${id}`, fence, value ?? ''))
  }
  return { read: access, write: access }
}
