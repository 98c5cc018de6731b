import { setTimeout as sleep } from 'node:timers/promises'
import t, { type Test } from 'tap'
import { within } from '../../core/runtime/time-limit.js'
import { storeDefaults } from '../../core/store/options.js'
import { StoreOnRedis } from '../../core/store/redis/redis-store.js'
import { startProxy } from '../support/proxy.js'
import { ask, startRedis } from '../support/redis.js'
import { standStill } from '../support/stand-still.js'
import { until } from '../support/until.js'

t.setTimeout(120_000)

/** A store behind a proxy, which counts its warnings and how often its waiters are told to ask again. */
async function start (t: Test) {
  const server = await startRedis()
  const proxy = await startProxy(server)
  const seen = { warnings: 0, resyncs: 0 }
  const log = { warn: () => void seen.warnings++, error: t.error }
  const settings = { ...storeDefaults, storeTimeout: 1000, closeTimeout: 0, bootLimit: Infinity }
  const store = await StoreOnRedis.connect(log, proxy.url, settings)
  t.teardown(() => store.close().then(() => proxy.stop()).then(server.stop))
  store.wakeups.listen('test', (message) => { if (message === undefined) seen.resyncs++ })
  const subscriberId = async () => /^id=(\d+)/.exec(await ask(server, 'CLIENT', 'LIST', 'TYPE', 'pubsub'))?.[1]
  return { server, proxy, store, seen, subscriberId }
}

t.test('an echo whose call is held up is not taken for lost', async (t) => {
  const { server, store, seen, subscriberId } = await start(t)
  const id = await subscriberId()
  await ask(server, 'CLIENT', 'PAUSE', 2500, 'WRITE')
  t.equal((await store.health()).ok, false)
  await until(async () => (await store.health()).ok)
  t.equal(await subscriberId(), id)
  t.equal(seen.warnings, 0)
})

t.test('an echo that is late while other messages arrive is not taken for lost', async (t) => {
  const { server, proxy, store, seen, subscriberId } = await start(t)
  const id = await subscriberId()
  proxy.loseMessages()
  await store.health()
  await until(() => proxy.lostMessages === 1)
  proxy.restore()
  const client = server.client()
  for (let sent = 0; sent < 100; sent++) await Promise.all([client.publish('coord:v1:0:all', '["test",1]'), sleep(25)])
  t.equal(await subscriberId(), id)
  t.strictSame(seen, { warnings: 0, resyncs: 0 })
})

t.test('while no echo arrives the waiters poll, and they stop when one does', async (t) => {
  const { proxy, store, seen } = await start(t)
  proxy.loseMessages()
  await store.health()
  await until(() => proxy.lostMessages >= 3)
  await until(() => seen.resyncs >= 2)
  proxy.restore()
  await until(async () => (await store.health()).problems.length === 0)
  const { resyncs } = seen
  await sleep(750)
  t.strictSame(seen, { warnings: 1, resyncs })
})

t.test('a connection that was cut is replaced without a warning, and the waiters ask once', async (t) => {
  const { server, seen } = await start(t)
  await ask(server, 'CLIENT', 'KILL', 'TYPE', 'pubsub')
  await until(() => seen.resyncs > 0)
  t.strictSame(seen, { warnings: 0, resyncs: 1 })
})

t.test('the limit on echoes and side clients leaves out the time for which the process stood still', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const client = server.client()
  await client.ping()
  const answer = within(1000, client.ping().then(() => client.ping()))
  standStill(1500)
  t.equal(await answer, 'PONG')
  server.freeze()
  await t.rejects(within(100, client.ping()), { message: 'no answer within 100 ms' })
})
