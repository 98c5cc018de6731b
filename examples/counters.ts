// Stands in for a database that checks fences. docs/locks.md has the same in SQL.
import type { FastifyRedis } from '@fastify/redis'
import type { FastifyInstance } from 'fastify'

export interface Row {
  id: string
  fence: number
  value?: number
}

/**
 * Both calls refuse a fence that is lower than one already seen. A read records its fence too, since a stale write
 * could otherwise land after the next holder's read.
 */
export interface Counters {
  /** Gives 0 for a counter that has never been written. */
  read (id: string, fence: number): Promise<number>
  /** Writes all the rows or none, as a transaction would. */
  write (...rows: Required<Row>[]): Promise<unknown>
}

const STALE = 'A later holder of the lock has used this counter'

export function counters (app: FastifyInstance, table: string): Counters {
  return app.hasDecorator('redis') ? redisCounters(app.redis, table) : memoryCounters()
}

export function memoryCounters (): Counters {
  const fences = new Map<string, number>()
  const values = new Map<string, number>()
  async function access (...rows: Row[]): Promise<void> {
    if (rows.some(({ id, fence }) => fence < (fences.get(id) ?? 0))) throw new Error(STALE)
    for (const { id, fence, value } of rows) {
      fences.set(id, fence)
      if (value !== undefined) values.set(id, value)
    }
  }
  return { read: (id, fence) => access({ id, fence }).then(() => values.get(id) ?? 0), write: access }
}

// ARGV has a fence and a value for each key. The value of a read is empty.
const ACCESS = `
  for i, key in ipairs(KEYS) do
    local highest = tonumber(redis.call('HGET', key, 'fence') or 0)
    if tonumber(ARGV[2 * i - 1]) < highest then return redis.error_reply('${STALE}') end
  end
  for i, key in ipairs(KEYS) do
    redis.call('HSET', key, 'fence', ARGV[2 * i - 1])
    if ARGV[2 * i] ~= '' then redis.call('HSET', key, 'value', ARGV[2 * i]) end
  end
  return redis.call('HGET', KEYS[1], 'value') or 0`

export function redisCounters (redis: Pick<FastifyRedis, 'eval'>, table: string): Counters {
  async function access (...rows: Row[]): Promise<number> {
    const keys = rows.map(({ id }) => `example:${table}:${id}`)
    const args = rows.flatMap(({ fence, value }) => [fence, value ?? ''])
    return Number(await redis.eval(ACCESS, keys.length, ...keys, ...args))
  }
  return { read: (id, fence) => access({ id, fence }), write: access }
}
