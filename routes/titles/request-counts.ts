import { createHash } from 'node:crypto'
import type { FastifyRateLimitStore, FastifyRateLimitStoreCtor } from '@fastify/rate-limit'
import { duration } from '../../core/common/durations.js'
import { isFull } from '../../core/common/errors.js'
import { RecentMap } from '../../core/common/recent-map.js'
import { NO_LIMIT, toLimit } from '../../core/quotas/options.js'
import { tightestOf } from '../../core/quotas/readings.js'
import { now } from '../../core/runtime/time.js'
import { isOverload } from '../../core/store/redis/errors.js'
import type { Queue } from '../../core/title-queue/queue.js'
import { behind } from '../../plugins/title-queue.js'

/** @fastify/rate-limit decides by itself and wants refusals counted too, so the quota behind it must never refuse. */
const NEVER_REACHED = 1e9

/** How many users an instance counts by itself. Beyond that it forgets those whom it has not seen for longest. */
const MOST_LOCAL_COUNTS = 20_000

/** For this long after an overloaded store has refused a count, the counts do not add to its load. */
const SPARE_STORE_MS = 1000

const windowLength = duration()

interface Count {
  current: number
  ttl: number
}

/**
 * Makes the store of @fastify/rate-limit. It counts in the queue's store, so that instances share the count. While that
 * is full or overloaded, each instance counts by itself, since users must still be able to keep and end their turns.
 */
export function requestCounts ({ name, face }: Queue, prefix: string): FastifyRateLimitStoreCtor {
  const { store, backends } = behind(face).open
  const { budgets } = backends.quotas('rate')
  const local = new RecentMap<{ current: number, endsAt: number }>(MOST_LOCAL_COUNTS)
  let spareUntil = -Infinity

  function countHere (key: string, window: number): Count {
    const time = now()
    const known = local.get(key)
    const open = known !== undefined && known.endsAt > time ? known : { current: 0, endsAt: time + window }
    local.set(key, open)
    return { current: ++open.current, ttl: open.endsAt - time }
  }

  async function count (key: string, window: number): Promise<Count> {
    store.lifecycle.assertUsable()
    if (now() < spareUntil) return countHere(key, window)
    try {
      const limits = [toLimit({ ...NO_LIMIT, limit: NEVER_REACHED, window })]
      const { used, resetInMs } = tightestOf(await budgets.take(key, { limits, skippable: false }))
      return { current: used, ttl: resetInMs }
    } catch (error) {
      if (isOverload(error)) spareUntil = now() + SPARE_STORE_MS
      else if (!isFull(error)) throw error
      return countHere(key, window)
    }
  }

  return class implements FastifyRateLimitStore {
    incr (key: string, done: Parameters<FastifyRateLimitStore['incr']>[1], timeWindow: number): void {
      // The key is hashed, because a user ID alone can be as long as a store's key may be.
      const digest = createHash('sha256').update(JSON.stringify([name, prefix, key])).digest('base64url')
      count(digest, windowLength(timeWindow, 'rateLimit.timeWindow')).then((result) => done(null, result), done)
    }

    child (): FastifyRateLimitStore {
      return this
    }
  }
}
