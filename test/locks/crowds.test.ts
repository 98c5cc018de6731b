import { setTimeout as sleep } from 'node:timers/promises'
import t, { type Test } from 'tap'
import { deferred, ignore, nextPass } from '../../core/common/promises.js'
import { createCoordination } from '../../core/index.js'
import { type LockBackend, MAX_KEPT, MAX_WITHDRAWN } from '../../core/locks/backend.js'
import { RedisLocks } from '../../core/locks/redis.js'
import { topicOf } from '../../core/locks/ticket.js'
import { unavailable } from '../../core/store/redis/errors.js'
import { storeOf } from '../../plugins/store.js'
import { code, startRivals } from '../support/apps.js'
import { until } from '../support/until.js'

t.setTimeout(300_000)

const SLOW = { locks: { ttl: '1h', wait: '1m' } }
const CROWD = 5 * MAX_KEPT

const waiting = (app, count, key = 'k') => until(async () => (await app.locks.inspect(key)).waiting === count)
const resync = (app) => storeOf(app, 'the test').store.wakeups.resync()
const many = <T>(count: number, make: (index: number) => T): T[] => Array.from({ length: count }, (_, i) => make(i))

/** Lists the arguments of each call of an operation from now on. The calls still go to Redis, through `around`. */
function record (t: Test, name: keyof LockBackend, around = (call: () => unknown) => call()): unknown[][] {
  const calls: unknown[][] = []
  const original = RedisLocks.prototype[name]
  t.teardown(() => Object.assign(RedisLocks.prototype, { [name]: original }))
  RedisLocks.prototype[name] = function (...args) {
    calls.push(args)
    return around(() => original.apply(this, args))
  }
  return calls
}

/** Lists the calls that take tickets out. */
function recordDepartures (t: Test): () => unknown[][] {
  const lists = [record(t, 'withdraw'), record(t, 'release')]
  return () => lists.flat()
}

t.test('an idle crowd keeps its places and its order with one call for each group, and no poll', async (t) => {
  const { victim, rival } = await startRivals(t)
  const first = await rival.locks.acquire('k', { ttl: '1h' })
  const [signs, polls, joins] = [record(t, 'keepPlaces'), record(t, 'poll'), record(t, 'acquire')]
  const served: number[] = []
  const runs = many(CROWD, (i) => victim.locks.run('k', () => served.push(i), { ttl: '4s', wait: '2m' }))
  // Five rounds take longer than the ttl.
  await until(() => signs.filter(([, tickets]) => tickets.includes(joins[0][1])).length >= 5, 60_000)
  t.same(signs.slice(-5).map(([, tickets]) => tickets.length), many(5, () => MAX_KEPT))
  t.same([polls.length, joins.length, (await rival.locks.inspect('k')).waiting], [0, CROWD, CROWD])
  await first.release()
  await Promise.all(runs)
  t.same(served, [...runs.keys()])
})

t.test('after a resync a crowd asks in groups, and only the waiter whose hand-off was lost polls', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, SLOW)
  const first = await rival.locks.acquire('k')
  const [next] = many(CROWD, () => victim.locks.acquire('k').catch(ignore))
  await waiting(victim, CROWD)
  proxy.loseMessages()
  await first.release()
  await until(() => proxy.lostMessages === 1)
  const [signs, polls] = [record(t, 'keepPlaces'), record(t, 'poll')]
  resync(victim)
  t.ok(await next)
  t.same([signs.length, polls.length], [5, 1])
})

t.test('a sign of life is not repeated while the last is unanswered', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { ...SLOW, storeTimeout: '1m' })
  await rival.locks.acquire('k')
  victim.locks.acquire('k').catch(ignore)
  await waiting(victim, 1)
  const signs = record(t, 'keepPlaces')
  proxy.blackHole()
  for (let i = 0; i < 5; i++) await sleep(10, resync(victim))
  t.equal(signs.length, 1)
  proxy.restore()
  await until(() => signs.length === 2)
})

t.test('a lease is not counted from a sign of life that came after its hand-off', async (t) => {
  const { victim, rival } = await startRivals(t, SLOW)
  const first = await rival.locks.acquire('k')
  const next = victim.locks.acquire('k', { renew: false })
  await waiting(victim, 1)
  await sleep(500)
  const onItsWay = deferred()
  const signs = record(t, 'keepPlaces', (call) => onItsWay.promise.then(call))
  resync(victim)
  await until(() => signs.length === 1)
  await first.release()
  const { expiresAt } = await next
  onItsWay.resolve()
  t.ok(expiresAt <= (await rival.locks.inspect('k')).holders[0].expiresAt + 10)
})

t.test('a hand-off is counted from the last sign of life, and so needs no poll after a long wait', async (t) => {
  const { victim, rival } = await startRivals(t, SLOW)
  const first = await rival.locks.acquire('k')
  const next = victim.locks.acquire('k', { ttl: '20s' })
  await sleep(2100)
  const [signs, polls] = [record(t, 'keepPlaces'), record(t, 'poll')]
  resync(victim)
  await until(() => signs.length === 1)
  await waiting(victim, 1)
  await first.release()
  await next
  t.same(polls, [])
})

