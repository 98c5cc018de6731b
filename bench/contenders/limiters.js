// The servers with a rate limit. Each sends the three `x-ratelimit-*` headers, and `Retry-After` with a refusal.

import Fastify from 'fastify'
import { connect, suiteApp } from './connections.js'

const LIMIT = 1e9
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000]

export const hello = async () => ({ hello: 'world' })
export const userOf = (request) => request.headers['x-user']

const ours = (options) => async (settings) => {
  // Like a peer's, each process of ours starts with keys that nothing has counted in.
  const app = await suiteApp({ ...settings, namespace: String(process.pid) })
  return app.get('/', { preHandler: app.quotas.guard({ key: userOf, ...options }) }, hello)
}

/** `make` gets the library and a function that makes one of its limiters. */
const flexible = (points, make) => async (settings) => {
  const library = await import('rate-limiter-flexible')
  const storeClient = await connect(settings)
  const limiter = make(library, (ms, options) => new library.RateLimiterRedis({
    storeClient, points, duration: ms / 1000, keyPrefix: `${process.pid}-${ms}`, ...options
  }))
  const show = (reply, { remainingPoints, msBeforeNext }) => reply
    .header('x-ratelimit-limit', points)
    .header('x-ratelimit-remaining', remainingPoints)
    .header('x-ratelimit-reset', Math.ceil(msBeforeNext / 1000))
  return Fastify().get('/', {
    async preHandler (request, reply) {
      try {
        show(reply, await limiter.consume(userOf(request)))
      } catch (refusal) {
        if (refusal instanceof Error) throw refusal
        const seconds = Math.ceil(refusal.msBeforeNext / 1000)
        return show(reply, refusal).code(429).header('retry-after', seconds)
          .send({ statusCode: 429, error: 'Too Many Requests', message: `Quota exceeded, retry in ${seconds} s` })
      }
    }
  }, hello)
}

export const limiters = {
  fixed: ours({ limit: LIMIT, window: MINUTE }),
  sliding: ours({ algorithm: 'sliding', limit: LIMIT, window: MINUTE }),
  // It refills slowly, so that every take finds what earlier ones have left.
  bucket: ours({ algorithm: 'bucket', limit: 1, window: MINUTE, burst: LIMIT }),
  'three limits': ours({
    limits: {
      burst: { algorithm: 'bucket', limit: 1, window: MINUTE, burst: LIMIT },
      minute: { algorithm: 'sliding', limit: LIMIT, window: MINUTE },
      day: { algorithm: 'calendar', limit: LIMIT, period: 'day' }
    }
  }),
  'cached refusals': ours({ limit: 1, window: HOUR, cacheRefusals: HOUR }),

  async '@fastify/rate-limit' (settings) {
    const { default: rateLimit } = await import('@fastify/rate-limit')
    const app = Fastify()
    const redis = await connect(settings)
    await app.register(rateLimit, { redis, keyGenerator: userOf, max: LIMIT, timeWindow: MINUTE })
    return app.get('/', hello)
  },

  'rate-limiter-flexible': flexible(LIMIT, (_, limiter) => limiter(MINUTE)),

  'rate-limiter-flexible, union': flexible(LIMIT, ({ RateLimiterUnion }, limiter) => {
    const union = new RateLimiterUnion(limiter(MINUTE), limiter(HOUR), limiter(DAY))
    const tightest = (results) => Object.values(results).reduce((a, b) => b.remainingPoints < a.remainingPoints ? b : a)
    return { consume: (key) => union.consume(key).then(tightest) }
  }),

  'rate-limiter-flexible, in-memory block': flexible(1, (_, limiter) => limiter(HOUR, { inMemoryBlockOnConsumed: 1 }))
}
