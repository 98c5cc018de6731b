// backends: all
// `storeTimeout` is an hour wherever Redis is silent, so a call that waited for it would fail its test.
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { createMemoryStore } from '../../index.js'
import { storeOf } from '../../plugins/store.js'
import { code, startApp, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { overload } from '../support/overload.js'
import { startRedis } from '../support/redis.js'
import { standStill } from '../support/stand-still.js'
import { until } from '../support/until.js'
import { algorithms, inLine, lasting } from './support.js'

const patient = { storeTimeout: '1h', closeTimeout: 500 }
const month = { ...lasting('calendar', 100), fallback: true }

const takeAll = (app, key, options, count) =>
  Promise.all(Array.from({ length: count }, () => app.quotas.take(key, options)))
const allowedOf = (results) => results.filter(({ allowed }) => allowed).length
const usedOf = async (app, key, limit = month) => (await app.quotas.peek(key, limit)).used
const isBack = (app) => until(async () => !(await app.quotas.take('probe', { ...month, cost: 0 })).local)
const knows = (app, count) => until(() => storeOf(app, 'the test').store.instanceCount === count)

eachBackend((t, backend) => {
  t.test('while the store answers, a fallback changes nothing, and each instance knows their number', async (t) => {
    const apps = await backend.apps(t, 3)
    const results = await takeAll(apps[0], 'k', month, 101)
    t.equal(allowedOf(results), 100)
    t.notOk(results.some((result) => 'local' in result))
    await results[0].settle(5)
    t.equal(await usedOf(apps[1], 'k'), 104)
    await Promise.all(apps.map((app) => knows(app, 3)))
    await apps[2].close()
    await knows(apps[0], 2)
  })

  if (backend.kind === 'memory') return

  t.test('frozen servers leave each instance its share of what was left, and then get what was used', async (t) => {
    const apps = await backend.apps(t, 2, patient)
    await knows(apps[0], 2)
    for (const algorithm of algorithms) {
      for (const app of apps) await app.quotas.take(algorithm, { ...lasting(algorithm, 101), cost: 20, fallback: true })
    }
    for (const server of backend.servers) server.freeze()
    t.teardown(() => backend.servers.forEach((server) => server.thaw()))
    const seen = await Promise.all(algorithms.map((algorithm) => {
      return takeAll(apps[1], algorithm, { ...lasting(algorithm, 101), fallback: true }, 50)
    }))
    t.same(seen.map(allowedOf), [31, 31, 31, 31], 'half of 61, rounded up')
    t.ok(seen.flat().every(({ local }) => local))
    t.equal(allowedOf(await takeAll(apps[0], 'unseen', month, 60)), 50)
    t.equal(allowedOf(await takeAll(apps[0], 'a tenth', { ...month, limit: 30, fallback: { share: 0.1 } }, 9)), 3)

    for (const server of backend.servers) server.thaw()
    const counts = () => Promise.all([
      ...algorithms.map((algorithm) => usedOf(apps[0], algorithm, lasting(algorithm, 101))), usedOf(apps[1], 'unseen')
    ])
    await until(async () => String(await counts()) === '71,71,71,71,50')
    await Promise.all(apps.map(isBack))
    await apps[1].close()
    t.same(await Promise.all(algorithms.map((one) => usedOf(apps[0], one, lasting(one, 101)))), [71, 71, 71, 71])
  })
})

tap.test('once the outage is known, no call goes to the store or waits for a timer', async (t) => {
  const { proxy, victim } = await startRivals(t, patient)
  proxy.blackHole()
  await victim.quotas.take('first', month)
  const nextPass = new Promise((resolve) => setImmediate(resolve, 'late'))
  t.has(await Promise.race([victim.quotas.take('second', month), nextPass]), { allowed: true, local: true })
})

tap.test('a take that ran in the store after it was given up on counts once', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, patient)
  await victim.quotas.take('k', month)
  proxy.delay(600)
  t.has(await victim.quotas.take('k', { ...month, cost: 10 }), { allowed: true, local: true })
  await until(async () => await usedOf(rival, 'k') === 11)
  proxy.restore()
  await isBack(victim)
  await victim.close()
  t.equal(await usedOf(rival, 'k'), 11)
})

