import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { RedisLocks } from '../../core/locks/redis.js'
import { makeTicket } from '../../core/locks/ticket.js'
import { storeOf } from '../../plugins/store.js'
import { aborted, code, startApp, startRivals } from '../support/apps.js'
import { startProcess } from '../support/processes.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

t.setTimeout(300_000)

const waiting = (app, key, count) => until(async () => (await app.locks.inspect(key)).waiting === count)
const event = (worker, name) => worker.message((message) => message.event === name)

const HOUR = 3_600_000

/** Gives a backend, and a way to put tickets in the line of `k` that never poll, as those of a dead instance. */
async function startLine (t) {
  const { store } = storeOf((await startRivals(t)).rival, 'the test')
  const backend = new RedisLocks(store.redis, 'lock')
  async function join (terms) {
    const ticket = makeTicket(store.newToken(), terms)
    await backend.acquire('k', ticket, terms, 10)
    return ticket
  }
  return { backend, join }
}

async function withWorker (t) {
  const server = await startRedis()
  t.teardown(server.stop)
  const app = await startApp(t, { redis: server.url })
  return { app, worker: await startProcess(t, new URL('./worker.ts', import.meta.url), { REDIS_URL: server.url }) }
}

t.test('a holder that is frozen past its ttl learns of it once, and harms nobody', async (t) => {
  const { app, worker } = await withWorker(t)
  worker.send({ key: 'k', options: { ttl: 500 } })
  const { fence } = await event(worker, 'granted')
  worker.freeze()
  const lease = await app.locks.acquire('k')
  worker.thaw()
  t.match(await event(worker, 'lost'), {
    code: 'FST_COORD_LOCK_LOST',
    extended: 'FST_COORD_LOCK_LOST',
    released: false
  })
  await sleep(500)
  t.ok(fence < lease.fence)
  t.same((await app.locks.inspect('k')).holders.map((holder) => holder.fence), [lease.fence])
  t.same(worker.messages, [{ event: 'ready' }])
  t.ok(worker.running, worker.output)
})

t.test('when the holder is killed, the next waiter gets in at expiry', async (t) => {
  const { app, worker } = await withWorker(t)
  worker.send({ key: 'k', options: { ttl: 500 } })
  await event(worker, 'granted')
  // With this ttl its own sign of life is twenty minutes away.
  const next = app.locks.acquire('k', { ttl: '1h' })
  await waiting(app, 'k', 1)
  await worker.kill()
  t.ok(await next)
})

t.test('any number of dead waiters delay the line by one ttl', async (t) => {
  const { app, worker } = await withWorker(t)
  const first = await app.locks.acquire('k')
  for (let i = 0; i < 500; i++) worker.send({ key: 'k', options: { ttl: 1500 } })
  await waiting(app, 'k', 500)
  const next = app.locks.acquire('k', { ttl: '1h', wait: 2900 })
  await worker.kill()
  await first.release()
  t.ok(await next)
})

t.test('a waiter that was frozen through its grant never believes that it holds the lock', async (t) => {
  const { app, worker } = await withWorker(t)
  const first = await app.locks.acquire('k')
  worker.send({ key: 'k', options: { ttl: 2000 } })
  await waiting(app, 'k', 1)
  worker.freeze()
  await first.release()
  const second = await app.locks.acquire('k')
  worker.thaw()
  await waiting(app, 'k', 1)
  t.same(worker.messages, [{ event: 'ready' }], 'it stands in line again')
  await second.release()
  t.ok((await event(worker, 'granted')).fence > second.fence)
})

t.test('when Redis goes silent under a holder, its signal aborts before a rival gets in', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 1000 })
  const { signal } = await victim.locks.acquire('k', { ttl: 500 })
  proxy.blackHole()
  await rival.locks.acquire('k')
  t.match(signal.reason, code('LOCK_LOST'))
})

t.test('a lease rides out a dropped connection', async (t) => {
  const { proxy, victim } = await startRivals(t)
  t.equal(await victim.locks.run('k', async () => {
    proxy.dropConnections()
    await sleep(1500)
    return 'done'
  }, { ttl: 1000 }), 'done')
})

