// The routes' own rate limit never costs users a turn that they have.
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { createMemoryStore, titleRoutes } from '../../index.js'
import { code, startApp } from '../support/apps.js'
import { overload } from '../support/overload.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { bareApp, check, post, routesApp, userFromHeader } from './support.js'

const [ada, bob, cy] = ['ada', 'bob', 'cy'].map((userId) => ({ userId, titleId: 'A' }))
const titleQueue = { hold: '1h', maxHold: '9h', idleTimeout: '1h' }
const serve = (max: number) => (app) => app.register(titleRoutes, { user: 'trusted', rateLimit: { max } })

const fullStores = {
  async memory () {
    const fill = (app) => app.dedupe.run('large', () => 'x'.repeat(100_000), { keep: '1h' })
    return { options: { store: createMemoryStore({ maxBytes: 100_000 }) }, fill }
  },

  async redis (t) {
    const server = await startRedis()
    t.teardown(server.stop)
    return { options: { redis: server.url }, fill: () => server.client().config('SET', 'maxmemory', '1') }
  }
}

for (const [kind, startStore] of Object.entries(fullStores)) {
  tap.test(`${kind}: users check, extend and end their turns in a full store, and the limit still holds`, async (t) => {
    const { options, fill } = await startStore(t)
    const app = await startApp(t, { ...options, titleQueue }, serve(3))
    for (const turn of [ada, bob]) await app.titleQueue.request(turn)
    await fill(app)
    t.has((await post(app, '/request-title', cy)).json(), code('STORE_UNAVAILABLE'), 'the store is full')

    t.has((await check(app, bob)).json(), { status: 'waiting' })
    t.has((await post(app, '/extend-title', ada)).json(), { status: 'granted' })
    t.has((await post(app, '/abort-title', ada)).json(), { status: 'released' })
    for (const status of [200, 200, 429]) t.equal((await check(app, bob)).statusCode, status)
  })
}

tap.test('under overload a holder extends and releases, and a waiter who polls keeps the place', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const options = { redis: server.url, titleQueue: { ...titleQueue, idleTimeout: 1500 } }
  const [app, other] = [await startApp(t, options, serve(1e6)), await startApp(t, options)]
  for (const turn of [ada, bob]) await other.titleQueue.request(turn)
  overload(app)
  t.has((await post(app, '/request-title', cy)).json(), code('STORE_UNAVAILABLE'), 'new work is refused')

  const began = performance.now()
  while (performance.now() < began + 2.5 * 1500) await Promise.all([check(app, bob), sleep(20)])
  t.match(await other.titleQueue.line('A'), [{ userId: 'bob' }])
  t.has((await post(app, '/extend-title', ada)).json(), { status: 'granted' })
  t.has((await post(app, '/abort-title', ada)).json(), { status: 'released' })
  t.has(await other.titleQueue.check(bob), { status: 'granted' })
})

tap.test('a user who is over the limit can still extend and end a turn, and is refused anything else', async (t) => {
  const app = await routesApp(t, { rateLimit: { max: 1 } }, titleQueue)
  for (const turn of [ada, bob]) await post(app, '/request-title', turn)
  t.equal((await check(app, ada)).statusCode, 429)
  t.equal((await post(app, '/request-title', { ...ada, titleId: 'B' })).statusCode, 429)
  t.has(await app.titleQueue.check({ ...ada, titleId: 'B' }), { status: 'none' })
  t.equal((await post(app, '/extend-title', bob)).statusCode, 429, 'a waiter has nothing to extend')

  const served = [
    await post(app, '/extend-title', ada), await post(app, '/abort-title', bob), await post(app, '/abort-title', ada)
  ]
  t.strictSame(served.map((answer) => answer.json().status), ['granted', 'cancelled', 'released'])
  t.strictSame(served.map(({ headers }) => headers['retry-after']), [undefined, undefined, undefined])
  for (const url of ['/abort-title', '/extend-title']) {
    t.match(await post(app, url, ada), { statusCode: 429, headers: { 'retry-after': /^\d+$/ } }, url)
  }
})

for (const url of ['/check-access', '/title-events']) {
  tap.test(`a waiter who is over the limit of ${url} is not dropped as idle`, async (t) => {
    const app = await routesApp(t, { rateLimit: { max: 0 } }, { hold: '1h', idleTimeout: '1s' })
    for (const turn of [ada, bob, cy]) await app.titleQueue.request(turn)
    const statuses = new Set()
    await until(async () => {
      statuses.add((await app.inject({ url, query: bob })).statusCode)
      return (await app.titleQueue.line('A')).length < 2
    })
    t.strictSame([...statuses], [429])
    t.match(await app.titleQueue.line('A'), [{ userId: 'bob' }], 'only the one who never asked has gone')
  })
}

tap.test('the limit does not let a request past the app\'s hooks or its authentication', async (t) => {
  const { app } = await bareApp(t, titleQueue)
  app.addHook('onRoute', (route) => {
    route.preHandler = async (request) => {
      if (request.headers['x-banned']) throw Object.assign(new Error('banned'), { statusCode: 451 })
    }
  })
  await app.register(titleRoutes, { user: userFromHeader, rateLimit: { max: 0, keyGenerator: () => 'all' } })
  await app.titleQueue.request(ada)

  t.equal((await post(app, '/abort-title', ada, { 'x-user': 'ada', 'x-banned': '1' })).statusCode, 451)
  t.equal((await post(app, '/abort-title', ada, { 'x-user': 'eve' })).statusCode, 429)
  t.equal((await post(app, '/abort-title', ada)).statusCode, 429)
  t.has(await app.titleQueue.check(ada), { status: 'granted' })
})
