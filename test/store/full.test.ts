import type { FastifyInstance } from 'fastify'
import tap, { type Test } from 'tap'
import { deferred, ignore } from '../../core/common/promises.js'
import { ownCopy } from '../../core/store/memory/strings.js'
import { createMemoryStore } from '../../index.js'
import { code, startApp } from '../support/apps.js'
import type { Options, Setup } from '../support/backends.js'
import { usedBytes } from '../support/memory.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

const MAX_BYTES = 100_000
const QUOTA = { limit: 5, window: '1h' }
const KEPT = { keep: '1h', onDuplicate: 'share' } as const

const turn = (userId: string) => ({ userId, titleId: 'A' })
const mustNotRun = () => { throw new Error('The work ran again') }

/** Fills the store with one outcome, which a store that is not full yet takes whatever its size. */
const keepLargeOutcome = (app: FastifyInstance, keep: string | number = '1h') =>
  app.dedupe.run('large', () => 'x'.repeat(MAX_BYTES), { keep })

/** Each gives the options for a new store, and the ways to fill it and to make room again. */
const stores = {
  async memory (t: Test) {
    const options = { store: createMemoryStore({ maxBytes: MAX_BYTES }) }
    // The bound is the store's, so another namespace can use it up.
    const neighbour = await startApp(t, { ...options, namespace: 'neighbour' })
    return {
      options,
      cause: /memory store is full.*maxBytes of 100000/,
      fill: () => keepLargeOutcome(neighbour),
      makeRoom: () => neighbour.dedupe.forget('large')
    }
  },

  async redis (t: Test) {
    const server = await startRedis()
    t.teardown(server.stop)
    const setLimit = (bytes: string) => () => server.client().config('SET', 'maxmemory', bytes)
    return { options: { redis: server.url }, cause: /maxmemory/, fill: setLimit('1'), makeRoom: setLimit('0') }
  }
}

for (const [kind, startStore] of Object.entries(stores)) {
  async function start (t: Test, setup?: Setup) {
    const store = await startStore(t)
    return { ...store, a: await startApp(t, store.options, setup), b: await startApp(t, store.options) }
  }

  tap.test(`${kind}: a full store refuses what is new, keeps none of it, and takes it once it has room`, async (t) => {
    const { a, cause, fill, makeRoom } = await start(t)
    const held = await a.locks.acquire('held')
    const calls = {
      grant: () => a.locks.run('free', ignore),
      'place in a lock\'s line': () => a.locks.run('held', ignore),
      claim: () => a.dedupe.run('id', ignore, KEPT),
      window: () => a.quotas.take('key', QUOTA),
      'window that only a settlement would open': () => a.quotas.take('free', { ...QUOTA, cost: 0 }),
      turn: () => a.titleQueue.request(turn('u1'))
    }
    await fill()
    for (const [name, call] of Object.entries(calls)) {
      const refusal = { ...code('STORE_UNAVAILABLE'), statusCode: 503, retryAfterMs: 1000, cause: { message: cause } }
      await t.rejects(call(), refusal, name)
    }

    t.same(await a.locks.inspect('free'), { holders: [], waiting: 0 })
    t.equal((await a.locks.inspect('held')).waiting, 0)
    t.same(await a.quotas.peek('key', QUOTA), { remaining: 5, used: 0, resetAt: null })
    t.match(await a.titleQueue.check(turn('u1')), { reason: 'not-requested' })
    t.equal((await a.coordination.health()).ok, true)

    await Promise.all([held.release(), makeRoom()])
    for (const [name, call] of Object.entries(calls)) await t.resolves(call(), name)
    t.match(await a.titleQueue.request(turn('u1')), { status: 'granted' })
  })

  tap.test(`${kind}: on a full store, leases are renewed, released and handed on`, async (t) => {
    const { a, b, fill } = await start(t)
    const first = await a.locks.acquire('key')
    const next = b.locks.acquire('key')
    await until(async () => (await a.locks.inspect('key')).waiting === 1)
    await fill()
    await first.extend()
    t.equal(await first.release(), true)
    t.ok((await next).fence > first.fence)
    t.equal(await (await next).release(), true)
  })

  tap.test(`${kind}: on a full store, running work commits and keeps its outcome, and kept ones stay`, async (t) => {
    const { a, b, fill } = await start(t)
    await a.dedupe.run('earlier', () => 'kept before', KEPT)
    const [begun, full] = [deferred(), deferred()]
    const running = a.dedupe.run('running', async ({ commit }) => {
      begun.resolve()
      await full.promise
      await commit()
      return 'kept after'
    }, KEPT)
    await begun.promise
    await fill()
    const duplicate = b.dedupe.run('running', mustNotRun, KEPT)
    full.resolve()
    t.same(await Promise.all([running, duplicate]), ['kept after', 'kept after'])
    t.equal(await b.dedupe.run('running', mustNotRun, KEPT), 'kept after')
    t.equal(await b.dedupe.run('earlier', mustNotRun, KEPT), 'kept before')
    t.equal(await b.dedupe.forget('earlier'), true)
  })

  tap.test(`${kind}: on a full store, an open window counts, refunds and resets`, async (t) => {
    const { a, fill } = await start(t)
    await a.quotas.take('key', QUOTA)
    await fill()
    const second = await a.quotas.take('key', QUOTA)
    t.match(second, { allowed: true, remaining: 3 })
    await second.refund()
    t.equal((await a.quotas.peek('key', QUOTA)).remaining, 4)
    await a.quotas.reset('key')
    t.equal((await a.quotas.peek('key', QUOTA)).remaining, 5)
    t.match(await a.quotas.take('other', { ...QUOTA, cost: 6 }), { allowed: false }, 'a refusal needs no room')
  })

  tap.test(`${kind}: on a full store, a title's line moves, and ended turns keep their reasons`, async (t) => {
    const { a: { titleQueue: queue }, fill } = await start(t)
    for (const user of ['u1', 'u2']) await queue.request(turn(user))
    await fill()
    t.match(await queue.request(turn('u2')), { position: 1 }, 'asking again adds nothing')
    await queue.release(turn('u1'))
    t.match(await queue.check(turn('u2')), { status: 'granted' })
    t.match(await queue.check(turn('u1')), { reason: 'released' })
  })

  tap.test(`${kind}: on a full store, the turns that wait are still prepared`, async (t) => {
    const { options, fill } = await startStore(t)
    const { titleQueue: queue } = await startApp(t, { ...options, titleQueue: { prepare: 'remote' } })
    await queue.request(turn('u1'))
    await fill()
    await startApp(t, { ...options, titleQueue: { prepare: ignore } })
    t.ok(await until(async () => (await queue.check(turn('u1'))).status === 'granted'))
  })

  tap.test(`${kind}: a guard on a full store answers 503 with Retry-After, and without the cause`, async (t) => {
    const { a, fill } = await start(t, (app) => {
      app.post('/', { preHandler: app.dedupe.idempotent({ scope: 'public' }) }, mustNotRun)
    })
    await fill()
    const response = await a.inject({ method: 'POST', url: '/', headers: { 'idempotency-key': 'id' } })
    t.same([response.statusCode, response.headers['retry-after']], [503, '1'])
    t.equal(response.json().message, 'The coordination store is unavailable')
  })
}