t.test('a waiter whose wake-up is lost still gets in', async (t) => {
  const { proxy, victim, rival } = await startRivals(t)
  const first = await rival.locks.acquire('k', { ttl: '1h' })
  const next = victim.locks.acquire('k', { ttl: 900 })
  await waiting(rival, 'k', 1)
  proxy.loseMessages()
  await first.release()
  t.equal((await next).signal.aborted, false)
  t.equal(proxy.lostMessages, 1)
})

t.test('a waiter asks again after a reconnect', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { locks: { ttl: '1h' } })
  const first = await rival.locks.acquire('k')
  const next = victim.locks.acquire('k')
  await waiting(rival, 'k', 1)
  proxy.loseMessages()
  await first.release()
  await until(() => proxy.lostMessages === 1)
  proxy.dropConnections()
  t.ok(await next)
})

t.test('a hand-off costs the waiter no call of its own', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { locks: { ttl: '1h' } })
  const first = await rival.locks.acquire('k')
  const next = victim.locks.acquire('k')
  await waiting(rival, 'k', 1)
  proxy.scriptCalls = 0
  await first.release()
  await next
  t.equal(proxy.scriptCalls, 0)
})

t.test('an acquire or a release whose reply is lost is sent again and gets its first answer', async (t) => {
  const { proxy, victim, rival } = await startRivals(t)
  const [lease] = await Promise.all([victim.locks.acquire('k', { wait: 0 }), proxy.loseNextReply()])
  t.match(await rival.locks.inspect('k'), { holders: { length: 1, 0: { fence: lease.fence } }, waiting: 0 })

  const next = rival.locks.acquire('k')
  await waiting(rival, 'k', 1)
  const [released] = await Promise.all([lease.release(), proxy.loseNextReply()])
  t.equal(released, true)
  t.match(await rival.locks.inspect('k'), { holders: [{ fence: (await next).fence }] }, 'the new holder keeps it')
})

t.test('with Redis down an acquire is STORE_UNAVAILABLE, not busy, whatever wait remains', async (t) => {
  const { server, victim, rival } = await startRivals(t, { storeTimeout: 300 })
  await rival.locks.acquire('k')
  const waiter = victim.locks.acquire('k', { ttl: 600, wait: Infinity })
  await waiting(rival, 'k', 1)
  await server.kill()
  await Promise.all(
    [waiter, victim.locks.acquire('k', { wait: Infinity }), victim.locks.tryAcquire('k')].map((call) =>
      t.rejects(call, code('STORE_UNAVAILABLE'))
    )
  )
})

t.test('if only the release fails, run gives its result and the lock is freed when Redis is back', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 300 })
  t.equal(await victim.locks.run('k', () => {
    proxy.blackHole()
    return 'result'
  }, { ttl: '1h' }), 'result')
  proxy.restore()
  t.ok(await rival.locks.acquire('k'))
})

for (const loss of ['FLUSHALL', 'a restart']) {
  t.test(`a holder is told of ${loss}, and the next fence is still greater`, async (t) => {
    const { server, victim, rival } = await startRivals(t)
    const lease = await victim.locks.acquire('k', { ttl: 1500 })
    await (loss === 'FLUSHALL' ? server.client().flushall() : server.restart())
    t.match(await aborted(lease.signal), code('LOCK_LOST'))
    t.ok((await rival.locks.acquire('k')).fence > lease.fence)
  })
}

t.test('run rejects if its release finds that the lease was gone', async (t) => {
  const { server, rival } = await startRivals(t)
  await t.rejects(rival.locks.run('k', () => server.client().flushall()), code('LOCK_LOST'))
})

t.test('a fence counter that is ahead of the clock still rises', async (t) => {
  const { server, rival } = await startRivals(t)
  const client = server.client()
  const { fence } = await rival.locks.run('k', (lease) => lease)
  await client.set((await client.keys('*:fence'))[0], fence + 1e12)
  t.equal((await rival.locks.acquire('k')).fence, fence + 1e12 + 1)
})

