import { setTimeout as sleep } from 'node:timers/promises'
import t, { type Test } from 'tap'
import { deferred } from '../../core/common/promises.js'
import { code, startApp, startWatchedApp } from '../support/apps.js'
import type { Options } from '../support/backends.js'
import { startDistantPair } from '../support/distant-pair.js'
import { startProxy } from '../support/proxy.js'
import { ask, startRedis } from '../support/redis.js'
import { RELEASED_COMMANDS } from '../support/restricted.js'
import { follow, startPair } from '../support/sentinel.js'
import { until } from '../support/until.js'

t.setTimeout(300_000)
const quota = { limit: 3, window: '5m' }
const turn = { userId: 'u', titleId: 'A' }
const NOT_WAITING = /Calls do not wait for a replica/

async function withReplica (t: Test, options: Options = {}) {
  const [primary, replica] = await startPair()
  t.teardown(() => Promise.all([primary.stop(), replica.stop()]))
  const watched = await startWatchedApp(t, { redis: primary.url, ...options })
  t.teardown(replica.thaw)
  return { primary, replica, ...watched }
}

async function timed (call: Promise<unknown>): Promise<number> {
  const start = performance.now()
  await call
  return Math.round(performance.now() - start)
}

const isWaiting = async (primary) => /blocked_clients:1/.test(await ask(primary, 'INFO', 'clients'))

t.test('work starts only once a replica that is 200 ms behind has its claim', async (t) => {
  const { primary, replica, link } = await startDistantPair(t)
  await ask(primary, 'ACL', 'SETUSER', 'app', 'on', '>secret', '~coord:*', '&coord:*', ...RELEASED_COMMANDS)
  const redis = { url: primary.url, username: 'app', password: 'secret' }
  const { app, problems } = await startWatchedApp(t, { redis })
  const copy = replica.client()
  const inCopy = async (kind: string) => (await copy.keys(`*}:${kind}:*`)).length
  link.delay(100)

  t.equal(await app.dedupe.run('payment', () => inCopy('dedupe'), { keep: '1h' }), 1)
  t.equal(await app.locks.run('k', () => inCopy('lock')), 1)
  await app.titleQueue.request(turn)
  t.equal(await inCopy('title-queue:turns'), 1)
  t.strictSame(await problems(), [])
})

t.test('a call with a short ttl does not end the wait of the others, not even in its own batch', async (t) => {
  const { primary, replica, link } = await startDistantPair(t)
  const { app, problems } = await startWatchedApp(t, { redis: primary.url })
  const copy = replica.client()
  // A round trip takes the short call's whole ttl. Now and then Redis answers a WAIT over a second later still, and
  // that has to fit in the 2 s for which calls wait.
  link.delay(300)
  const [short, long] = await Promise.all([
    app.locks.run('short', ({ signal }) => signal.aborted, { ttl: 600 }),
    app.locks.run('long', () => copy.keys('*:lock:long'))
  ])
  t.strictSame([short, long.length, await problems()], [false, 1, []])
})

t.test('a grant waits for a replica for a quarter of its holderIdleTimeout, and no longer', async (t) => {
  const { primary, replica, link } = await startDistantPair(t)
  const { app } = await startWatchedApp(t, { redis: primary.url })
  const copy = replica.client()
  const grantReachesCopyFirst = async (holderIdleTimeout: string) => {
    const queue = app.createTitleQueue(holderIdleTimeout, { holderIdleTimeout })
    t.has(await queue.request(turn), { status: 'granted' })
    return (await copy.keys(`*:title-queue:turns:${holderIdleTimeout}`)).length === 1
  }
  link.delay(300)
  t.strictSame([await grantReachesCopyFirst('400ms'), await grantReachesCopyFirst('1m')], [false, true])
})

t.test('with no replica a call is one round trip on one connection', async (t) => {
  const server = await startRedis()
  const proxy = await startProxy(server)
  t.teardown(() => proxy.stop().then(server.stop))
  const app = await startApp(t, { redis: proxy.url })
  await app.locks.run('k', () => {})
  proxy.scriptCalls = proxy.commands = 0
  const start = performance.now()
  for (let i = 0; i < 100; i++) await app.locks.run('k', () => {})
  t.equal(proxy.scriptCalls, 200)
  t.ok(proxy.commands <= 201 + (performance.now() - start) / 1000, 'Redis is asked for its replicas once a second')
  t.equal(proxy.connections, 2, 'the other is for wake-ups')
})

t.test('a frozen replica holds up calls once, fails none, and is waited for again when it is back', async (t) => {
  const { primary, replica, app, problems, warnings } = await withReplica(t)
  replica.freeze()
  t.ok(await timed(app.quotas.take('k', quota)) < 1500, 'the use of a quota does not wait')
  const waits = await Promise.all([
    app.locks.acquire('k'), app.dedupe.run('k', () => {}, { keep: '1m' }), app.titleQueue.request(turn)
  ].map(timed))
  t.ok(waits.every((ms) => ms > 1900 && ms < 3500), `the first calls wait for ${waits.join(', ')} ms`)
  t.match(await app.coordination.health(), { ok: true, problems: { length: 1, 0: NOT_WAITING } })
  t.ok(await timed(app.locks.acquire('later')) < 1500)
  t.match(warnings(), { length: 1, 0: NOT_WAITING })

  replica.thaw()
  await until(async () => (await problems()).length === 0)
  replica.freeze()
  let granted = false
  const grant = app.locks.acquire('again').then(() => { granted = true })
  await until(() => isWaiting(primary))
  t.equal(granted, false)
  replica.thaw()
  await grant
})

