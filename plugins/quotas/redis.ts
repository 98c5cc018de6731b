import { ignore } from '../core/promises.js'
import type { Argument } from '../store/redis/batch.js'
import type { RedisEngine } from '../store/redis/engine.js'
import { type Operation, Script } from '../store/redis/script.js'
import type { QuotaBackend, Taken } from './backend.js'
import lua from './lua.generated.js'

const script = new Script(lua.window)

const take = script.operation<Taken>('take', { durable: ([allowed]) => allowed })
const refund = script.operation<false>('refund')
const peek = script.operation<[string, number] | false>('peek', { readOnly: true })
const reset = script.operation<false>('reset')

/** Quotas on Redis, under keys that start with `space`. */
export function redisQuotas (redis: RedisEngine, space: string): QuotaBackend {
  function call<Reply> (operation: Operation<Reply>, key: string, args: Argument[], undo?: (reply: Reply) => void): Promise<Reply> {
    const tag = redis.keyspace.tagOf(key)
    return redis.call(operation, tag, [`${tag.prefix}${space}:${key}`], args, undo)
  }

  const backend: QuotaBackend = {
    take: (key, { cost, limit, window }) => call(take, key, [String(cost), limit, window], ([allowed, , , , windowId]) => {
      if (allowed && cost > 0) backend.refund(key, cost, windowId).catch(ignore)
    }),
    refund: (key, cost, windowId) => call(refund, key, [String(cost), windowId]),
    peek: (key) => call(peek, key, []),
    reset: (key) => call(reset, key, [])
  }
  return backend
}
