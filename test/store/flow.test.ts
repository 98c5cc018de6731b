import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { deferred, ignore, nextPass } from '../../core/common/promises.js'
import { createRedlock } from '../../core/index.js'
import { code, startApp, startRivals } from '../support/apps.js'
import { startProxy } from '../support/proxy.js'
import { ask, startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

t.setTimeout(240_000)
const quota = { limit: 1e6, window: '1h' }
const patient = { storeTimeout: '1m' }

const times = <T>(count: number, make: (index: number) => T): T[] => Array.from({ length: count }, (_, i) => make(i))

/** Fills the window of `app` and more, and gives how many of these calls have been answered so far. */
function crowd (app, count = 10_000) {
  const state = { answered: 0, all: Promise.all(times(count, async (key) => {
    await app.quotas.take(`crowd${key}`, quota)
    state.answered++
  })) }
  return state
}

function standStill (ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)
}

t.test('only a window of calls is on the wire, and the rest follow', async (t) => {
  const { server, proxy, victim } = await startRivals(t, patient)
  await victim.quotas.take('warm', quota)
  server.freeze()
  proxy.scriptCalls = 0
  const calls = crowd(victim)
  await until(() => proxy.scriptCalls > 0)
  await sleep(300)
  t.ok(proxy.scriptCalls <= 32, `${proxy.scriptCalls} batches`)
  server.thaw()
  await calls.all
  t.ok(proxy.scriptCalls < 400, 'batches stay full')
})

t.test('a renewal, a release, a commit and an outcome go ahead of new work', async (t) => {
  const { server, victim } = await startRivals(t, patient)
  const [renewed, released] = [await victim.locks.acquire('a', { ttl: '1h' }), await victim.locks.acquire('b')]
  await victim.quotas.take('warm', quota)
  await victim.dedupe.run('warm', ignore)
  let calls
  const answeredBy = (call: Promise<unknown>): Promise<number> => call.then(() => calls.answered)
  let others: Promise<number>[] = []
  const outcome = await answeredBy(victim.dedupe.run('id', async ({ commit }) => {
    server.freeze()
    calls = crowd(victim, 30_000)
    others = [renewed.extend(), released.release(), commit()].map(answeredBy)
    await nextPass()
    server.thaw()
    await others[2]
  }, { keep: '1h' }))
  for (const answered of await Promise.all(others)) t.ok(answered < 5000, `after ${answered} of 30,000`)
  t.ok(outcome < 15_000, `after ${outcome} of 30,000`)
  await calls.all
})

t.test('the calls for one key keep their order behind a crowd', async (t) => {
  const { victim } = await startRivals(t, patient)
  const calls = crowd(victim)
  const [, , taken, peeked] = await Promise.all([
    victim.quotas.take('k', { ...quota, cost: 5 }),
    victim.quotas.reset('k'),
    victim.quotas.take('k', quota),
    victim.quotas.peek('k', quota)
  ])
  t.match([taken, peeked], [{ remaining: quota.limit - 1 }, { remaining: quota.limit - 1 }])
  await calls.all
})

t.test('a title is released ahead of the requests of others, but not ahead of its own request', async (t) => {
  const { victim } = await startRivals(t, patient)
  const queue = victim.titleQueue
  await queue.request({ titleId: 'A', userId: 'holder' })
  const calls = crowd(victim, 2000)
  let requested = 0
  const requests = times(3000, (user) => queue.request({ titleId: 'A', userId: `u${user}` }).then(() => requested++))
  const own = queue.release({ titleId: 'A', userId: 'u2999' })
  await queue.release({ titleId: 'A', userId: 'holder' })
  t.ok(requested < 1500, `after ${requested} of 3,000`)
  t.equal(await own, 'cancelled')
  await Promise.all([calls.all, ...requests])
})

