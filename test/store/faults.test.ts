import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { code, startApp, startRivals } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

t.setTimeout(120_000)
const quota = { limit: 5, window: '5m' }

const outages = {
  down: ({ server }) => [server.kill, server.restart],
  frozen: ({ server }) => [server.freeze, server.thaw],
  'cut off': ({ proxy }) => [() => proxy.blackHole(), () => proxy.restore()]
}

for (const [name, steps] of Object.entries(outages)) {
  t.test(`with Redis ${name} calls fail, none takes effect later, and all works once it is back`, async (t) => {
    const setting = await startRivals(t, { storeTimeout: 300 })
    const { victim, rival } = setting
    const [begin, end] = steps(setting)
    await victim.locks.run('warm', () => victim.quotas.take('warm', quota))
    await begin()
    const calls = [victim.locks.acquire('k', { ttl: '1h' }), victim.quotas.take('k', quota), victim.locks.inspect('k')]
    await Promise.all(calls.map((call) => t.rejects(call, { ...code('STORE_UNAVAILABLE'), statusCode: 503 })))
    t.equal((await victim.coordination.health()).ok, false)
    await end()
    for (const app of [victim, rival]) await until(async () => (await app.coordination.health()).ok)
    t.same(await victim.quotas.peek('k', quota), { remaining: 5, used: 0, resetAt: null })
    t.ok(await rival.locks.tryAcquire('k'))
  })
}

t.test('a batch that reaches Redis after its deadline does not run', async (t) => {
  const { server, victim } = await startRivals(t, { storeTimeout: 300 })
  await victim.quotas.take('k', quota)
  server.freeze()
  // A reset has no undo, so only the deadline can stop it.
  await t.rejects(victim.quotas.reset('k'), code('STORE_UNAVAILABLE'))
  await sleep(20)
  server.thaw()
  await until(async () => (await victim.coordination.health()).ok)
  t.match(await victim.quotas.peek('k', quota), { remaining: 4 })
})

t.test('operations of one turn share script calls, and one that fails does not fail the others', async (t) => {
  const { server, proxy, victim } = await startRivals(t)
  const client = server.client()
  await victim.quotas.take(0, quota)
  // A take that finds no window looks for a hash under the old name.
  const [stored] = await client.keys('*:quota-limits:0')
  await client.rename(stored, stored.replace('quota-limits', 'quota'))
  proxy.scriptCalls = 0
  const results = await Promise.allSettled(Array.from({ length: 64 }, (_, key) => victim.quotas.take(key, quota)))
  t.equal(proxy.scriptCalls, 2)
  t.match(results[0], { reason: { ...code('STORE_UNAVAILABLE'), cause: { message: /WRONGTYPE/ } } })
  t.equal(results.filter(({ value }) => value?.allowed).length, 63)
})

t.test('SCRIPT FLUSH goes unnoticed', async (t) => {
  const { server, victim } = await startRivals(t)
  await victim.quotas.take('k', quota)
  await server.client().script('FLUSH')
  t.match(await victim.quotas.take('k', quota), { remaining: 3 })
})

t.test('an idle app sends nothing', async (t) => {
  const { proxy, victim } = await startRivals(t)
  await victim.locks.run('k', () => sleep(300))
  proxy.commands = 0
  await sleep(1500)
  t.equal(proxy.commands, 0)
})

t.test('a message from a stranger does no harm', async (t) => {
  const { server, rival } = await startRivals(t)
  const client = server.client()
  for (const text of ['', 'null', '{', '[1,2]']) t.equal(await client.publish('coord:v1:0:all', text), 2)
  t.equal((await rival.coordination.health()).ok, true)
})

t.test('a call made just after a reconnect does not overtake one that waited for it', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const redis = server.client()
  t.teardown(() => redis.disconnect())
  const app = await startApp(t, { redis })
  const lease = await app.locks.acquire('k')
  redis.disconnect()
  await once(redis, 'end')
  const reconnected = redis.connect()
  const released = lease.release()
  await reconnected
  t.ok(await app.locks.tryAcquire('k'))
  t.equal(await released, true)
})

t.test('closing waits for calls that are on their way, and so leaves nothing held by them', async (t) => {
  const { proxy, victim, rival } = await startRivals(t)
  await victim.locks.run('warm', () => {})
  proxy.delay(200)
  const work = victim.locks.run('k', () => 'ran', { ttl: '1h' }).catch((error) => error.code)
  await until(async () => (await rival.locks.inspect('k')).holders.length === 1)
  await victim.close()
  t.equal(await work, 'ran')
  t.ok(await rival.locks.tryAcquire('k'))
})