t.test('a batch over many tags gives fences above each of their counters, and raises them all', async (t) => {
  const { server, rival } = await startRivals(t)
  const client = server.client()
  const keys = Array.from({ length: 30 }, (_, i) => `k${i}`)
  const { keyspace } = storeOf(rival, 'the test').store.redis
  const ahead = (Date.now() + 1e9) * 1000
  for (const [i, { fenceCounter }] of keyspace.tags.entries()) await client.set(fenceCounter, ahead + i * 7 % 16)
  const counters = () => client.mget(keys.map((key) => keyspace.tagOf(key).fenceCounter))
  const before = await counters()
  const leases = await Promise.all(keys.map((key) => rival.locks.acquire(key)))
  const after = await counters()
  t.same(leases.filter(({ fence }, i) => !(fence > Number(before[i]) && fence <= Number(after[i]))), [])
})

t.test('releases that share a batch are answered as they would be one by one', async (t) => {
  const { rival } = await startRivals(t)
  const store = storeOf(rival, 'the test').store
  const backend = new RedisLocks(store.redis, 'lock')
  const terms = { permits: 1, ttl: 10_000 }
  const [own, other] = [0, 1].map(() => makeTicket(store.newToken(), terms))
  for (const key of ['twice', 'restored', 'awaited', 'last']) await backend.acquire(key, own, terms, 0)
  await backend.acquire('foreign', other, terms, 0)
  await backend.acquire('awaited', other, terms, 1)
  const together = (...calls) =>
    Promise.all(calls.map(([key, restored = false]) => backend.release(key, own, restored)))

  t.same(await together(['twice'], ['twice'], ['foreign'], ['free']), [true, false, false, false])
  t.same(await together(['foreign'], ['restored', true], ['restored']), [false, true, false])
  t.same(await together(['last'], ['awaited']), [true, true])
  const holders = async (key) => (await backend.inspect(key)).holders.map(({ ticket }) => ticket)
  t.same(await Promise.all(['twice', 'restored', 'last', 'foreign', 'awaited'].map(holders)), [
    [],
    [],
    [],
    [other],
    [other]
  ])
})

t.test('acquires that share a batch are answered as they would be one by one', async (t) => {
  const { server, rival } = await startRivals(t)
  const together = async (...calls) => {
    const leases = await Promise.all(calls.map(([key, options]) => rival.locks.tryAcquire(key, options)))
    return leases.map((lease) => lease !== null)
  }
  t.same(await together(['twice'], ['twice'], ['free']), [true, false, true])
  t.same(await together(['first'], ['read', { shared: true }], ['read']), [true, true, false])

  await server.client().config('SET', 'maxmemory', '1')
  await Promise.all(['a', 'b'].map((key) => t.rejects(rival.locks.acquire(key), code('STORE_UNAVAILABLE'))))
})

t.test('joins that share a batch are answered as they would be one by one', async (t) => {
  const { store } = storeOf((await startRivals(t)).rival, 'the test')
  const backend = new RedisLocks(store.redis, 'lock')
  const calls = [['a', 2, 9], ['b', 1, 2], ['a', 4, 9], ['b', 1, 2], ['c', 1, 9, 2], ['a', 3, 9], ['c', 5, 9]]
  async function play (prefix, together) {
    const tickets = []
    async function join ([key, hours, maxWaiters, permits = 1]) {
      const terms = { permits, ttl: hours * HOUR }
      const index = tickets.push([prefix + key, makeTicket(store.newToken(), terms)]) - 1
      const reply = await backend.acquire(...tickets[index], terms, maxWaiters)
      return reply.state === 'waits' ? Math.round(reply.blockedMs / HOUR) : reply.state
    }
    for (const key of 'aabbcc') await join([key, 1, 9])
    const replies = together ? await Promise.all(calls.map(join)) : []
    while (replies.length < calls.length) replies.push(await join(calls[replies.length]))
    // Each ticket holds the lock by the time of its release only if the line is in the order of the calls.
    const held = await Promise.all(tickets.map(([key, ticket]) => backend.release(key, ticket, false)))
    return { replies, held }
  }
  const oneByOne = await play('alone:', false)
  t.same(oneByOne.replies, [1, 1, 2, 'absent', 1, 4, 1])
  t.same(await play('together:', true), oneByOne)
})

