// A gateway in front of an LLM provider. It stays up without Redis, backs off when the provider says so, serves
// interactive calls before batch calls, and locks out a client who guesses keys. All of that is options of the suite.
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { clientAddress, type RouteOf } from 'fastify-coordination'
import { completionSchema, loginSchema } from './gateway-schemas.js'
import { complete, ProviderBusy } from './llm-provider.js'
import { userOf } from './pretend-sign-in.js'

const MAX_TOKENS = 400
const PROVIDER = 'gateway:provider'

type Completion = RouteOf<typeof completionSchema>

export async function gateway (app: FastifyInstance): Promise<void> {
  const account = (request: FastifyRequest): string => `gateway:account:${userOf(request).id}`
  const spent = new WeakMap<FastifyRequest, number>()

  // A retry with the same Idempotency-Key gets the first answer. Without Redis it may run again, which costs tokens.
  const once = app.dedupe.share({ scope: account, keep: '1h', rerun: true, skipOnError: true })

  const rate = app.quotas.guard({ key: account, algorithm: 'sliding', limit: 60, window: '1m', fallback: true })

  // This tries a tighter rate on real traffic, and only logs whom it would have refused.
  const trial = app.quotas.guard({
    key: account,
    algorithm: 'sliding',
    limit: 20,
    window: '1m',
    observe: true,
    onRefusal: (request) => request.log.warn({ account: account(request) }, 'over 20 requests a minute')
  })

  const allowance = app.quotas.guard({
    key: account,
    algorithm: 'calendar',
    period: 'month',
    limit: 100_000,
    cost: MAX_TOKENS,
    actualCost: (request) => spent.get(request),
    statusCode: 402,
    fallback: true
  })

  // All instances together keep to the provider's five calls a second.
  const pace = app.quotas.guard<Completion>({
    key: () => PROVIDER,
    algorithm: 'sliding',
    limit: 5,
    window: 1100,
    wait: '20s',
    priority: ({ body }) => body.batch === true ? -1 : 0,
    refundIf: () => false,
    headers: false,
    statusCode: 503,
    fallback: true
  })

  const metered = { schema: completionSchema, preHandler: [once, rate, trial, allowance, pace] }
  app.post<Completion>('/gateway/:userId/completions', metered, async (request, reply) => {
    try {
      const { text, tokens } = await complete(request.body.prompt, MAX_TOKENS)
      spent.set(request, tokens)
      return { text, tokens }
    } catch (error) {
      if (!(error instanceof ProviderBusy)) throw error
      // Every instance now waits for as long as the provider has asked. This one does so even if Redis is away.
      app.quotas.block(PROVIDER, { for: `${error.retryAfter}s` }).catch((err: unknown) => request.log.warn({ err }))
      return reply.code(503).header('retry-after', error.retryAfter).send({ message: 'The model is busy.' })
    }
  })

  // Only failures count, since any other answer is refunded.
  const lockOut = app.quotas.guard({
    key: (request) => `gateway:login:${clientAddress(request)}`,
    limit: 5,
    window: '15m',
    blockFor: '15m',
    refundIf: (reply) => reply.statusCode !== 401,
    fallback: true
  })

  const guarded = { schema: loginSchema, preHandler: lockOut }
  app.post<RouteOf<typeof loginSchema>>('/gateway/login', guarded, async (request, reply) => {
    return request.body.key === 'open sesame' ? { ok: true } : reply.code(401).send({ message: 'That key is wrong.' })
  })
}