t.test('a brief lease is watched by one call at a time, however many wait for it', async (t) => {
  const { victim, rival } = await startRivals(t, SLOW)
  await rival.locks.acquire('k', { ttl: '1s', maxHold: '3s' })
  const [signs, polls] = [record(t, 'keepPlaces'), record(t, 'poll')]
  const [next] = many(CROWD, () => victim.locks.acquire('k').catch(ignore))
  t.ok(await next)
  t.same([signs.flatMap(([, tickets]) => tickets), polls.length], [[], 1])
})

t.test('a waiter watches a dead one that comes to be ahead of it when others leave', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { ...SLOW, storeTimeout: '1s', closeTimeout: 0 })
  await rival.locks.acquire('k', { shared: true })
  victim.locks.acquire('k', { ttl: '2s' }).catch(ignore)
  await waiting(rival, 1)
  const { store } = storeOf(rival, 'the test')
  const backend = new RedisLocks(store.redis, 'lock')
  const terms = { permits: 1, ttl: 3_600_000 }
  const between = many(3, () => `${store.newToken()}:1:${terms.ttl}:`)
  for (const ticket of between) await backend.acquire('k', ticket, terms, 10)
  const reader = rival.locks.acquire('k', { shared: true, wait: '20s' })
  await waiting(rival, 5)
  proxy.blackHole()
  await backend.withdraw('k', between)
  t.ok(await reader)
})

for (const cause of ['signal', 'closing']) {
  t.test(`a crowd that gives up together leaves in groups (${cause})`, async (t) => {
    const { victim, rival } = await startRivals(t, SLOW)
    await rival.locks.acquire('k')
    const controller = new AbortController()
    const waits = Promise.allSettled(many(CROWD, () => victim.locks.acquire('k', { signal: controller.signal })))
    await waiting(victim, CROWD)
    const departures = recordDepartures(t)
    if (cause === 'signal') controller.abort()
    else await victim.close()
    await waits
    t.equal((await (cause === 'signal' ? victim : rival).locks.inspect('k')).waiting, 0)
    t.equal(departures().length, CROWD / MAX_WITHDRAWN)
  })
}

t.test('a join that is refused or fails is followed by no call', async (t) => {
  const { server, victim, rival } = await startRivals(t, { ...SLOW, storeTimeout: '1s', closeTimeout: 0 })
  await rival.locks.acquire('k')
  const departures = recordDepartures(t)
  await t.rejects(victim.locks.acquire('k', { maxWaiters: 0 }), code('TOO_MANY_WAITERS'))
  t.equal(await victim.locks.tryAcquire('k'), null)
  await server.kill()
  const controller = new AbortController()
  const abandoned = t.rejects(victim.locks.acquire('k', { signal: controller.signal }), { name: 'AbortError' })
  controller.abort()
  await Promise.all([abandoned, t.rejects(victim.locks.acquire('k'), code('STORE_UNAVAILABLE'))])
  await nextPass()
  t.same(departures(), [])
})

t.test('closing gives back a grant whose caller aborted before it came', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, SLOW)
  proxy.delay(100)
  // The join is made once closing has begun, when the calls in flight have been counted.
  const { store } = storeOf(victim, 'the test')
  const work = deferred()
  void store.lifecycle.during(work.promise)
  const closing = store.close()
  const controller = new AbortController()
  const abandoned = t.rejects(victim.locks.acquire('k', { signal: controller.signal }), { name: 'AbortError' })
  controller.abort()
  await abandoned
  work.resolve()
  await Promise.all([closing, until(async () => (await rival.locks.inspect('k')).holders.length === 1)])
  t.ok(await rival.locks.tryAcquire('k'))
})

for (const operation of ['poll', 'keepPlaces'] as const) {
  t.test(`a waiter whose ${operation} fails without reaching Redis leaves the line`, async (t) => {
    const { victim, rival } = await startRivals(t, SLOW)
    await rival.locks.acquire('k')
    const joins = record(t, 'acquire')
    const waiter = t.rejects(victim.locks.acquire('k'), code('STORE_UNAVAILABLE'))
    await waiting(victim, 1)
    record(t, operation, () => Promise.reject(unavailable(new Error('not written'))))
    if (operation === 'poll') storeOf(victim, 'the test').store.wakeups.wake(topicOf(joins[0][1]))
    else resync(victim)
    await waiter
    t.equal((await victim.locks.inspect('k')).waiting, 0)
  })
}

t.test('a long chain of hand-offs in memory lets the event loop run, and keeps its order', async (t) => {
  const { locks, close } = await createCoordination({ redis: false })
  t.teardown(close)
  const served: number[] = []
  const runs = many(2000, (i) => locks.run('k', () => served.push(i)))
  let most = 0
  for (let before = 0; before < runs.length; before = served.length) {
    await nextPass()
    most = Math.max(most, served.length - before)
  }
  t.ok(most <= 510, `${most} in one turn`)
  t.same(served, [...runs.keys()])
})
