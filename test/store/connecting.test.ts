import { setTimeout as sleep } from 'node:timers/promises'
import Valkey from 'iovalkey'
import { Cluster, Redis } from 'ioredis'
import Redis5 from 'ioredis-5'
import t from 'tap'
import { createCoordination } from '../../core/index.js'
import { code, startApp, startWatchedApp } from '../support/apps.js'
import { startCluster } from '../support/cluster.js'
import { startProxy } from '../support/proxy.js'
import { HOST, startRedis } from '../support/redis.js'
import { startPair } from '../support/sentinel.js'
import { until } from '../support/until.js'

const limit = { limit: 10, window: '1h' }
const isHealthy = (app) => until(async () => (await app.coordination.health()).ok)

async function ownRedis (t, args?) {
  const server = await startRedis(args)
  t.teardown(server.stop)
  return server
}

/** The waiter's own timers would take 20 minutes, so only a wake-up ends this in time. */
async function handOff (from, to): Promise<void> {
  const lease = await from.locks.acquire('k', { ttl: '1h' })
  const waiter = to.locks.run('k', () => {}, { ttl: '1h', wait: Infinity })
  await until(async () => (await from.locks.inspect('k')).waiting === 1)
  await lease.release()
  await waiter
}

t.test('with connect: background an app boots without Redis, and works once Redis is there', async (t) => {
  const server = await ownRedis(t)
  await server.kill()
  const prepared = []
  const titleQueue = { prepare: ({ userId }) => prepared.push(userId), units: { pixel: ['p1'] } }
  const { app, errors, problems } = await startWatchedApp(t, {
    redis: server.url, connect: 'background', storeTimeout: 300, titleQueue
  })
  await t.rejects(app.locks.acquire('k'), code('STORE_UNAVAILABLE'))
  t.has(await app.quotas.take('k', { ...limit, fallback: true }), { allowed: true, local: true })
  t.has(await app.coordination.health(), { ok: false })
  await until(async () => /ECONNREFUSED/.test(String(await problems())))
  t.equal(errors().length, 1)

  await server.restart()
  await until(async () => (await problems()).length === 0)
  t.equal(await app.titleQueue.run({ userId: 'ada', titleId: 'pixel' }, ({ unit }) => unit), 'p1')
  t.same(prepared, ['ada'])
  await handOff(await startApp(t, { redis: server.url }), app)
  t.ok(await until(async () => (await app.quotas.peek('k', limit)).used === 1))
})

t.test('with connect: background a call waits for a Redis that is there, on a Cluster too', async (t) => {
  const cluster = await startCluster()
  t.teardown(cluster.stop)
  for (const redis of [(await ownRedis(t)).url, cluster.client(), false]) {
    const suite = await createCoordination({ redis, connect: 'background' })
    t.equal(await suite.locks.run('k', () => 'ran'), 'ran')
    await suite.close()
  }
})

t.test('with connect: background no call reaches a Redis that fails the checks of the boot', async (t) => {
  const server = await ownRedis(t, ['--maxmemory', '100mb', '--maxmemory-policy', 'volatile-lru'])
  const { app, problems } = await startWatchedApp(t, { redis: server.url, connect: 'background', storeTimeout: 300 })
  await until(async () => /volatile-lru/.test(String(await problems())))
  await t.rejects(app.dedupe.run('payment', () => t.fail('it ran'), { keep: '1h' }), code('STORE_UNAVAILABLE'))
  await server.client().config('SET', 'maxmemory-policy', 'noeviction')
  await isHealthy(app)
  t.equal(await app.dedupe.run('payment', () => 'paid', { keep: '1h' }), 'paid')
})

t.test('an app that closes while it connects in the background leaves nothing running', async (t) => {
  const proxy = await startProxy(await ownRedis(t))
  t.teardown(() => proxy.stop())
  proxy.blackHole()
  const app = await startApp(t, { redis: proxy.url, connect: 'background' })
  await until(() => proxy.connections > 0)
  await app.close()
  proxy.restore()
  t.ok(await until(() => proxy.connections === 0))
})

t.test('the first call on a connection that a NAT has forgotten is served, once', async (t) => {
  const [single, cluster, pair] = await Promise.all([ownRedis(t), startCluster(), startPair()])
  t.teardown(() => Promise.all([cluster, ...pair].map(({ stop }) => stop())))
  const proxies = await Promise.all([single, pair[0], ...cluster.nodes].map(startProxy))
  t.teardown(() => Promise.all(proxies.map((proxy) => proxy.stop())))
  const natMap = Object.fromEntries(cluster.nodes.map(({ port }, index) => {
    return [`${HOST}:${port}`, { host: HOST, port: proxies[2 + index].port }]
  }))
  const given = [new Redis(proxies[0].url), new Cluster(Object.values(natMap), { natMap })]
  t.teardown(() => given.forEach((client) => client.disconnect()))
  const setUps = [{ redis: proxies[0].url }, { redis: proxies[1].url, replicas: 1 }]
    .concat(given.map((redis) => ({ redis })))
  const apps = await Promise.all(setUps.map((options, index) => startApp(t, { ...options, namespace: `n${index}` })))

  for (const remaining of [9, 8, 7]) {
    const uses = await Promise.all(apps.map((app) => app.quotas.take('k', limit)))
    t.same(uses.map((use) => use.remaining), Array(4).fill(remaining))
    if (remaining === 7) break
    await sleep(1100)
    for (const proxy of proxies) proxy.forgetConnections()
  }
  t.same(given.map(({ status }) => status), ['ready', 'ready'], 'the app\'s own clients were left alone')
})

t.test('a connection is kept if its Redis only pauses after a quiet time', async (t) => {
  const server = await ownRedis(t)
  const admin = server.client()
  const app = await startApp(t, { redis: { url: server.url, connectionName: 'app' } })
  const ids = async () => String(await admin.client('LIST')).match(/^id=\d+(?=.* name=app )/gm)
  const before = await ids()
  await sleep(1100)
  server.freeze()
  const taking = app.quotas.take('k', limit)
  await sleep(600)
  server.thaw()
  await taking
  t.ok(await until(async () => String(await ids()) === String(before)))
})

t.test('a client that has selected another database gets its hand-offs', async (t) => {
  const server = await ownRedis(t)
  const other = await startApp(t, { redis: `${server.url}/2` })
  const [early, unawaited, late] = [server.client(), server.client(), server.client()]
  await early.select(2)
  void unawaited.select(2)
  const apps = await Promise.all([early, unawaited, late].map((redis) => startApp(t, { redis })))
  await late.select(2)
  for (const app of apps) {
    await t.resolves(handOff(other, app))
    await t.resolves(handOff(app, other))
  }
})

t.test('clients of ioredis 5 and of iovalkey work', async (t) => {
  const server = await ownRedis(t)
  const clients = [new Redis5(server.url), new Valkey(server.url)]
  t.teardown(() => clients.forEach((client) => client.disconnect()))
  const [a, b] = await Promise.all(clients.map((redis) => startApp(t, { redis })))
  await handOff(a, b)
  await handOff(b, a)
  for (const app of [a, b]) t.same((await app.coordination.health()).problems, [])
})
