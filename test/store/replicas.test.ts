import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { aborted, code, startApp } from '../support/apps.js'
import { startDistantPair } from '../support/distant-pair.js'
import { startPair, startSentinel } from '../support/sentinel.js'
import { until } from '../support/until.js'

t.setTimeout(300_000)
const quota = { limit: 3, window: '5m' }
const turn = { userId: 'u', titleId: 'A' }

async function withReplica (t, options = {}) {
  const [primary, replica] = await startPair()
  t.teardown(() => Promise.all([primary.stop(), replica.stop()]))
  const app = await startApp(t, { redis: primary.url, replicas: 1, storeTimeout: 30_000, ...options })
  const direct = await startApp(t, { redis: primary.url, replicas: 0 })
  t.teardown(replica.thaw)
  return { primary, replica, app, direct }
}

t.test('nothing is relied on until the replica has it, and other calls do not wait', async (t) => {
  const { replica, app, direct } = await withReplica(t, { locks: { ttl: '1h' } })
  const [renewed, released] = [await app.locks.acquire('renewed'), await app.locks.acquire('handed on')]
  const handOff = app.locks.acquire('handed on')
  let finish
  const outcome = app.dedupe.run('finishing', () => new Promise((resolve) => { finish = resolve }), { keep: '1m' })
  await until(async () => finish && (await direct.locks.inspect('handed on')).waiting === 1)

  replica.freeze()
  finish()
  const calls = {
    handOff,
    outcome,
    grant: app.locks.acquire('new'),
    renewal: renewed.extend('2h'),
    claim: app.dedupe.run('new', () => {}),
    use: app.quotas.take('k', quota),
    turn: app.titleQueue.request(turn)
  }
  const settled = []
  for (const [name, call] of Object.entries(calls)) call.then(() => settled.push(name))

  t.equal(await released.release(), true)
  t.equal(await app.locks.tryAcquire('renewed'), null)
  t.match(await app.quotas.peek('k', quota), { remaining: 2 })
  await sleep(500)
  t.same(settled, [])
  replica.thaw()
  await Promise.all(Object.values(calls))
})

t.test('a replica that is 200 ms behind is waited for, also while others keep writing', async (t) => {
  const { primary, link } = await startDistantPair(t)
  const app = await startApp(t, { redis: primary.url, replicas: 1 })
  const other = primary.client()
  const writing = setInterval(() => other.incr('other'), 5)
  t.teardown(() => clearInterval(writing))
  link.delay(100)
  for (let i = 0; i < 3; i++) {
    const start = performance.now()
    await Promise.all([app.locks.acquire(`k${i}`), app.quotas.take('k', quota)])
    const took = performance.now() - start
    t.ok(took > 190 && took < 1500, `served after ${Math.round(took)} ms`)
  }
})

t.test('a write that a failover has lost is not undone, since that would take away someone else\'s', async (t) => {
  const { primary, replica, app, direct } = await withReplica(t, { storeTimeout: 1500 })
  const client = primary.client()
  t.teardown(() => client.disconnect())
  await app.quotas.take('k', quota)
  await app.titleQueue.request(turn)
  const keys = await client.keys('*')
  const dumps = await Promise.all(keys.map((key) => client.dumpBuffer(key)))

  replica.freeze()
  const calls = [app.quotas.take('k', quota), app.titleQueue.request(turn)]
  const failed = Promise.all(calls.map((call) => t.rejects(call, code('STORE_UNAVAILABLE'))))
  await until(async () => (await direct.quotas.peek('k', quota)).remaining === 1)
  // The server goes back to what the replica had, as it does when that is promoted.
  await client.multi([['flushall'], ...keys.map((key, index) => ['restore', key, 0, dumps[index]])]).exec()
  await failed
  replica.thaw()
  await app.close()
  t.match([await direct.quotas.peek('k', quota), await direct.titleQueue.check(turn)], [
    { remaining: 2 }, { status: 'granted' }
  ])
})

t.test('too few replicas is STORE_UNAVAILABLE, with nothing left held', async (t) => {
  const { replica, app, direct } = await withReplica(t, { storeTimeout: 500 })
  const { signal } = await app.locks.acquire('held', { ttl: 1000 })
  await replica.kill()
  const calls = [
    app.locks.acquire('k', { ttl: '1h' }), app.quotas.take('k', quota), app.titleQueue.request(turn),
    app.dedupe.run('k', () => t.fail('the work ran'), { keep: '1h', ttl: '1h' })
  ]
  await Promise.all(
    calls.map((call) => t.rejects(call, { ...code('STORE_UNAVAILABLE'), cause: { message: /replicas/ } }))
  )
  t.match(await aborted(signal), code('LOCK_LOST'))

  t.ok(await direct.locks.acquire('k'))
  t.ok(await until(async () => (await direct.quotas.peek('k', quota)).remaining === 3))
  t.ok(await until(async () => (await direct.titleQueue.check(turn)).status === 'none'))
  t.equal(await direct.dedupe.run('k', () => 'ran', { onDuplicate: 'share' }), 'ran')
})

t.test('what was acknowledged survives a Sentinel failover, and waiters are woken on the new primary', async (t) => {
  const group = await startSentinel([], 2500)
  t.teardown(group.stop)
  await group.settled()
  const options = {
    redis: group.options,
    replicas: 1,
    storeTimeout: 60_000,
    locks: { ttl: '1h', wait: '2m' },
    titleQueue: { hold: '1h' }
  }
  const [a, b] = [await startApp(t, options), await startApp(t, options)]
  const lease = await a.locks.acquire('k')
  const waiter = b.locks.acquire('k')
  await until(async () => (await a.locks.inspect('k')).waiting === 1)
  await Promise.all([
    a.quotas.take('k', quota),
    a.titleQueue.request(turn),
    a.dedupe.run('k', () => 'first', { keep: '1h' })
  ])

  const [old, promoted] = group.nodes
  await old.kill()
  await until(async () => await group.primary() === promoted, 60_000)
  await old.restart()
  await old.client().replicaof('127.0.0.1', promoted.port)

  t.match(await b.quotas.peek('k', quota), { remaining: 2 })
  t.match(await b.titleQueue.check(turn), { status: 'granted' })
  t.equal(await b.dedupe.run('k', () => 'second', { keep: '1h' }), 'first')
  t.equal(await lease.release(), true)
  t.ok((await waiter).fence > lease.fence)
})
