// backends: all
import t from 'tap'
import { createCoordination } from '../../core/index.js'
import { MemoryLocks } from '../../core/locks/memory.js'
import { redlockPlugin } from '../../index.js'
import { code, startApp, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'

const SLOW = { locks: { ttl: '1h', wait: '1m' } }
const keysOf = (count: number) => Array.from({ length: count }, (_, i) => `k${String(i).padStart(3, '0')}`)

async function held (app, keys: string[]): Promise<string[]> {
  const states = await Promise.all(keys.map((key) => app.locks.inspect(key)))
  return keys.filter((_, i) => states[i].holders.length > 0)
}

eachBackend((t, backend) => {
  t.test('an array that waits holds only the keys before the busy one, and passes nobody', async (t) => {
    const [a, b] = await backend.apps(t, 2, SLOW)
    const keys = keysOf(10)
    const busy = await a.locks.acquire('k004')
    const served: string[] = []
    const earlier = a.locks.run('k004', () => served.push('earlier'))
    const array = b.locks.run(keys, ({ leases }) => served.push(`${leases.size} keys`))
    await until(async () => (await b.locks.inspect('k004')).waiting === 2)
    t.same(await held(b, keys), keys.slice(0, 5))
    const later = a.locks.run('k004', () => served.push('later'))
    await busy.release()
    await Promise.all([earlier, array, later])
    t.same(served, ['earlier', '10 keys', 'later'])
    t.same(await backend.keys(a), [])
  })

  t.test('long arrays that overlap neither deadlock nor share a key', async (t) => {
    const apps = await backend.apps(t, 2, SLOW)
    const inUse = new Set<string>()
    let shared = 0
    await Promise.all(Array.from({ length: 30 }, (_, i) => {
      const keys = keysOf(60).filter((_, place) => place >= i % 7 && place % (2 + i % 3) === i % 2)
      return apps[i % 2].locks.run(keys.reverse(), async () => {
        shared += keys.filter((key) => inUse.has(key)).length
        for (const key of keys) inUse.add(key)
        await new Promise(setImmediate)
        for (const key of keys) inUse.delete(key)
      })
    }))
    t.equal(shared, 0)
    t.same(await backend.keys(apps[0]), [])
  })

  t.test('an array that is busy, or is aborted at any point, leaves nothing behind', async (t) => {
    const app = await backend.app(t, SLOW)
    const keys = keysOf(100)
    await app.locks.acquire('k050')
    t.equal(await app.locks.tryAcquire(keys), null)
    t.same(await held(app, keys), ['k050'])
    for (let roundTrips = 0; roundTrips < 4; roundTrips++) {
      const controller = new AbortController()
      const taking = t.rejects(app.locks.acquire(keys, { signal: controller.signal }), { name: 'AbortError' })
      for (let i = 0; i < roundTrips; i++) await app.locks.inspect('k000')
      controller.abort()
      await taking
      await until(async () => (await backend.keys(app)).length === 1)
      t.equal((await app.locks.inspect('k050')).waiting, 0)
    }
  })
})

for (const helper of ['locks', 'redlock']) {
  t.test(`the free keys of an array share their script calls (${helper})`, async (t) => {
    const { proxy } = await startRivals(t)
    const app = await startApp(t, { redis: proxy.url }, (app) => app.register(redlockPlugin, { servers: [proxy.url] }))
    proxy.scriptCalls = 0
    t.equal((await app[helper].acquire(keysOf(1000), { ttl: '1h' })).leases.size, 1000)
    t.ok(proxy.scriptCalls < 100, `${proxy.scriptCalls} script calls`)
  })
}

t.test('an array gives back what it got when the store fails one of its keys', async (t) => {
  const { server, victim } = await startRivals(t, SLOW)
  const keys = keysOf(10)
  const client = server.client()
  const [name] = await victim.locks.run('k005', () => client.keys('*:lock:k005'))
  await client.hset(name, 'wrong', 'type')
  await t.rejects(victim.locks.acquire(keys), code('STORE_UNAVAILABLE'))
  t.same(await held(victim, keys.filter((key) => key !== 'k005')), [])
})

t.test('an array of busy keys costs calls in proportion to their number', async (t) => {
  const { locks, close } = await createCoordination({ redis: false, ...SLOW })
  t.teardown(close)
  const keys = keysOf(200)
  const { leases } = await locks.acquire(keys)
  const joins = t.capture(MemoryLocks.prototype, 'acquire', MemoryLocks.prototype.acquire)
  const taking = locks.acquire(keys)
  for (const [key, lease] of leases) {
    while ((await locks.inspect(key)).waiting === 0) await new Promise(setImmediate)
    await lease.release()
  }
  await taking
  t.ok(joins.calls.length <= 4 * keys.length, `${joins.calls.length} joins`)
})