for (const fault of ['freeze', 'kill'] as const) {
  t.test(`a replica's ${fault} loses no lease, claim, task or hold, however short its time`, async (t) => {
    const ttl = 1200
    const [struck, over] = [deferred(), deferred()]
    const outlast = ({ signal }) => over.promise.then(() => signal.aborted)
    const tasks = []
    const { replica, app, errors } = await withReplica(t, {
      locks: { ttl },
      dedupe: { ttl },
      titleQueue: {
        ttl,
        idleTimeout: ttl,
        concurrency: 2,
        prepare: ({ titleId }, task) => titleId === 'slow' && (tasks[tasks.length] = outlast(task))
      }
    })
    const brief = app.createTitleQueue('brief', { hold: ttl })
    const manual = await app.locks.acquire('manual', { ttl: 1500, renew: false })
    const work = [
      app.locks.run('before', outlast),
      app.dedupe.run('before', outlast),
      app.titleQueue.run(turn, outlast),
      app.titleQueue.run({ ...turn, titleId: 'slow' }, () => false),
      struck.promise.then(() => app.locks.run('after', outlast)),
      struck.promise.then(() => app.dedupe.run('after', outlast)),
      struck.promise.then(() => brief.run(turn, ({ signal }) => signal.aborted)),
      struck.promise.then(() => manual.extend('1h')).then(() => outlast(manual))
    ]
    await until(async () => tasks.length === 1 && (await app.titleQueue.check(turn)).status === 'granted')
    await replica[fault]()
    struck.resolve()
    void sleep(3 * ttl).then(() => over.resolve())
    t.strictSame(await Promise.all([...work, ...tasks]), Array(9).fill(false))
    t.strictSame([tasks.length, errors()], [1, []])
  })
}

t.test('the wait fits into a short storeTimeout', async (t) => {
  const { replica, app, problems } = await withReplica(t, { storeTimeout: 1000 })
  replica.freeze()
  t.equal(await app.locks.run('k', () => 'ran'), 'ran')
  await until(async () => NOT_WAITING.test(String(await problems())))
})

t.test('a replica that appears is waited for, and one that is removed is not', async (t) => {
  const [primary, replica] = await Promise.all([startRedis(['--repl-diskless-sync-delay', '0']), startRedis()])
  t.teardown(() => Promise.all([primary.stop(), replica.stop()]))
  const { app, problems } = await startWatchedApp(t, { redis: primary.url })
  const waits = async () => /cmdstat_wait:calls=\d+/.exec(await ask(primary, 'INFO', 'commandstats'))[0]
  const runWaits = async () => {
    const before = await waits()
    await app.locks.run('k', () => {})
    return await waits() !== before
  }
  await follow(primary, replica)
  t.ok(await until(runWaits))

  await ask(replica, 'REPLICAOF', 'NO', 'ONE')
  t.ok(await until(async () => !await runWaits()))
  await until(async () => (await problems()).length === 0)
  t.notOk(await runWaits())
})

t.test('a replica whose link has just broken is still waited for, since it may be promoted', async (t) => {
  const { primary, replica, app } = await withReplica(t, { storeTimeout: 4000 })
  await replica.kill()
  await until(async () => /connected_slaves:0/.test(await ask(primary, 'INFO', 'replication')))
  await app.coordination.health()
  const payment = app.dedupe.run('payment', () => t.fail('the work started'), { keep: '1h' })
  await until(() => isWaiting(primary))
  await primary.kill()
  await t.rejects(payment, code('STORE_UNAVAILABLE'))
})

t.test('a call whose write the primary has lost meanwhile fails', async (t) => {
  const { primary, replica, app } = await withReplica(t)
  replica.freeze()
  const payment = app.dedupe.run('payment', () => t.fail('the work started'), { keep: '1h' })
  await until(() => isWaiting(primary))
  await ask(primary, 'FLUSHALL')
  await t.rejects(payment, code('STORE_UNAVAILABLE'))
})

t.test('a refused WAIT, or no room for its connection, fails no call', async (t) => {
  const { primary, app, problems } = await withReplica(t)
  const admin = primary.client()
  await admin.call('ACL', 'SETUSER', 'default', '-wait')
  t.ok(await timed(app.locks.run('k', () => {})) < 1500)
  t.match(await problems(), { length: 1, 0: /refuses WAIT/ })

  await admin.config('SET', 'maxclients', 1)
  await admin.call('ACL', 'SETUSER', 'default', '+wait')
  t.equal(await app.locks.run('k', () => 'ran'), 'ran')
  t.match(await problems(), { length: 1, 0: NOT_WAITING })
  await admin.config('SET', 'maxclients', 100)
  await until(async () => (await problems()).length === 0)
})

t.test('replicas: 0 never waits', async (t) => {
  const { replica, app, problems } = await withReplica(t, { replicas: 0 })
  replica.freeze()
  t.ok(await timed(app.locks.run('k', () => {})) < 1500)
  t.strictSame(await problems(), [])
})