tap.test('a window here ends when the one that was seen does, and only open ones are added', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, patient)
  const brief = { limit: 4, window: 2000 }
  const options = { limits: { brief, month: lasting('calendar', 100) }, fallback: { share: 1 } }
  const { limits: { brief: { resetAt } } } = await victim.quotas.take('k', options)
  proxy.blackHole()
  t.equal(allowedOf(await takeAll(victim, 'k', options, 9)), 3)
  await sleep(resetAt - Date.now() + 50)
  t.equal(allowedOf(await takeAll(victim, 'k', options, 2)), 2)
  proxy.dropConnections()
  proxy.restore()
  const used = async () => Object.values((await rival.quotas.peek('k', options)).limits).map(({ used }) => used)
  t.ok(await until(async () => String(await used()) === '2,6'))
})

tap.test('settlements reach the store once, on whichever side of an outage their use was', async (t) => {
  const { server, victim, rival } = await startRivals(t, patient)
  const keys = ['lower', 'higher', 'refunded', 'unanswered', 'during', 'after', 'both']
  const take = (key) => victim.quotas.take(key, { ...month, cost: 10 })
  const [lower, higher, refunded, unanswered] = await Promise.all(keys.slice(0, 4).map(take))
  server.freeze()
  await unanswered.settle(3)
  await Promise.all([lower.settle(4), higher.settle(25), refunded.refund()])
  const [during, after, both] = await Promise.all(keys.slice(4).map(take))
  await Promise.all([during.settle(2), both.settle(30)])
  server.thaw()
  await until(async () => await usedOf(rival, 'after') === 10 && await usedOf(rival, 'both') === 30)
  await Promise.all([after.settle(7), both.settle(1)])
  await victim.close()
  t.same(await Promise.all(keys.map((key) => usedOf(rival, key))), [4, 25, 0, 3, 2, 7, 1])
})

tap.test('a settlement that fails on its way counts once, whether it had run or not', async (t) => {
  for (const hadRun of [false, true]) {
    const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 200 })
    const use = await victim.quotas.take('k', { ...month, cost: 10 })
    if (hadRun) void proxy.loseNextReply().then(() => proxy.blackHole())
    else proxy.blackHole()
    await use.settle(25)
    // By now the receipt of a usual call has expired.
    await sleep(300)
    proxy.dropConnections()
    proxy.restore()
    await until(async () => await usedOf(rival, 'k') === 25)
    await isBack(victim)
    await sleep(200)
    await victim.close()
    t.equal(await usedOf(rival, 'k'), 25)
  }
})

tap.test('blocks that the instance knows of hold, and blockFor starts new ones', async (t) => {
  const { server, victim, rival } = await startRivals(t, patient)
  await rival.quotas.block('seen', { for: '1h' })
  await victim.quotas.take('seen', lasting('fixed', 1))
  for (const key of ['own', 'lifted']) await victim.quotas.block(key, { for: '1h' })
  await victim.quotas.unblock('lifted')
  server.freeze()
  const blocking = victim.quotas.block('during', { for: '1h' })
  for (const key of ['seen', 'own', 'during']) {
    t.match(await victim.quotas.take(key, month), { allowed: false, local: true, blockedUntil: Number }, key)
  }
  t.has(await victim.quotas.take('lifted', month), { allowed: true })
  const logins = await takeAll(victim, 'login', { ...month, limit: 2, blockFor: '1h' }, 2)
  t.match(logins, [{ allowed: true }, { allowed: false, blockedUntil: Number }])
  server.thaw()
  await blocking
})

