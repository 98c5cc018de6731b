// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { titleRoutes } from '../../index.js'
import { allowListings } from '../on-call/support.js'
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'

const three = { limit: 3, window: '5m' }

eachBackend((t, backend) => {
  t.test('of 50 takes at once over three instances, exactly the limit is allowed', async (t) => {
    const apps = await backend.apps(t, 3)
    const results = await Promise.all(Array.from({ length: 50 }, (_, i) => apps[i % 3].quotas.take('k', three)))
    t.same(results.filter(({ allowed }) => allowed).map(({ remaining }) => remaining).sort(), [0, 1, 2])
    t.equal(new Set(results.map(({ resetAt }) => resetAt)).size, 1)
  })

  t.test('a refusal is not counted, and neither opens nor moves the window', async (t) => {
    const { quotas } = await backend.app(t)
    t.match(await quotas.take('k', { ...three, cost: 4 }), { allowed: false, remaining: 3 })
    t.same(await quotas.peek('k', { limit: 3 }), { remaining: 3, used: 0, resetAt: null })
    const { resetAt } = await quotas.take('k', three)
    await sleep(10)
    const refused = await quotas.take('k', { ...three, cost: 5 })
    t.match(refused, { allowed: false, remaining: 2, resetAt })
    await refused.refund()
    t.same(await quotas.peek('k', { limit: 3 }), { remaining: 2, used: 1, resetAt })
  })

  t.test('when the window ends its key is gone, and a refund from it does not count in the next', async (t) => {
    const app = await backend.app(t)
    const old = await app.quotas.take('k', { limit: 1, window: 100 })
    await until(
      async () => (await app.quotas.peek('k', { limit: 1 })).resetAt === null && (await backend.keys(app)).length === 0
    )
    await app.quotas.take('k', three)
    await old.refund()
    t.match(await app.quotas.peek('k', three), { remaining: 2 })
  })

  t.test('a refund counts once, and not after a reset', async (t) => {
    const { quotas } = await backend.app(t)
    const [first, second] = await Promise.all([quotas.take('k', three), quotas.take('k', { ...three, cost: 2 })])
    await Promise.all([second.refund(), second.refund()])
    t.match(await quotas.peek('k', three), { remaining: 2 })
    await Promise.all([quotas.reset('k'), quotas.take('k', three)])
    await first.refund()
    t.match(await quotas.peek('k', three), { remaining: 2 })
  })

  t.test('large amounts are exact', async (t) => {
    const { quotas } = await backend.app(t)
    const options = { limit: Number.MAX_SAFE_INTEGER, window: '1y' }
    await quotas.take('k', { ...options, cost: Number.MAX_SAFE_INTEGER - 2 })
    t.match(await quotas.take('k', options), { allowed: true, remaining: 1 })
    t.match(await quotas.take('k', { ...options, cost: 2 }), { allowed: false, remaining: 1 })
  })

  t.test('bad keys and options are refused by name', async (t) => {
    const { quotas } = await backend.app(t)
    await t.rejects(quotas.take('', three), code('INVALID_ID'))
    await t.rejects(quotas.take('k', { limit: 3 }), { ...code('INVALID_OPTION'), message: /"window"/ })
    await t.rejects(quotas.take('k', { ...three, cost: -1 }), { message: /"cost"/ })
    await t.rejects(quotas.peek('k'), { message: /"limit"/ })
    t.throws(() => quotas.guard({ ...three, key: () => 'k', max: 3 }), { message: /"max"/ })
  })

  t.test('two routes that guard one key share one budget, and say what is left', async (t) => {
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.get('/one', { preHandler: app.quotas.guard({ ...three, key: () => 'k' }) }, async () => 'ok')
      app.get(
        '/two',
        { preHandler: app.quotas.guard({ key: async () => 'k', limit: async () => 3, cost: () => 2, window: '5m' }) },
        async () => 'ok'
      )
    })
    t.match(await a.inject('/one'), {
      statusCode: 200,
      headers: { 'x-ratelimit-limit': '3', 'x-ratelimit-remaining': '2', 'x-ratelimit-reset': '300' }
    })
    t.match(await b.inject('/two'), { statusCode: 200, headers: { 'x-ratelimit-remaining': '0' } })
    t.match(await b.inject('/one'), {
      statusCode: 429,
      headers: { 'retry-after': /^(29\d|300)$/ },
      body: /FST_COORD_QUOTA_EXCEEDED/
    })
  })

  t.test('no key of the app shares a budget with the limiter of the title routes', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      return app.register(titleRoutes, { user: 'trusted', rateLimit: { max: 3, timeWindow: '5m' } })
    })
    const left = async () => (await app.inject('/check-access?userId=a&titleId=A')).headers['x-ratelimit-remaining']
    t.equal(await left(), '2')
    const digest = /[\w-]{43}$/.exec((await backend.keys(app)).find((key) => key.includes('rate')))[0]
    await allowListings(backend)
    t.same((await app.quotas.list()).items, [])
    for (const key of [digest, `rate:${digest}`, `rate-limits:${digest}`]) {
      t.match(await app.quotas.take(key, three), { remaining: 2 })
      await app.quotas.reset(key)
    }
    t.equal(await left(), '1')
  })

  t.test('the guard refunds after a 5xx, or as refundIf says', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      const handler = async (request, reply) => reply.code(Number(request.params.status)).send()
      app.get('/default/:status', { preHandler: app.quotas.guard({ ...three, key: () => 'default' }) }, handler)
      const own = app.quotas.guard({ ...three, key: () => 'own', refundIf: async (reply) => reply.statusCode === 404 })
      app.get('/own/:status', { preHandler: own }, handler)
    })
    for (const url of ['/default/200', '/default/404', '/default/500', '/own/404', '/own/500']) await app.inject(url)
    t.match(await app.quotas.peek('default', three), { remaining: 1 })
    t.match(await app.quotas.peek('own', three), { remaining: 2 })
  })

  t.test('a request that a later guard refuses leaves the count and the window as they were', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      const guards = [
        app.quotas.guard({ ...three, key: () => 'asset', refundIf: () => false }),
        app.locks.guard({ key: () => 'asset' })
      ]
      app.get('/', { preHandler: guards }, async () => 'scanned')
    })
    await app.locks.acquire('asset')
    t.equal((await app.inject('/')).statusCode, 409)
    t.same(await app.quotas.peek('asset', three), { remaining: 3, used: 0, resetAt: null })
  })
})
