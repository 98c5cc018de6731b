import { ignore } from '../common/promises.js'
import type { RedisEngine } from '../store/redis/engine.js'
import { Script } from '../store/redis/script.js'
import type { QuotaBackend, TakeResult, Use } from './backend.js'
import lua from './lua.generated.js'

const script = new Script(lua.window)

const take = script.operation<TakeResult>('take', { durable: ([allowed]) => allowed })
const refund = script.operation<false>('refund')
const peek = script.operation<[string, number] | false>('peek', { idempotent: true })
const reset = script.operation<false>('reset')

/** Quotas on Redis, under keys that start with `space`. */
export class RedisQuotas implements QuotaBackend {
  readonly #redis: RedisEngine
  readonly #space: string

  constructor (redis: RedisEngine, space: string) {
    this.#redis = redis
    this.#space = space
  }

  take (key: string, { cost, limit, window }: Use): Promise<TakeResult> {
    return this.#redis.callOn(take, this.#space, key, [String(cost), limit, window], ([allowed, , , , windowId]) => {
      if (allowed && cost > 0) this.refund(key, cost, windowId).catch(ignore)
    })
  }

  refund (key: string, cost: number, windowId: string): Promise<unknown> {
    return this.#redis.callOn(refund, this.#space, key, [String(cost), windowId])
  }

  peek (key: string): Promise<[string, number] | false> {
    return this.#redis.callOn(peek, this.#space, key, [])
  }

  reset (key: string): Promise<unknown> {
    return this.#redis.callOn(reset, this.#space, key, [])
  }
}