t.test('overload is refused with its cause and a time to retry, and shows in the health until it ends', async (t) => {
  const { proxy, victim } = await startRivals(t, { storeTimeout: 3000 }, (app) => {
    function key (request): string {
      if ('behind' in request.query) calls.push(...times(30_000, (key) => app.quotas.take(key, quota).catch(ignore)))
      return 'k'
    }
    app.get('/', { preHandler: app.quotas.guard({ ...quota, key }) }, async () => 'ok')
  })
  await victim.quotas.take('warm', quota)
  proxy.throttle(200_000)
  const calls: Promise<unknown>[] = times(60_000, (key) => victim.quotas.take(key, quota))
  const refusal = await Promise.any(calls.map((call) => call.then(() => Promise.reject(new Error()), (error) => error)))
  t.match(refusal, { ...code('STORE_UNAVAILABLE'), retryAfterMs: 1000, cause: { message: /overloaded/ } })
  t.match(await victim.inject('/?behind'), { statusCode: 503, headers: { 'retry-after': '1' } })
  t.match(await victim.coordination.health(), { ok: true, problems: [/overloaded/] })
  proxy.restore()
  await Promise.allSettled(calls)
  await until(async () => (await victim.coordination.health()).problems.length === 0)
  t.equal((await victim.inject('/')).statusCode, 200)
})

t.test('calls that were never written leave nothing to clean up', async (t) => {
  const { server, victim } = await startRivals(t, { storeTimeout: 500 })
  await server.kill()
  await t.rejects(victim.locks.inspect('k'), code('STORE_UNAVAILABLE'))
  const long = { ttl: '1h' }
  const results = await Promise.allSettled(times(2000, (key) => [
    victim.locks.acquire(key, long), victim.dedupe.run(key, ignore, { ...long, keep: '1h' })
  ]).flat())
  t.ok(results.every(({ reason }) => reason.code === 'FST_COORD_STORE_UNAVAILABLE'))
  await server.restart()
  await until(async () => (await victim.coordination.health()).ok)
  await victim.close()
  const stats = String(await ask(server, 'INFO', 'commandstats'))
  t.ok(Number(/cmdstat_evalsha:calls=(\d+)/.exec(stats)?.[1]) < 30, stats)
})

t.test('a Redlock that could reach no server sends no release when they are back', async (t) => {
  const servers = await Promise.all(times(3, () => startRedis()))
  const log = { warn: ignore, error: ignore }
  const redlock = await createRedlock({ servers: servers.map(({ url }) => url), storeTimeout: 500, log })
  t.teardown(() => redlock.close().then(() => Promise.all(servers.map((server) => server.stop()))))
  await Promise.all(servers.map((server) => server.kill()))
  await t.rejects(redlock.acquire('first', { ttl: 1000 }), code('STORE_UNAVAILABLE'))
  await Promise.allSettled(times(2000, (key) => redlock.acquire(key, { ttl: '1h' })))
  // Whatever was still waiting for a server has timed out before these have.
  for (const key of ['second', 'third']) await t.rejects(redlock.acquire(key), code('STORE_UNAVAILABLE'))
  await Promise.all(servers.map((server) => server.restart()))
  await until(() => redlock.run('k', () => true).catch(ignore))
  await redlock.close()
  for (const server of servers) {
    const gets = /cmdstat_get:calls=(\d+)/.exec(String(await ask(server, 'INFO', 'commandstats')))?.[1]
    t.ok(Number(gets ?? 0) < 20, `${gets} reads`)
  }
})

for (const outage of ['down', 'frozen'] as const) {
  t.test(`with Redis ${outage} for a storeTimeout, skipOnError passes at once, and counts again later`, async (t) => {
    const { server, victim } = await startRivals(t, { storeTimeout: 1000 }, (app) => {
      const preHandler = [
        app.quotas.guard({ ...quota, key: () => 'k', skipOnError: true }),
        app.dedupe.reject({ id: () => 'id', skipOnError: true })
      ]
      app.get('/', { preHandler }, async () => 'ok')
    })
    await (outage === 'down' ? server.kill() : server.freeze())
    // A connection that is down shows by itself, and a silent one only when a call has timed out.
    await (outage === 'down' ? sleep(1500) : t.rejects(victim.quotas.peek('k', quota), code('STORE_UNAVAILABLE')))
    const waiting = victim.quotas.peek('k', quota).catch(() => 'timed out')
    t.match(await Promise.race([victim.inject('/'), waiting]), { statusCode: 200 })
    await waiting
    await (outage === 'down' ? server.restart() : server.thaw())
    t.ok(await until(async () => (await victim.inject('/')).headers['x-ratelimit-remaining']))
  })
}

