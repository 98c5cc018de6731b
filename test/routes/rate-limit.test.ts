import rateLimit from '@fastify/rate-limit'
import Fastify, { type FastifyInstance, type InjectOptions } from 'fastify'
import tap from 'tap'
import coordination, { titleRoutes } from '../../index.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { bareApp, check, routesApp } from './support.js'

const ada = { userId: 'ada', titleId: 'A' }

async function statuses (app: FastifyInstance, count: number, request: InjectOptions = {}): Promise<number[]> {
  const seen = []
  while (seen.length < count) seen.push((await app.inject({ url: '/check-access', query: ada, ...request })).statusCode)
  return seen
}

tap.test('by default each address and user has 120 requests a minute', async (t) => {
  const app = await routesApp(t)
  t.has((await check(app, ada)).headers, { 'x-ratelimit-limit': '120', 'x-ratelimit-remaining': '119' })
  t.strictSame(await statuses(app, 120), [...Array(119).fill(200), 429])
  t.strictSame(await statuses(app, 1, { query: { ...ada, userId: 'bob' } }), [200])
  t.strictSame(await statuses(app, 1, { remoteAddress: '127.0.0.2' }), [200])
})

tap.test('a refused caller gets in again when the window ends', async (t) => {
  const app = await routesApp(t, { rateLimit: { max: 1, timeWindow: '300ms' } })
  await until(async () => (await check(app, ada)).statusCode === 429)
  t.ok(await until(async () => (await check(app, ada)).statusCode === 200))
})

tap.test('an option that the routes do not know reaches the limiter, and leaves the limit in force', async (t) => {
  const rateLimit = { max: 1, enableDraftSpec: true, addedInALaterVersion: true, maxKeys: 10 }
  const app = await routesApp(t, { rateLimit })
  t.has((await check(app, ada)).headers, { 'ratelimit-limit': '1' })
  t.strictSame(await statuses(app, 1), [429])
})

tap.test('a name or value that would quietly loosen the limit stops the boot', async (t) => {
  const mistakes = {
    max: ['Max', 'maxx', 'mx', 'mac', 'mxa', 'limit', 'maxRequests'],
    timeWindow: ['timewindow', 'time_window', 'timeWindwo', 'windowMs'],
    keyGenerator: ['keyGenrator']
  }
  const refused = (rateLimit: object, message: RegExp) =>
    t.rejects(routesApp(t, { rateLimit }), { code: 'FST_COORD_INVALID_OPTION', message })
  for (const [meant, names] of Object.entries(mistakes)) {
    for (const name of names) await refused({ [name]: 1 }, new RegExp(`${name}"; did you mean "rateLimit.${meant}"`))
  }
  const values = { store: null, redis: null, allowList: '127.0.0.1', ban: '1', keyGenerator: 'ip', global: false }
  for (const [name, value] of Object.entries(values)) await refused({ [name]: value }, new RegExp(`rateLimit.${name}`))
})

tap.test('false turns the limit off', async (t) => {
  const app = await routesApp(t, { rateLimit: false })
  t.strictSame(new Set(await statuses(app, 130)), new Set([200]))
})

tap.test('ban and allowList work as in @fastify/rate-limit', async (t) => {
  const app = await routesApp(t, { rateLimit: { max: 1, ban: 1, allowList: ['127.0.0.2'] } })
  t.strictSame(await statuses(app, 3), [200, 429, 403])
  t.strictSame(await statuses(app, 3, { remoteAddress: '127.0.0.2' }), [200, 200, 200])
})

tap.test('the app\'s own limit and the routes\' limit both hold', async (t) => {
  const { app } = await bareApp(t)
  await app.register(rateLimit, { max: 5 })
  await app.register(titleRoutes, { user: 'trusted', rateLimit: { max: 2 } })
  app.get('/other', async () => 'ok')

  t.strictSame(await statuses(app, 3), [200, 200, 429])
  t.strictSame(await statuses(app, 3, { query: { ...ada, userId: 'bob' } }), [200, 200, 429])
  t.strictSame(await statuses(app, 1, { query: { ...ada, userId: 'cy' } }), [429], 'the app\'s limit, by address')
  t.strictSame(await statuses(app, 4, { url: '/other', remoteAddress: '127.0.0.2' }), [200, 200, 200, 200])
})

tap.test('a silent Redis gives 503, and the routes work again when it is back', async (t) => {
  const redis = await startRedis()
  t.teardown(redis.stop)
  const app = Fastify()
  t.teardown(() => app.close())
  await app.register(coordination, { redis: redis.url, storeTimeout: '1s' })
  await app.register(titleRoutes, { user: 'trusted' })
  await app.ready()

  redis.freeze()
  t.has((await check(app, ada)).json(), { statusCode: 503, code: 'FST_COORD_STORE_UNAVAILABLE' })
  redis.thaw()
  t.ok(await until(async () => (await check(app, ada)).statusCode === 200))
})
