// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { allowListings } from '../on-call/support.js'
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { algorithms, inLine, lasting } from './support.js'

const HOUR = 3_600_000
const five = lasting('fixed', 5)
const isAbout = (value: number, expected: number) => Math.abs(value - expected) < 10_000

eachBackend((t, backend) => {
  t.before(() => allowListings(backend))

  for (const algorithm of algorithms) {
    t.test(`${algorithm}: a block refuses on every instance, counts nothing, and leaves the counts`, async (t) => {
      const [a, b] = await backend.apps(t, 2)
      const limit = lasting(algorithm, 5)
      await a.quotas.take('k', limit)
      const { until } = await a.quotas.block('k', { for: '1h' })
      t.ok(isAbout(until, Date.now() + HOUR))
      for (const cost of [0, 1]) {
        const refusal = await b.quotas.take('k', { ...limit, cost, priority: 1000 })
        t.has(refusal, { allowed: false, remaining: 4, blockedUntil: until })
        t.ok(isAbout(refusal.retryAfterMs, HOUR))
      }
      t.has(await b.quotas.peek('k', limit), { used: 1, blockedUntil: until })
      t.has(await b.quotas.peek('k', { limit: 5 }), { used: 1, blockedUntil: until })
      t.same([await b.quotas.unblock('k'), await b.quotas.unblock('k')], [true, false])
      const use = await a.quotas.take('k', limit)
      t.has(use, { allowed: true, remaining: 3 })
      t.notOk('blockedUntil' in use)
    })
  }

  t.test('a block is never shortened, and one that has ended does nothing', async (t) => {
    const app = await backend.app(t)
    const { quotas } = app
    for (const past of [{ until: 1 }, { until: new Date(0) }, { for: 0 }, { for: -5 }]) await quotas.block('k', past)
    t.same(await backend.keys(app), [])
    const until = Date.now() + HOUR
    t.same(await quotas.block('k', { until: new Date(until) }), { until })
    for (const shorter of [{ for: '1m' }, { until: 1 }]) t.same(await quotas.block('k', shorter), { until })
    t.same(await quotas.block('k', { until: until + 1 }), { until: until + 1 })
  })

  t.test('a block alone is listed, ends by itself or by a reset, and leaves nothing', async (t) => {
    const app = await backend.app(t)
    const { until: blockedUntil } = await app.quotas.block('long', { for: '1h' })
    t.same((await app.quotas.list()).items, [{ key: 'long', limits: [], blockedUntil }])
    t.equal(await app.quotas.reset('long'), true)
    await app.quotas.block('short', { for: 100 })
    await until(async () => (await backend.keys(app)).length === 0)
    t.has(await app.quotas.take('short', five), { allowed: true })
  })

  t.test('retryAfterMs covers the longer of the block and the limit', async (t) => {
    const { quotas } = await backend.app(t)
    const limits = { hour: { limit: 1, window: '1h' } }
    await quotas.take('k', { limits })
    await quotas.block('k', { for: '1m' })
    t.ok(isAbout((await quotas.take('k', { limits })).retryAfterMs, HOUR))
    await quotas.block('k', { for: '2h' })
    t.ok(isAbout((await quotas.take('k', { limits })).retryAfterMs, 2 * HOUR))
    t.has(await quotas.take('k', { limit: 1, window: '1h', cost: 2 }), { retryAfterMs: null })
  })

  t.test('a block is none of a key\'s 64 budgets', async (t) => {
    const { quotas } = await backend.app(t)
    const windows = Array.from({ length: 63 }, (_, i) => HOUR + i)
    const uses = await Promise.all(windows.map((window) => quotas.take('k', { limit: 1, window })))
    const last = await quotas.take('k', { ...five, cost: 0 })
    await quotas.block('k', { for: '1h' })
    await t.resolves(Promise.all([last.settle(1), uses[0].settle(2)]))
    t.equal((await quotas.list()).items[0].limits.length, 64)
  })

  t.test('waiters stay in line through a block, and are served in order when it ends', async (t) => {
    const apps = await backend.apps(t, 2, { locks: { ttl: 900 } })
    await apps[0].quotas.block('k', { for: '1h' })
    const waiters = []
    for (const priority of [0, 0, 1]) {
      waiters.push(apps[waiters.length % 2].quotas.take('k', { ...five, wait: '1m', priority }))
      await inLine(apps[0], 'k', waiters.length)
    }
    await sleep(1000)
    await apps[1].quotas.unblock('k')
    t.same((await Promise.all(waiters)).map(({ remaining }) => remaining), [3, 2, 4])

    const { until } = await apps[0].quotas.block('timed', { for: 200 })
    const use = await apps[1].quotas.take('timed', { algorithm: 'sliding', limit: 1, window: HOUR, wait: '1m' })
    t.ok(use.allowed && use.resetAt - HOUR >= until - 1)
  })

  t.test('blockFor starts at a refusal by a limit, and neither tries nor a refund change its end', async (t) => {
    const { quotas } = await backend.app(t)
    const limit = { ...lasting('sliding', 1), blockFor: '1h' }
    const use = await quotas.take('k', limit)
    t.notOk('blockedUntil' in use)
    const { blockedUntil } = await quotas.take('k', limit)
    t.ok(isAbout(blockedUntil, Date.now() + HOUR))
    await sleep(5)
    t.has(await quotas.take('k', limit), { blockedUntil })
    await use.refund()
    t.has(await quotas.take('k', limit), { allowed: false, remaining: 1, blockedUntil })
  })

  t.test('blockFor does not start while a caller waits, or for one who is only behind others', async (t) => {
    const app = await backend.app(t)
    const limit = { ...lasting('fixed', 2), blockFor: '1h' }
    const use = await app.quotas.take('k', limit)
    const waiter = app.quotas.take('k', { ...limit, cost: 2, wait: Infinity })
    await inLine(app, 'k', 1)
    t.notOk('blockedUntil' in await app.quotas.take('k', limit))
    await use.refund()
    t.has(await waiter, { allowed: true })
    t.ok((await app.quotas.take('k', { ...limit, wait: 20 })).blockedUntil, 'a wait that is over starts one')
  })

  t.test('a guard that repeats refusals still starts its block, and shows nothing left during it', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      const limit = { key: () => 'k', limit: 1, window: '1m', cacheRefusals: '1h', headers: 'both' }
      app.get('/plain', { preHandler: app.quotas.guard(limit) }, async () => 'ok')
      app.get('/strict', { preHandler: app.quotas.guard({ ...limit, blockFor: '1h' }) }, async () => 'ok')
    })
    for (const url of ['/plain', '/plain']) await app.inject(url)
    for (const url of ['/strict', '/strict', '/plain']) t.ok((await app.inject(url)).headers['retry-after'] > 3500)
    await app.quotas.reset('k')
    await app.quotas.block('k', { for: '1h' })
    const { statusCode, headers } = await app.inject('/plain')
    t.has({ statusCode, ...headers }, { statusCode: 429, 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '3600' })
    t.equal(headers.ratelimit, '"default";r=0;t=3600;a=0;w=3600')
    await app.quotas.unblock('k')
    t.equal((await app.inject('/plain')).statusCode, 200)
  })

  t.test('a bad option is named', async (t) => {
    const { quotas, locks } = await backend.app(t)
    const names = (text: RegExp) => ({ ...code('INVALID_OPTION'), message: text })
    for (const noEnd of [undefined, {}, { for: 1, until: 5 }, { for: Infinity }, { until: Infinity }, { for: NaN }]) {
      await t.rejects(quotas.block('k', noEnd), names(/"(for|until)"/))
    }
    for (const until of [new Date(NaN), '2030-01-01', null, Math.ceil(Date.now() / 1000) + 60]) {
      await t.rejects(quotas.block('k', { until }), names(/"until"/))
    }
    await t.rejects(quotas.block('k', { for: Date.now() + 60_000 }), names(/belongs in "until"/))
    for (const priority of [1001, -1001, 0.5, '1']) {
      await t.rejects(quotas.take('k', { ...five, priority }), names(/"priority"/))
      await t.rejects(locks.acquire('k', { priority }), names(/"priority"/))
      t.throws(() => quotas.guard({ key: () => 'k', ...five, priority }), names(/"priority"/))
      t.throws(() => locks.guard({ key: () => 'k', priority }), names(/"priority"/))
    }
    for (const share of [-0.1, 1.5, NaN, '1']) {
      await t.rejects(quotas.take('k', { ...five, fallback: { share } }), names(/"fallback.share"/))
    }
    await t.rejects(quotas.take('k', { ...five, blockFor: Infinity }), names(/"blockFor"/))
    await t.rejects(quotas.take('k', { ...five, fallback: 0.5 }), names(/"fallback"/))
    t.throws(() => quotas.guard({ key: () => 'k', ...five, fallback: true, skipOnError: true }), names(/"fallback"/))
    t.throws(() => quotas.guard({ key: () => 'k', ...five, statusCode: 200 }), names(/"statusCode"/))
  })
})
