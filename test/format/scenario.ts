// What the capture scripts stored and the tests ask for. The fixtures were made from these values, so they stay as they
// are.
import Fastify, { type FastifyInstance, type InjectOptions } from 'fastify'
import coordination, { redlockPlugin, titleRoutes } from '../../index.js'
import { HOST, type RedisServer } from '../support/redis.js'

export const LONG = '50 years'

/** Fences here are far ahead of the clock. A batch would spread them to other tags, so they have keys of their own. */
export const AHEAD = { keyPrefix: 'app:', namespace: 'ahead' }

export const ODD_KEYS = [
  '{braces}:and:colons',
  ' two\nlines\0 ',
  '"quoted\\',
  'ключ 🔑',
  'e\u0301',
  'k'.repeat(512),
  42
]
export const ODD_TURN = { userId: 'zoë:{1}', titleId: '遊戲 🎮' }

export const VALUE = {
  at: new Date(1e12),
  totals: new Map([['é', 2n ** 70n]]),
  tags: new Set([1, null]),
  bytes: Buffer.from([0, 255, 10])
}
export const LONG_VALUE = 'long '.repeat(500)
export const ERROR = { name: 'CardError', message: 'Declined', code: 'DECLINED', statusCode: 402 }
export const IMAGE = Buffer.from([0x89, 0x50, 0, 0xff, 10, 13])

export const PAYMENT = {
  method: 'POST',
  url: '/orders/7/pay?currency=eur&tag=a&tag=b',
  headers: { 'idempotency-key': 'pay-1' },
  payload: { amount: 12.5, note: 'café 🎁', broken: '\ud800', lines: [{ sku: 'b', gift: true }, null] }
} satisfies InjectOptions

export const UPLOAD = {
  method: 'PUT',
  url: '/image',
  headers: { 'idempotency-key': 'image-1', 'content-type': 'image/png' },
  payload: IMAGE
} satisfies InjectOptions

export const POLL = { url: '/titles/check-access', query: { userId: 'ana', titleId: 'halo' } } satisfies InjectOptions

export const LIMITS = {
  sliding: { algorithm: 'sliding', limit: 10, window: LONG, cost: 3 },
  bucket: { algorithm: 'bucket', limit: 1, window: LONG, burst: 9 },
  'débt: 1': { limit: 100, window: LONG }
} as const
export const PACED = { algorithm: 'sliding', limit: 1, window: LONG } as const

/** An app with every plugin. */
export async function boot (
  server: RedisServer,
  { keyPrefix = '', namespace = 'coord', locks = {} } = {}
): Promise<FastifyInstance> {
  const app = Fastify()
  const redis = { host: HOST, port: server.port, keyPrefix }
  await app.register(coordination, {
    redis,
    namespace,
    closeTimeout: 0,
    locks,
    titleQueue: { hold: LONG, maxHold: '60 years', idleTimeout: false }
  })
  await app.register(redlockPlugin, { servers: [redis], namespace })
  await app.register(titleRoutes, { user: 'trusted', prefix: '/titles', rateLimit: { max: 3, timeWindow: LONG } })

  app.addContentTypeParser('image/png', { parseAs: 'buffer' }, (_request, body, done) => done(null, body))
  app.post(
    '/orders/:id/pay',
    { preHandler: app.dedupe.reject({ scope: () => 'ana', keep: LONG }) },
    (_request, reply) => reply.code(201).header('location', '/receipts/1').send({ paid: '12,50 €' })
  )
  app.put('/image', { preHandler: app.dedupe.share({ scope: 'public', keep: LONG }) }, (request, reply) =>
    reply.type('image/png').send(request.body)
  )
  await app.ready()
  return app
}