t.test('large outcomes on a slow link are all kept, and their claims stand until they are', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 2000, dedupe: { keep: '1h', ttl: 2000 } })
  const value = 'x'.repeat(400_000)
  const finish = deferred()
  let started = 0
  const runs = times(60, (id) => victim.dedupe.run(id, async () => {
    if (++started === 60) finish.resolve()
    await finish.promise
    return value
  }))
  await finish.promise
  proxy.throttle(5e6)
  const duplicates = times(60, (id) => rival.dedupe.run(id, () => 'again', { onDuplicate: 'share' }))
  let stored = 0
  for (const run of runs) void run.then(() => stored++)
  await victim.locks.run('bystander', ignore)
  t.ok(stored < 30, 'a bystander does not wait for them')
  t.ok((await Promise.all([...runs, ...duplicates])).every((result) => result === value))
})

t.test('outcomes that together exceed the longest string are all kept, and can all be read', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const options = { redis: server.url, ...patient, dedupe: { keep: '1h', ttl: '1m', maxBytes: 16 * 2 ** 20 } }
  const app = await startApp(t, options)
  // Each quote is escaped once in the outcome, and would be again in a batch's JSON.
  const value = '"'.repeat(6.5 * 2 ** 20)
  await Promise.all(times(31, (id) => app.dedupe.run(id, () => value)))
  const replays = await Promise.all(times(31, async (id) => await app.dedupe.run(id, ignore) === value))
  t.strictSame(replays, times(31, () => true))
})

t.test('a script reads only a few large outcomes, and leaves its other calls for the next', async (t) => {
  const { proxy, victim } = await startRivals(t, { ...patient, dedupe: { keep: '1h' } })
  await Promise.all(times(20, (id) => victim.dedupe.run(id, () => 'x'.repeat(1e6))))
  proxy.scriptCalls = 0
  const forgotten = await Promise.all(times(32, (index) => victim.dedupe.forget(index % 20)))
  t.strictSame(forgotten, times(32, (index) => index < 20))
  t.ok(proxy.scriptCalls >= 5, `${proxy.scriptCalls} scripts`)
})

const limits = { 'an error': ['--proto-max-bulk-len', '1mb'], silence: ['--client-query-buffer-limit', '1mb'] }
for (const [answer, settings] of Object.entries(limits)) {
  t.test(`an outcome that Redis refuses with ${answer} as too large fails alone, and is not run again`, async (t) => {
    const server = await startRedis(settings)
    t.teardown(server.stop)
    const app = await startApp(t, { redis: server.url, ...patient, dedupe: { keep: '1h', maxBytes: 2 ** 23 } })
    const values = ['before', 'x'.repeat(2 ** 21), 'x'.repeat(100_000), 'after']
    await Promise.all(values.map((value, id) => app.dedupe.run(id, () => value)))
    for (const id of [0, 2, 3]) t.ok(await app.dedupe.run(id, ignore) === values[id])
    const refusal = { ...code('NOT_REPLAYABLE'), message: /larger than the store takes/ }
    await t.rejects(app.dedupe.run(1, ignore, { onDuplicate: 'share' }), refusal)
  })
}

t.test('a key that Redis refuses fails alone, and the others of its batch run once and in order', async (t) => {
  const { server, victim } = await startRivals(t, patient)
  await ask(server, 'ACL', 'SETUSER', 'default', 'resetkeys', '~*[^!]')
  const keys = ['a', 'a', 'forbidden!', 'a']
  t.match(await Promise.allSettled(keys.map((key) => victim.quotas.take(key, { limit: 9, window: '1h' }))), [
    { value: { remaining: 8 } },
    { value: { remaining: 7 } },
    { reason: { ...code('STORE_UNAVAILABLE'), cause: { message: /NOPERM/ } } },
    { value: { remaining: 6 } }
  ])
})

