import type { FastifyInstance } from 'fastify'
import { withoutEffect } from '../../core/common/errors.js'
import { Overload, unavailable } from '../../core/store/redis/errors.js'
import type { StoreOnRedis } from '../../core/store/redis/redis-store.js'
import { behind } from '../../plugins/title-queue.js'

/**
 * Has the app refuse new work as it does under overload, and notes the operations that still go to Redis. Reads of
 * turns first wait for `readsAfter`.
 */
export function overload (app: FastifyInstance, readsAfter?: Promise<void>): { sent: string[], end: () => void } {
  const { redis } = behind(app.titleQueue).queue.store as StoreOnRedis
  const { call } = redis
  const sent: string[] = []
  redis.call = <typeof call>((operation, ...rest) => {
    if (operation.priority === 'new') return Promise.reject(withoutEffect(unavailable(new Overload())))
    sent.push(operation.name)
    const send = () => call.call(redis, operation, ...rest)
    return operation.name === 'peek' && readsAfter !== undefined ? readsAfter.then(send) : send()
  })
  return { sent, end: () => { redis.call = call } }
}