tap.test('waiters move here when the store goes, and back when it returns', async (t) => {
  const { server, victim, rival } = await startRivals(t, patient)
  const paced = { algorithm: 'sliding', limit: 1, window: 1000, wait: '1m', fallback: true }
  const one = { ...lasting('fixed', 1), wait: Infinity, fallback: true }
  await victim.quotas.take('paced', paced)
  const use = await rival.quotas.take('k', one)
  const controller = new AbortController()
  const [soon, late] = [takeAll(victim, 'paced', paced, 2), victim.quotas.take('k', one)]
  const leaver = t.rejects(victim.quotas.take('k', { ...one, signal: controller.signal }), { name: 'AbortError' })
  await inLine(rival, 'k', 2)
  server.freeze()
  const [first, second] = await soon
  t.ok(first.local && second.allowed && second.resetAt - first.resetAt >= 999, 'they are paced here')
  controller.abort()
  await leaver
  server.thaw()
  await isBack(victim)
  await use.refund()
  const served = await late
  t.same([served.allowed, served.local], [true, undefined])
})

tap.test('a guard answers 200 or 429 while Redis is down, and settles without it', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const app = await startApp(t, { redis: server.url, ...patient }, (app) => {
    const preHandler = app.quotas.guard({ key: () => 'k', ...month, cost: 40, actualCost: () => 30 })
    app.get('/', { preHandler }, async () => 'ok')
  })
  await server.kill()
  const responses = []
  for (let i = 0; i < 4; i++) responses.push(await app.inject('/'))
  t.same(responses.map(({ statusCode }) => statusCode), [200, 200, 200, 429])
  t.has(responses[3].headers, { 'x-ratelimit-limit': '100', 'x-ratelimit-remaining': '10' })
  await server.restart()
  t.ok(await until(async () => await usedOf(app, 'k') === 90))
})

tap.test('an overloaded store leaves the decision here, and gets the uses when it recovers', async (t) => {
  const { victim, rival } = await startRivals(t)
  await knows(victim, 2)
  const { end } = overload(victim)
  await t.rejects(victim.quotas.take('k', lasting('calendar', 100)), code('STORE_UNAVAILABLE'))
  t.equal(allowedOf(await takeAll(victim, 'k', month, 60)), 50)
  end()
  t.has(await victim.quotas.take('k', month), { allowed: true, remaining: 49 })
  await victim.close()
  t.equal(await usedOf(rival, 'k'), 51)
})

tap.test('a full Redis is not filled further, and gets the uses once it has room', async (t) => {
  const { server, victim, rival } = await startRivals(t)
  const admin = server.client()
  await admin.config('SET', 'maxmemory', 1)
  t.has(await victim.quotas.take('k', month), { allowed: true, local: true })
  t.has(await victim.quotas.take('k', month), { allowed: true, local: true })
  t.equal(await usedOf(rival, 'k'), 0)
  await admin.config('SET', 'maxmemory', 0)
  t.ok(await until(async () => await usedOf(rival, 'k') === 2))
})

tap.test('a block that starts here holds, reaches the store, and ends with unblock or reset', async (t) => {
  const { victim, rival } = await startRivals(t)
  const strict = { limit: 1, window: 100, blockFor: '1h', fallback: { share: 1 } }
  const { end } = overload(victim)
  for (const key of ['kept', 'unblock', 'reset']) await takeAll(victim, key, strict, 2)
  await sleep(700)
  t.match(await victim.quotas.take('kept', strict), { allowed: false, blockedUntil: Number })
  for (const how of ['unblock', 'reset']) {
    await victim.quotas.take(how, strict)
    await victim.quotas[how](how)
    t.has(await victim.quotas.take(how, strict), { allowed: true, local: true }, how)
  }
  end()
  t.ok(await until(async () => (await rival.quotas.peek('kept', strict)).blockedUntil))
})