for (const stall of [1100, 2500]) {
  t.test(`an answer that came while the process stood still for ${stall} ms is read first`, async (t) => {
    const server = await startRedis()
    t.teardown(server.stop)
    const app = await startApp(t, { redis: server.url, storeTimeout: 1000 })
    await app.quotas.take('warm', quota)
    // The first are on the wire during the stall, and the rest wait in the process.
    const calls = crowd(app, 1500)
    await nextPass()
    standStill(stall)
    await t.resolves(calls.all)
  })
}

t.test('a call that needs a second trip after a stall gets the time for it', async (t) => {
  const { server, victim } = await startRivals(t, { storeTimeout: 2000 })
  await ask(server, 'SCRIPT', 'FLUSH')
  const call = victim.quotas.take('k', quota)
  await nextPass()
  standStill(2100)
  t.match(await call, { remaining: quota.limit - 1 })
})

t.test('a connection that stays silent is not given ever more to hold', async (t) => {
  const server = await startRedis()
  const proxy = await startProxy(server)
  t.teardown(() => proxy.stop().then(server.stop))
  const app = await startApp(t, { redis: server.client({ port: proxy.port }), storeTimeout: 300 })
  await app.quotas.take('warm', quota)
  proxy.blackHole()
  proxy.scriptCalls = 0
  for (let round = 0; round < 8; round++) await Promise.allSettled(times(2000, (key) => app.quotas.take(key, quota)))
  t.ok(proxy.scriptCalls < 50, `${proxy.scriptCalls} batches`)
  proxy.restore()
  t.ok(await until(() => app.quotas.take('k', quota).catch(ignore)))
})

t.test('batches that Redis turns away for now stay within the window', async (t) => {
  const { server, proxy, victim } = await startRivals(t, patient)
  await victim.quotas.take('warm', quota)
  await ask(server, 'CONFIG', 'SET', 'min-replicas-to-write', 1)
  proxy.scriptCalls = 0
  const calls = crowd(victim, 30_000)
  await until(() => proxy.scriptCalls > 400)
  server.freeze()
  await sleep(500)
  proxy.scriptCalls = 0
  server.thaw()
  await until(() => proxy.scriptCalls > 0)
  server.freeze()
  await sleep(500)
  t.ok(proxy.scriptCalls <= 64, `${proxy.scriptCalls} batches`)
  server.thaw()
  await ask(server, 'CONFIG', 'SET', 'min-replicas-to-write', 0)
  await calls.all
})

t.test('a caller who tries again at once under skipOnError lets the event loop run', async (t) => {
  const { server, victim } = await startRivals(t, { storeTimeout: 300 })
  await server.kill()
  await t.rejects(victim.locks.inspect('k'), code('STORE_UNAVAILABLE'))
  let inSameTurn = 0
  // This spans a pause between the pings that look for Redis.
  for (const end = Date.now() + 1200; Date.now() < end;) {
    let turned = false
    setImmediate(() => { turned = true })
    await victim.dedupe.run('id', ignore, { skipOnError: true })
    if (!turned) inSameTurn++
  }
  // A call that joins a turn which was planned already can be ahead of the test's own immediate.
  t.ok(inSameTurn < 200, `${inSameTurn} refusals`)
})

t.test('a large outcome is not given up because a client of the app times its command out', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const redis = server.client()
  const app = await startApp(t, { redis, storeTimeout: 2000, dedupe: { keep: '1h', ttl: '1m', maxBytes: 2 ** 21 } })
  const value = 'x'.repeat(1.1 * 2 ** 20)
  await app.dedupe.run('id', () => {
    redis.options.commandTimeout = 50
    server.freeze()
    return value
  })
  await sleep(1500)
  redis.options.commandTimeout = undefined
  server.thaw()
  t.ok(await app.dedupe.run('id', ignore, { onDuplicate: 'share' }) === value)
})

t.test('closing waits for the calls that have not been sent yet', async (t) => {
  const { victim, rival } = await startRivals(t, patient)
  const calls = times(5000, () => victim.quotas.take('k', quota))
  await victim.close()
  await t.resolves(Promise.all(calls))
  t.match(await rival.quotas.peek('k', quota), { remaining: quota.limit - 5000 })
})