t.test('a hand-off within one instance comes with the reply, and needs no message', async (t) => {
  const { server, victim, rival } = await startRivals(t)
  const first = await victim.locks.acquire('k', { ttl: '10m' })
  const next = victim.locks.acquire('k', { ttl: '10m', wait: '20s' })
  await waiting(rival, 'k', 1)
  await server.client().acl('SETUSER', 'default', '-publish')
  t.equal(await first.release(), true)
  t.ok((await next).fence > first.fence)
})

t.test('a waiter whose grant was in a reply that never came asks again when Redis is back', async (t) => {
  const { proxy, rival } = await startRivals(t)
  // It reconnects only after the release has timed out.
  const app = await startApp(t, {
    redis: { host: '127.0.0.1', port: proxy.port, retryStrategy: () => 800 },
    storeTimeout: 300,
    locks: { ttl: '1h' }
  })
  const first = await app.locks.acquire('k')
  const next = app.locks.acquire('k', { wait: '20s' })
  await waiting(rival, 'k', 1)
  await Promise.all([t.rejects(first.release(), code('STORE_UNAVAILABLE')), proxy.loseNextReply()])
  t.ok((await next).fence > first.fence)
})

t.test('a line whose first waiter can get in is not full', async (t) => {
  const store = storeOf((await startRivals(t)).rival, 'the test').store
  const backend = new RedisLocks(store.redis, 'lock')
  const join = (ttl) => backend.acquire('k', makeTicket(store.newToken(), { permits: 1, ttl }), { permits: 1, ttl }, 1)
  await Promise.all([join(50), join(60_000)])
  await sleep(100)
  t.has(await join(60_000), { state: 'waits' })
})

for (const permits of [1, 2]) {
  t.test(`a release passes over a dead waiter and hands the lock to a live one (permits: ${permits})`, async (t) => {
    const { join, backend } = await startLine(t)
    const holder = await join({ permits: 1, ttl: HOUR })
    const [, live] = await Promise.all([join({ permits, ttl: 50 }), join({ permits: 1, ttl: HOUR })])
    await until(async () => (await backend.inspect('k')).waiting === 1)
    t.equal(await backend.release('k', holder, false), true)
    t.match(await backend.inspect('k'), { waiting: 0, holding: 1, holders: [{ ticket: live }] })
  })
}

t.test('a holder that has lapsed in front of a waiter is told so by its release', async (t) => {
  const { join, backend } = await startLine(t)
  const [holder, next] = await Promise.all([join({ permits: 1, ttl: 50 }), join({ permits: 1, ttl: HOUR })])
  await until(async () => !await backend.holds('k', holder))
  t.equal(await backend.release('k', holder, false), false)
  t.equal(await backend.holds('k', next), true)
})

t.test('a key that is granted again and again within one batch gets a greater fence each time', async (t) => {
  const store = storeOf((await startRivals(t)).rival, 'the test').store
  const backend = new RedisLocks(store.redis, 'lock')
  const terms = { permits: 1, ttl: 10_000 }
  const tickets = [0, 1, 2].map(() => makeTicket(store.newToken(), terms))
  const replies = await Promise.all(
    tickets.flatMap((ticket) => [backend.acquire('k', ticket, terms, 0), backend.release('k', ticket, false)])
  )
  const [first, , second, , third] = replies.map((reply) => reply.fence)
  t.ok(first > 0 && second > first && third > second)
})

t.test('a full Redis refuses new grants, and still renews, releases and hands on', async (t) => {
  const { server, victim, rival } = await startRivals(t)
  const first = await victim.locks.acquire('k')
  const next = rival.locks.acquire('k')
  await waiting(rival, 'k', 1)
  await server.client().config('SET', 'maxmemory', '1')
  await first.extend()
  const [released, refused] = await Promise.all([
    first.release(),
    victim.locks.acquire('other').catch((error) => error)
  ])
  t.equal(released, true)
  t.match(refused, { ...code('STORE_UNAVAILABLE'), cause: { message: /OOM/ } })
  t.ok(await next)
  t.same(await rival.locks.inspect('other'), { holders: [], waiting: 0 })
})
