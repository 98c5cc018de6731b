// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { algorithms, inLine, lasting } from './support.js'

const one = lasting('sliding', 1)
const patiently = { ...one, wait: Infinity }

eachBackend((t, backend) => {
  for (const algorithm of algorithms) {
    t.test(`${algorithm}: waiters on three instances are served in arrival order`, async (t) => {
      const apps = await backend.apps(t, 3)
      const limit = lasting(algorithm, 100)
      const all = await apps[0].quotas.take('k', { ...limit, cost: 100 })
      const waiters = []
      for (let i = 0; i < 12; i++) {
        waiters.push(apps[i % 3].quotas.take('k', { ...limit, wait: '1m' }))
        await inLine(apps[0], 'k', i + 1)
      }
      await all.refund()
      // What each was left with tells when the store served it.
      t.same((await Promise.all(waiters)).map(({ remaining }) => remaining), waiters.map((_, i) => 99 - i))
      t.same((await backend.keys(apps[0])).filter((key) => /quota-(line|standby)/.test(key)), [])
    })

    t.test(`${algorithm}: a waiter is served when time has made room`, async (t) => {
      const [a, b] = await backend.apps(t, 2)
      const timing = algorithm === 'calendar' ? { period: 'hour', anchor: new Date(Date.now() + 900) } : { window: 400 }
      const limit = { algorithm, limit: 1, ...timing }
      const first = await a.quotas.take('k', limit)
      const second = await b.quotas.take('k', { ...limit, wait: '1m' })
      t.has(second, { allowed: true, retryAfterMs: 0 })
      t.ok(second.resetAt >= first.resetAt + 400)
    })
  }

  t.test('a crowd under a sliding limit never exceeds it, by the store\'s time', async (t) => {
    const apps = await backend.apps(t, 3)
    const limit = { algorithm: 'sliding', limit: 10, window: 200, wait: '1m' }
    const results = await Promise.all(Array.from({ length: 90 }, (_, i) => apps[i % 3].quotas.take('k', limit)))
    t.ok(results.every(({ allowed }) => allowed))
    const times = results.map(({ resetAt }) => resetAt).sort((a, b) => a - b)
    t.same(times.slice(10).filter((time, i) => time - times[i] < 200), [])
  })

  t.test('no take passes a waiter for whom time will make room, even one that would fit', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const limits = (cost: number) => ({ limits: { tokens: { ...lasting('bucket', 10), cost } } })
    const use = await a.quotas.take('k', limits(5))
    const large = a.quotas.take('k', { ...limits(10), wait: Infinity })
    await inLine(a, 'k', 1)
    for (const wait of [0, 50]) {
      const small = await b.quotas.take('k', { ...limits(1), wait })
      t.has(small, { allowed: false, remaining: 5, retryAfterMs: 1000 })
      t.notOk('refusedBy' in small)
    }
    t.has(await b.quotas.take('other', limits(1)), { allowed: true })
    await use.settle(0)
    t.has(await large, { allowed: true, remaining: 0 })
  })

  t.test('a waiter for whom time will make no room holds up nobody, and still gets what is given back', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const month = lasting('calendar', 10_000)
    const use = await a.quotas.take('k', { ...month, cost: 7000 })
    const large = a.quotas.take('k', { ...month, cost: 4000, wait: '1m' })
    await inLine(a, 'k', 1)
    const takeOne = (_, i) => b.quotas.take('k', { ...month, wait: i % 2 === 0 ? 0 : '3s' })
    const small = await Promise.all(Array.from({ length: 100 }, takeOne))
    t.equal(small.filter(({ allowed }) => allowed).length, 100)
    await use.settle(5000)
    t.has(await large, { allowed: true, remaining: 900 })
    t.same((await backend.keys(a)).filter((key) => /quota-(line|standby)/.test(key)), [])
  })

  t.test('a waiter whose room is taken by those ahead stops holding up others', async (t) => {
    const app = await backend.app(t, { locks: { ttl: '1h' } })
    const limit = lasting('fixed', 10)
    await app.quotas.block('k', { for: '1h' })
    const controller = new AbortController()
    const waiters = []
    for (const cost of [6, 6, 1]) {
      waiters.push(app.quotas.take('k', { ...limit, cost, wait: '1m', signal: controller.signal }))
      await inLine(app, 'k', waiters.length)
    }
    await app.quotas.unblock('k')
    t.has(await waiters[2], { allowed: true, remaining: 3 })
    controller.abort()
    await t.rejects(waiters[1], { name: 'AbortError' })
    await inLine(app, 'k', 0)
  })

  t.test('a refund that is too small for the first on standby reaches a smaller use, and the line', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const limit = lasting('fixed', 10)
    const use = await a.quotas.take('k', { ...limit, cost: 10 })
    const large = a.quotas.take('k', { ...limit, cost: 5, wait: '1m', priority: 1 })
    await inLine(a, 'k', 1)
    const small = b.quotas.take('k', { ...limit, wait: '1m' })
    await inLine(a, 'k', 2)
    await use.settle(9)
    t.has(await small, { allowed: true })
    const patient = b.quotas.take('k', { ...limit, wait: Infinity })
    await inLine(a, 'k', 2)
    await use.settle(8)
    t.has(await patient, { allowed: true })
    await use.settle(3)
    t.has(await large, { allowed: true, remaining: 0 })
  })

  t.test('room that is too small for the first on standby goes to the others by priority', async (t) => {
    const app = await backend.app(t, { locks: { ttl: '1h' } })
    const limit = lasting('fixed', 100)
    const use = await app.quotas.take('k', { ...limit, cost: 100 })
    const waiters = [[5, 0], [100, 5], [10, 3]].map(([cost, priority]) => {
      return app.quotas.take('k', { ...limit, cost, priority, wait: '1m' }).catch(({ code }) => code)
    })
    await inLine(app, 'k', 3)
    await use.settle(90)
    t.has(await Promise.race(waiters), { allowed: true, remaining: 0 })
  })

  t.test('a refund reaches a waiter on standby behind one whose limit has been raised', async (t) => {
    const app = await backend.app(t, { locks: { ttl: '1h' } })
    const use = await app.quotas.take('k', lasting('fixed', 1))
    app.quotas.take('k', { ...lasting('fixed', 1), wait: '1m' }).catch(() => {})
    await app.quotas.take('k', { ...lasting('fixed', 3), cost: 2 })
    const newer = app.quotas.take('k', { ...lasting('fixed', 3), wait: '1m' })
    await inLine(app, 'k', 2)
    await use.refund()
    t.has(await newer, { allowed: true })
  })

  t.test('a waiter on standby is offered a refund before a line of a lower priority', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const limit = lasting('fixed', 2)
    const use = await a.quotas.take('k', { ...limit, cost: 2 })
    const batch = a.quotas.take('k', { ...limit, wait: Infinity })
    const interactive = b.quotas.take('k', { ...limit, wait: '1m', priority: 1 })
    await inLine(a, 'k', 2)
    await use.refund()
    t.same([(await interactive).remaining, (await batch).remaining], [1, 0])
  })

  for (const algorithm of algorithms) {
    t.test(`${algorithm}: waiters under a limit that has been raised hold up nobody, and keep to it`, async (t) => {
      const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
      const [low, high] = [lasting(algorithm, 1), lasting(algorithm, 100)]
      await a.quotas.take('k', low)
      const old = [1, 2, 3].map(() => t.rejects(a.quotas.take('k', { ...low, wait: Infinity }), code('CLOSING')))
      await inLine(a, 'k', 3)
      const uses = await Promise.all(Array.from({ length: 99 }, () => b.quotas.take('k', high)))
      t.equal(uses.filter(({ allowed }) => allowed).length, 99)
      const newer = b.quotas.take('k', { ...high, wait: Infinity })
      await inLine(a, 'k', 4)
      await uses[0].refund()
      t.has(await newer, { allowed: true })
      await Promise.all([a.close(), ...old])
    })
  }

  t.test('a bucket that is given a higher rate serves its waiter at that rate', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const slow = { algorithm: 'bucket', limit: 1, window: '1h', burst: 1 }
    await a.quotas.take('k', slow)
    const waiter = a.quotas.take('k', { ...slow, wait: Infinity })
    await inLine(a, 'k', 1)
    await b.quotas.take('k', { ...slow, limit: 36_000 })
    t.has(await waiter, { allowed: true })
  })

  t.test('a take passes the waiters of a lower priority, even if they fill the line', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h', maxWaiters: 1 } })
    const limit = lasting('sliding', 10)
    const use = await a.quotas.take('k', { ...limit, cost: 8 })
    const batch = [1, 2].map(() => a.quotas.take('k', { ...limit, cost: 3, wait: Infinity, priority: -1 }))
    await inLine(a, 'k', 2)
    t.has(await b.quotas.take('k', { ...limit, priority: -1 }), { allowed: false })
    t.has(await b.quotas.take('k', limit), { allowed: true })
    const urgent = b.quotas.take('k', { ...limit, cost: 3, wait: Infinity, priority: 1000 })
    await inLine(a, 'k', 3)
    await use.refund()
    t.same((await Promise.all([urgent, ...batch])).map(({ remaining }) => remaining), [6, 3, 0])
  })

  t.test('a wait that is over gives a refusal, and leaves nothing', async (t) => {
    const app = await backend.app(t)
    const limits = { yearly: one }
    const use = await app.quotas.take('k', { limits })
    const results = await Promise.all([200, 50, 100].map((wait) => app.quotas.take('k', { limits, wait })))
    for (const result of results) t.has(result, { allowed: false, refusedBy: 'yearly', resetAt: use.resetAt })
    await use.refund()
    t.same(await backend.keys(app), [])
  })

  t.test('waiters who give up cost nothing, and the next one moves up', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const limit = lasting('fixed', 3)
    await a.quotas.take('k', limit)
    const [controller, reason] = [new AbortController(), new Error('gone')]
    const leavers = [a, b].map((app) => {
      return t.rejects(app.quotas.take('k', { ...limit, cost: 3, wait: Infinity, signal: controller.signal }), reason)
    })
    await inLine(a, 'k', 2)
    const stayer = b.quotas.take('k', { ...limit, wait: Infinity })
    await inLine(a, 'k', 3)
    controller.abort(reason)
    await Promise.all(leavers)
    t.has(await stayer, { allowed: true, remaining: 1 })
  })

  t.test('a take in the same turn as an abort is not refused because of the abandoned one', async (t) => {
    const { quotas } = await backend.app(t)
    const controller = new AbortController()
    const abandoned = quotas.take('k', { ...one, signal: controller.signal })
    controller.abort()
    const [next] = await Promise.all([quotas.take('k', one), t.rejects(abandoned, { name: 'AbortError' })])
    t.equal(next.allowed, true)
  })

  t.test('an abort before or during the call costs nothing, and does not stand in the next one\'s way', async (t) => {
    const { quotas } = await backend.app(t)
    await t.rejects(quotas.take('k', { ...one, signal: AbortSignal.abort() }), { name: 'AbortError' })
    for (const options of [one, patiently]) {
      const controller = new AbortController()
      const taking = quotas.take('k', { ...options, signal: controller.signal })
      controller.abort()
      await t.rejects(taking, { name: 'AbortError' })
      const next = await quotas.take('k', one)
      t.equal(next.allowed, true)
      await next.refund()
    }
  })

  t.test('a reset serves the first in line at once', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    await a.quotas.take('k', one)
    const waiter = b.quotas.take('k', patiently)
    await inLine(a, 'k', 1)
    await a.quotas.reset('k')
    t.has(await waiter, { allowed: true })
  })

  t.test('waiters keep their places for longer than a ttl', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: 900 } })
    const limit = lasting('sliding', 3)
    const all = await a.quotas.take('k', { ...limit, cost: 3 })
    const waiters = []
    for (const app of [b, a, b]) {
      await inLine(a, 'k', waiters.push(app.quotas.take('k', { ...limit, wait: Infinity })))
      await sleep(700)
    }
    await all.refund()
    t.same((await Promise.all(waiters)).map(({ remaining }) => remaining), [2, 1, 0])
  })

  t.test('a line is as long as the locks allow, and is not the lock of the same key', async (t) => {
    const app = await backend.app(t, { locks: { maxWaiters: 1 } })
    await app.quotas.take('k', one)
    const waiters = [1, 2].map(() => t.rejects(app.quotas.take('k', patiently), code('CLOSING')))
    await inLine(app, 'k', 2)
    await t.rejects(app.quotas.take('k', patiently), code('TOO_MANY_WAITERS'))
    t.ok(await app.locks.tryAcquire('k'))
    await Promise.all([app.close(), ...waiters])
  })

  t.test('the waiters of an app that closes leave the line', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const use = await a.quotas.take('k', one)
    const waiters = [1, 2, 3].map(() => t.rejects(b.quotas.take('k', patiently), code('CLOSING')))
    await inLine(a, 'k', 3)
    await Promise.all([b.close(), ...waiters])
    await use.refund()
    t.ok(await until(async () => (await backend.keys(a)).length === 0))
  })
})
