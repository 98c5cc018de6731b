import t from 'tap'
import { code, startRivals } from '../support/apps.js'
import { until } from '../support/until.js'
import { algorithms, inLine, lasting } from './support.js'

const three = { limit: 3, window: '5m' }

t.test('a take or a refund whose reply is lost counts once', async (t) => {
  const { proxy, victim } = await startRivals(t)
  await victim.quotas.take('k', three)
  const [result] = await Promise.all([victim.quotas.take('k', three), proxy.loseNextReply()])
  t.match(result, { allowed: true, remaining: 1 })
  await Promise.all([result.refund(), proxy.loseNextReply()])
  t.match(await victim.quotas.peek('k', three), { remaining: 2 })
})

t.test('a take that ran but was answered too late is given back', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 1000 })
  await victim.quotas.take('k', three)
  proxy.delay(300)
  const take = victim.quotas.take('k', three)
  await until(async () => (await rival.quotas.peek('k', three)).remaining === 1)
  proxy.blackHole()
  await t.rejects(take, code('STORE_UNAVAILABLE'))
  proxy.restore()
  t.ok(await until(async () => (await rival.quotas.peek('k', three)).remaining === 2))
})

t.test('with Redis down the guard answers 503, or lets requests through with skipOnError', async (t) => {
  const { server, victim } = await startRivals(t, { storeTimeout: 200 }, (app) => {
    app.get('/strict', { preHandler: app.quotas.guard({ ...three, key: () => 'k' }) }, async () => 'ok')
    app.get(
      '/lax',
      { preHandler: app.quotas.guard({ ...three, key: (request) => request.query.key, skipOnError: true }) },
      async () => 'ok'
    )
  })
  await server.kill()
  t.match(await victim.inject('/strict'), { statusCode: 503, headers: { 'retry-after': '1' } })
  t.match(await victim.inject('/lax?key=k'), { statusCode: 200 })
  t.match(await victim.inject('/lax'), { statusCode: 400 }, 'a bad key is still refused')
})

t.test('waiters whose instance dies cost nothing, and hold up the rest for about one ttl', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 1000, locks: { ttl: 1500 } })
  const limit = lasting('sliding', 5)
  await rival.quotas.take('k', limit)
  const dead = Array.from({ length: 20 }, () => {
    return t.rejects(victim.quotas.take('k', { ...limit, cost: 5, wait: Infinity }), code('STORE_UNAVAILABLE'))
  })
  await inLine(rival, 'k', 20)
  proxy.blackHole()
  // One ttl for each of the dead would take twice this wait.
  t.match(await rival.quotas.take('k', { ...limit, wait: '15s' }), { allowed: true, remaining: 3 })
  await Promise.all(dead)
})

t.test('a waiter that hears no wake-up still gets its turn', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { locks: { ttl: 1500 } })
  const limit = lasting('bucket', 3)
  const all = await rival.quotas.take('k', { ...limit, cost: 3 })
  const waiters = []
  for (const app of [victim, rival, victim]) {
    await inLine(rival, 'k', waiters.push(app.quotas.take('k', { ...limit, wait: Infinity })))
  }
  proxy.loseMessages()
  await all.refund()
  t.same((await Promise.all(waiters)).map(({ remaining }) => remaining), [2, 1, 0])
})

t.test('a settlement, or the take of a waiter, whose reply is lost counts once', async (t) => {
  const { proxy, victim, rival } = await startRivals(t)
  const limit = lasting('calendar', 5)
  const use = await victim.quotas.take('k', limit)
  await Promise.all([use.settle(3), proxy.loseNextReply()])
  t.match(await victim.quotas.peek('k', limit), { used: 3 })
  const [served] = await Promise.all([victim.quotas.take('k', { ...limit, wait: '1m' }), proxy.loseNextReply()])
  t.match(served, { allowed: true, remaining: 1 })
  await inLine(rival, 'k', 0)
})

t.test('after a settlement has failed, later ones fail with it and count nothing', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 500 })
  const use = await victim.quotas.take('k', three)
  await use.settle(2)
  proxy.blackHole()
  await Promise.all([use.settle(5), use.settle(6)].map((settling) => t.rejects(settling, code('STORE_UNAVAILABLE'))))
  proxy.restore()
  await until(() => victim.quotas.peek('k', three).catch(() => false))
  await t.rejects(use.settle(7), code('STORE_UNAVAILABLE'))
  await t.rejects(use.refund(), code('STORE_UNAVAILABLE'))
  t.match(await rival.quotas.peek('k', three), { used: 2 })
})

for (const wait of [0, 60_000]) {
  t.test(`a take with a wait of ${wait} that was answered too late is given back to every limit`, async (t) => {
    const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 1000 })
    const limits = Object.fromEntries(algorithms.map((algorithm) => [algorithm, lasting(algorithm, 5)]))
    const used = async () => Object.values((await rival.quotas.peek('k', { limits })).limits).map((one) => one.used)
    await victim.quotas.take('k', { limits, wait })
    proxy.delay(300)
    const take = victim.quotas.take('k', { limits, wait })
    await until(async () => (await used()).join() === '2,2,2,2')
    proxy.blackHole()
    await t.rejects(take, code('STORE_UNAVAILABLE'))
    proxy.restore()
    t.ok(await until(async () => (await used()).join() === '1,1,1,1'))
  })
}

t.test('a late take is given back though the instance\'s clock is outside a calendar that cost nothing', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 1000 })
  const limits = { calls: lasting('sliding', 5), tokens: { algorithm: 'calendar', period: 'hour', limit: 5, cost: 0 } }
  const used = async () => (await rival.quotas.peek('k', { limits: { calls: limits.calls } })).used
  await victim.quotas.take('k', { limits })
  proxy.delay(300)
  const take = victim.quotas.take('k', { limits })
  await until(async () => await used() === 2)
  proxy.blackHole()
  await t.rejects(take, code('STORE_UNAVAILABLE'))
  const { now } = Date
  Date.now = () => now() + 3_600_000
  t.teardown(() => { Date.now = now })
  proxy.restore()
  t.ok(await until(async () => await used() === 1))
})

t.test('a cached refusal is repeated without Redis', async (t) => {
  const { server, victim } = await startRivals(t, { storeTimeout: 200 }, (app) => {
    const preHandler = app.quotas.guard({ ...lasting('sliding', 1), key: () => 'k', cacheRefusals: '1m' })
    app.get('/', { preHandler }, async () => 'ok')
  })
  t.same([(await victim.inject('/')).statusCode, (await victim.inject('/')).statusCode], [200, 429])
  await server.kill()
  t.equal((await victim.inject('/')).statusCode, 429)
})