const startOnMemory = (t: Test, maxBytes: number, options?: Options) =>
  startApp(t, { store: createMemoryStore({ maxBytes }), ...options })

/** Each takes room, and gives the function that frees it. */
const holdings: Record<string, (app: FastifyInstance) => Promise<() => Promise<unknown>>> = {
  release: async ({ locks }) => locks.acquire('key').then((lease) => () => lease.release()),
  forget: async (app) => keepLargeOutcome(app).then(() => () => app.dedupe.forget('large')),
  reset: async ({ quotas }) => quotas.take('key', QUOTA).then(() => () => quotas.reset('key')),
  refund: async ({ quotas }) => (await quotas.take('key', QUOTA)).refund
}

for (const [name, hold] of Object.entries(holdings)) {
  tap.test(`health names a full memory store, until a ${name} makes room`, async (t) => {
    const app = await startOnMemory(t, 1)
    const problems = async () => (await app.coordination.health()).problems
    t.same(await problems(), [])
    const free = await hold(app)
    t.match(await problems(), [/^The memory store is full: .*maxBytes of 1,.*\.$/])
    await free()
    t.same([await problems(), usedBytes(app)], [[], 0])
  })
}

tap.test('room comes back by itself as state expires', async (t) => {
  const app = await startOnMemory(t, MAX_BYTES)
  await keepLargeOutcome(app, 50)
  t.ok(usedBytes(app) > MAX_BYTES)
  await until(() => usedBytes(app) === 0)
  t.equal((await app.quotas.take('key', QUOTA)).allowed, true)
})

tap.test('a lock or title that stays in use gets back what its waiters took', async (t) => {
  const app = await startOnMemory(t, MAX_BYTES)
  await app.locks.acquire('key')
  await app.titleQueue.request(turn('holder'))
  const comeAndGo = async () => {
    await t.rejects(app.locks.acquire('key', { wait: 5 }), code('LOCK_BUSY'))
    await app.titleQueue.request({ ...turn('visitor'), data: 'text' })
    const whileWaiting = usedBytes(app)
    await app.titleQueue.release(turn('visitor'))
    t.ok(usedBytes(app) < whileWaiting)
    return usedBytes(app)
  }
  t.equal(await comeAndGo(), await comeAndGo())
})

tap.test('turns that fill a memory store are still prepared, so their line cannot stop for good', async (t) => {
  const { titleQueue: queue } = await startOnMemory(t, 1, { titleQueue: { prepare: ignore } })
  await queue.request(turn('u1'))
  const refusal = { ...code('STORE_UNAVAILABLE'), retryAfterMs: 1000, cause: { message: /memory store is full/ } }
  await t.rejects(queue.request(turn('u2')), refusal)
  t.ok(await until(async () => (await queue.check(turn('u1'))).status === 'granted'))
})

tap.test('the copy that the store keeps of a string is equal to it, whatever its length and characters', async (t) => {
  const lengths = [0, 1, 64, 65, 32_768, 32_769, 70_000, 2_000_000]
  const texts = ['a', 'é\0ÿ', '漢a', '😀', '\ud800'].flatMap((piece) => lengths.map((n) => ''.padEnd(n, piece)))
  t.equal(texts.findIndex((text) => ownCopy(text) !== text), -1)
})

tap.test('maxBytes is a positive integer or Infinity', async (t) => {
  for (const maxBytes of [0, -1, 1.5, NaN, -Infinity, '64mb', '1000', null, 10n]) {
    t.throws(() => createMemoryStore({ maxBytes }), { ...code('INVALID_OPTION'), message: /"maxBytes"/ })
  }
  for (const maxBytes of [Infinity, undefined]) await t.resolves(keepLargeOutcome(await startOnMemory(t, maxBytes)))
})
