import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { redlockPlugin } from '../../index.js'
import { aborted, code, loggingApp } from '../support/apps.js'
import { startProxy } from '../support/proxy.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

t.setTimeout(300_000)

async function startServers (t, count = 3) {
  const servers = await Promise.all(Array.from({ length: count }, () => startRedis()))
  t.teardown(() => Promise.all(servers.map((server) => server.stop())))
  return servers
}

async function start (t, servers, options = {}) {
  const { app, logs } = loggingApp(t)
  await app.register(redlockPlugin, { servers: servers.map((server) => server.url ?? server), ...options })
  return Object.assign(app, { logs })
}

async function locksOn (server) {
  const client = server.client()
  return client.keys('*:redlock:*').finally(() => client.disconnect())
}

const nothingLeft = (servers) => until(async () => (await Promise.all(servers.map(locksOn))).flat().length === 0)

async function contend (apps, rounds) {
  const fences = []
  let inside = 0
  let most = 0
  await Promise.all([...apps, ...apps].map(async (app) => {
    for (let i = 0; i < rounds; i++) {
      await app.redlock.run('k', async ({ fence }) => {
        fences.push(fence)
        most = Math.max(most, ++inside)
        await sleep(1)
        inside--
      })
    }
  }))
  return { most, grants: fences.length, rising: fences.every((fence, i) => fence > (fences[i - 1] ?? 0)) }
}

t.test('one holder at a time, with rising fences, and nothing left behind', async (t) => {
  const servers = await startServers(t)
  t.same(await contend([await start(t, servers), await start(t, servers)], 15), { most: 1, grants: 60, rising: true })
  await nothingLeft(servers)
})

t.test('it is renewed, takes arrays, and guards a route with no other plugin', async (t) => {
  const app = await start(t, await startServers(t), { ttl: 500 })
  app.get('/', { preHandler: app.redlock.guard({ key: () => 'a' }) }, async (request) => request.leases.get('a').key)
  await app.redlock.run(['b', 'a'], async () => {
    await t.rejects(app.redlock.acquire('a', { wait: 1500 }), code('LOCK_BUSY'))
    t.equal(await app.redlock.tryAcquire('b'), null)
    t.equal((await app.inject('/')).statusCode, 409)
  })
  t.equal((await app.inject('/')).body, 'a')
  await t.rejects(app.redlock.acquire('a', { permits: 2 }), { ...code('INVALID_OPTION'), message: /"permits"/ })
})

t.test('a lease is valid for its ttl less the time taken and the drift', async (t) => {
  const app = await start(t, await startServers(t))
  const lease = await app.redlock.acquire('k', { ttl: '100s', renew: false })
  t.ok(lease.expiresAt <= Date.now() + 99_000 && lease.expiresAt > Date.now() + 90_000)
})

t.test('a silent minority does not slow it, however long storeTimeout is', async (t) => {
  const servers = await startServers(t)
  const apps = [await start(t, servers, { storeTimeout: '1h' }), await start(t, servers, { storeTimeout: '1h' })]
  servers[0].freeze()
  t.same(await contend(apps, 10), { most: 1, grants: 40, rising: true })
})

t.test('with no majority it is STORE_UNAVAILABLE, a holder is told, and a partial grant is undone', async (t) => {
  const servers = await startServers(t)
  const app = await start(t, servers, { storeTimeout: 300 })
  const { signal } = await app.redlock.acquire('held', { ttl: 500 })
  await servers[0].kill()
  servers[1].freeze()
  await t.rejects(app.redlock.acquire('k', { ttl: '1h', wait: Infinity }), code('STORE_UNAVAILABLE'))
  t.match(await aborted(signal), code('LOCK_LOST'))
  t.ok(await nothingLeft([servers[2]]))
})

t.test('a try that wins only a minority gives it back', async (t) => {
  const servers = await startServers(t)
  await (await start(t, servers.slice(0, 2))).redlock.acquire('k')
  t.equal(await (await start(t, servers)).redlock.tryAcquire('k', { ttl: '1h' }), null)
  t.ok(await nothingLeft([servers[2]]))
})

t.test('fences rise from one majority to another, even when one server is far ahead', async (t) => {
  const servers = await startServers(t)
  const app = await start(t, servers)
  const fenceOfARun = () => app.redlock.run('k', (lease) => lease.fence)
  const ahead = await fenceOfARun() + 1e12
  const client = servers[0].client()
  await client.set(await until(async () => (await client.keys('*:redlock-fence'))[0]), ahead)
  await servers[2].kill()
  const first = await fenceOfARun()
  await servers[0].kill()
  await servers[2].restart()
  t.ok(first > ahead)
  t.ok(await fenceOfARun() > first)
})

t.test('a lease spreads to a server that lost it, and so outlasts one minority after another', async (t) => {
  const servers = await startServers(t)
  const app = await start(t, servers)
  await app.redlock.run('k', async ({ signal }) => {
    for (const server of servers) {
      await server.restart()
      await until(async () => (await locksOn(server)).length === 1)
    }
    t.equal(signal.aborted, false)
  }, { ttl: 1500 })
})

t.test('a lease that a majority has lost is not taken anew', async (t) => {
  const servers = await startServers(t)
  const lease = await (await start(t, servers)).redlock.acquire('k')
  for (const server of servers.slice(1)) await server.client().flushall()
  await t.rejects(lease.extend(), code('LOCK_LOST'))
  t.same(await locksOn(servers[1]), [])
})

t.test('waiters are cancelled by their signal and by closing, which releases the leases', async (t) => {
  const servers = await startServers(t)
  const app = await start(t, servers, { ttl: '1h' })
  await app.redlock.acquire('k')
  await t.rejects(app.redlock.acquire('k', { signal: AbortSignal.timeout(50) }), { name: 'TimeoutError' })
  await Promise.all([t.rejects(app.redlock.acquire('k'), code('CLOSING')), app.close()])
  await nothingLeft(servers)
})

t.test('a try that closing meets half way leaves the key free', async (t) => {
  const servers = await startServers(t)
  const proxies = await Promise.all(servers.map(startProxy))
  t.teardown(() => Promise.all(proxies.map((proxy) => proxy.stop())))
  const app = await start(t, proxies, { ttl: '1h' })
  await app.redlock.run('warm', () => {})
  await nothingLeft(servers)
  for (const proxy of proxies) proxy.delay(200)
  const work = app.redlock.run('k', () => 'ran').catch((error) => error.code)
  await until(async () => (await locksOn(servers[0])).length === 1)
  await app.close()
  t.equal(await work, 'ran')
  t.ok(await (await start(t, servers)).redlock.tryAcquire('k'))
})

t.test('the boot needs a majority of distinct servers, and warns of fewer than three', async (t) => {
  const servers = await startServers(t)
  const [a, b, c] = servers
  await t.rejects(start(t, [a, b, `${a.url}/1`]), { ...code('INVALID_OPTION'), message: /entries 0 and 2/ })
  await t.rejects(start(t, [a, b, `redis://localhost:${b.port}`]), { message: /entries 1 and 2/ })
  await t.rejects(start(t, []), { message: /"servers"/ })
  t.match((await start(t, [a, b])).logs, [{ level: 40, msg: /three servers/ }])

  await c.kill()
  const app = await start(t, servers)
  t.match(app.logs, [{ level: 40, msg: /ECONNREFUSED/ }])
  await b.kill()
  await t.rejects(start(t, servers), code('STORE_UNAVAILABLE'))
  await c.restart()
  t.ok(await app.redlock.acquire('k'), 'a server that was away at boot counts once it is back')
})