tap.test('a block that could not be sent reaches the store afterwards', async (t) => {
  const { victim, rival, proxy } = await startRivals(t, { storeTimeout: 300 })
  const options = { ...month, fallback: true }
  await victim.quotas.take('k', options)
  proxy.blackHole()
  await t.rejects(victim.quotas.block('k', { for: '1h' }), { code: 'FST_COORD_STORE_UNAVAILABLE' })
  t.match(await victim.quotas.take('k', options), { allowed: false, blockedUntil: Number, local: true })
  proxy.restore()
  t.ok(await until(async () => (await rival.quotas.peek('k', month)).blockedUntil))
})

tap.test('what the instance has settled or reset in the store is part of what it last saw', async (t) => {
  const { victim } = await startRivals(t)
  const all = { ...month, fallback: { share: 1 } }
  for (const key of ['settled', 'reset']) await (await victim.quotas.take(key, all)).settle(98)
  await victim.quotas.reset('reset')
  overload(victim)
  t.same(await Promise.all(['settled', 'reset'].map((key) => takeAll(victim, key, all, 5).then(allowedOf))), [2, 5])
})

tap.test('a use that was raised on one side and lowered on the other ends at its last amount', async (t) => {
  const { victim, rival } = await startRivals(t)
  const first = await victim.quotas.take('store first', { ...month, cost: 10 })
  const { end } = overload(victim)
  await victim.quotas.take('store first', { ...month, cost: 0 })
  await first.settle(30)
  const second = await victim.quotas.take('here first', { ...month, cost: 10 })
  end()
  await until(async () => await usedOf(rival, 'here first') === 10)
  await second.settle(30)
  await Promise.all([first.settle(1), second.settle(1)])
  await victim.close()
  t.same([await usedOf(rival, 'store first'), await usedOf(rival, 'here first')], [1, 1])
})

tap.test('uses are not added to the window after the one that was seen', async (t) => {
  const { victim, rival } = await startRivals(t)
  const limit = { limit: 100, window: 1000, fallback: { share: 0.5 } }
  const { resetAt } = await victim.quotas.take('k', limit)
  await sleep(600)
  const { end } = overload(victim)
  t.equal(allowedOf(await takeAll(victim, 'k', limit, 60)), 50)
  await sleep(resetAt - Date.now() + 20)
  end()
  await victim.close()
  t.equal(await usedOf(rival, 'k', limit), 0)
})

tap.test('a store that fails half-way through every call gives no share twice', async (t) => {
  const { server, victim } = await startRivals(t)
  await server.client().call('ACL', 'SETUSER', 'default', '-exists', '-mget', '-get')
  let allowed = 0
  const five = { ...month, limit: 5, fallback: { share: 1 } }
  for (let i = 0; i < 30; i++) allowed += (await victim.quotas.take('k', five)).allowed
  t.equal(allowed, 5)
})

tap.test('closing does not wait for a silent store to take what was used', async (t) => {
  const { server, victim } = await startRivals(t, patient)
  const { end } = overload(victim)
  await victim.quotas.take('k', month)
  end()
  server.freeze()
  await t.resolves(victim.close())
})

tap.test('a stall of the process is not taken for silence', async (t) => {
  const { victim } = await startRivals(t)
  const taking = victim.quotas.take('k', month)
  standStill(900)
  t.notOk('local' in await taking)
})

tap.test('an instance tracks 40,000 new keys, and keeps room for those that it has seen', async (t) => {
  const app = await startApp(t, { store: createMemoryStore({ maxBytes: 1 }) })
  await app.quotas.take('seen', { ...month, cost: 0 })
  await app.quotas.take('filler', month)
  let allowed = 0
  for (let key = 0; key < 40_010; key++) allowed += (await app.quotas.take(key, month)).allowed
  t.equal(allowed, 40_000)
  t.has(await app.quotas.take('another', month), { allowed: false, local: true, retryAfterMs: 1000 })
  for (const key of [0, 'seen']) t.has(await app.quotas.take(key, month), { allowed: true, local: true })
})
