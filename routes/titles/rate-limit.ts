import { createHash } from 'node:crypto'
import rateLimit, {
  type FastifyRateLimitStore, type FastifyRateLimitStoreCtor, normalizeIP, type RateLimitPluginOptions
} from '@fastify/rate-limit'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { duration } from '../../core/common/durations.js'
import { NO_LIMIT, toLimit } from '../../core/quotas/options.js'
import { tightestOf } from '../../core/quotas/readings.js'
import { routeApiOf } from '../../core/title-queue/route-api.js'
import { storeOfQueue, type TitleQueue } from '../../plugins/title-queue.js'
import type { TitleRoutesSettings } from './options.js'
import type { UserOf } from './user.js'

/** @fastify/rate-limit decides by itself and wants refusals counted too, so the quota behind it must never refuse. */
const NEVER_REACHED = 1e9

const windowLength = duration()

/** Limits the routes that are added to the scope of `app` from now on, leaving the app's own limit as it is. */
export async function addRateLimit (
  app: FastifyInstance, { queue, user, turnIds, rateLimit: options }: TitleRoutesSettings, userOf: UserOf
): Promise<void> {
  if (options === false) return
  const { allowList, ipv6Subnet, redis } = options
  // Without authentication, the address keeps one caller from using up another's budget by naming them.
  const addressAndUser = async (request: FastifyRequest): Promise<string> =>
    `${normalizeIP(request.ip ?? '', ipv6Subnet)} ${await userOf(request)}`

  const settings: RateLimitPluginOptions = {
    // All the turns of a user share one budget.
    max: turnIds ? 1200 : 120,
    timeWindow: 60_000,
    hook: 'preHandler',
    keyGenerator: user === 'trusted' ? addressAndUser : userOf,
    store: redis === undefined ? quotaStore(queue, app.prefix) : undefined,
    ...options,
    global: true
  }
  // An allow list usually holds addresses, but the limiter would compare it only with the key, which names the user.
  if (Array.isArray(allowList)) {
    settings.allowList = (request, key) => allowList.includes(key) || allowList.includes(request.ip)
  }
  await app.register(rateLimit, settings)
}

/** Counts in the queue's store, so that instances share the count and `storeTimeout` covers it. */
function quotaStore (queue: TitleQueue, prefix: string): FastifyRateLimitStoreCtor {
  const { name } = routeApiOf(queue)
  const { store, backends } = storeOfQueue(queue)
  const { budgets } = backends.quotas('rate')

  async function count (key: string, window: number): Promise<{ current: number, ttl: number }> {
    store.lifecycle.assertUsable()
    const limits = [toLimit({ ...NO_LIMIT, limit: NEVER_REACHED, window })]
    const { used, resetInMs } = tightestOf(await budgets.take(key, { limits, skippable: false }))
    return { current: used, ttl: resetInMs }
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
