import { mock } from 'node:test'
import FakeTimers from '@sinonjs/fake-timers'
import Fastify from 'fastify'
import tap, { type Test } from 'tap'
import { createCoordination, createMemoryStore } from '../../core/index.js'
import coordination, { titleRoutes } from '../../index.js'
import { code, startApp } from '../support/apps.js'

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000]
const realSetImmediate = setImmediate
const settle = () => new Promise(realSetImmediate)
const turn = (userId: string) => ({ userId, titleId: 'phone' })
const hourly = { limit: 1, window: '1h' }

interface Fakes { tick (ms: number): unknown, restore (): unknown }

function nodeFakes (options: object): Fakes {
  mock.timers.enable({ apis: ['setTimeout', 'Date'], ...options })
  return { tick: (ms) => mock.timers.tick(ms), restore: () => mock.timers.reset() }
}

/** vitest and Jest use this library too. */
function sinonFakes (method: 'tick' | 'tickAsync'): Fakes {
  const toFake = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'] as const
  const clock = FakeTimers.install({ now: Date.now(), toFake: [...toFake] })
  return { tick: (ms) => clock[method](ms), restore: () => clock.uninstall() }
}

const libraries: Record<string, () => Fakes> = {
  'node:test from 1970': () => nodeFakes({}),
  'node:test from 2040': () => nodeFakes({ now: new Date('2040-01-01') }),
  'sinon in one step': () => sinonFakes('tick'),
  'sinon step by step': () => sinonFakes('tickAsync')
}

/** Runs `body` with two instances on one store, which start before or after the timers are faked. */
function scenario (name: string, body, options = {}): void {
  for (const [library, install] of Object.entries(libraries)) {
    for (const order of ['before', 'after']) {
      tap.test(`${name} (${library}, started ${order})`, async (t: Test) => {
        const store = createMemoryStore()
        let fakes = order === 'after' ? install() : undefined
        const app = await Fastify().register(coordination, { store, ...options }).ready()
        const worker = await createCoordination({ store, ...options })
        fakes ??= install()
        try {
          await body(t, app, worker, async (ms: number, rightAfter?: () => unknown) => {
            await settle()
            const stepping = fakes.tick(ms)
            if (stepping instanceof Promise) await stepping
            rightAfter?.()
            await settle()
          })
        } finally {
          await Promise.all([app.close(), worker.close()]).finally(fakes.restore)
        }
      })
    }
  }
}

scenario('a window ends on the millisecond, at the Date that it reported', async (t, a, b, advance) => {
  const { resetAt } = await a.quotas.take('key', hourly)
  t.equal(resetAt, Date.now() + HOUR)
  await advance(HOUR / 2)
  await a.quotas.take('later', hourly)
  await advance(HOUR / 2 - 1)
  t.match(await b.quotas.take('key', hourly), { allowed: false, resetAt })
  await advance(1)
  t.match(await b.quotas.take('key', hourly), { allowed: true, resetAt: resetAt + HOUR })
  t.same(await b.quotas.peek('later', hourly), { remaining: 0, used: hourly.limit, resetAt: resetAt + HOUR / 2 })
})

scenario('an outcome is kept for a day', async (t, a, b, advance) => {
  let runs = 0
  const run = ({ dedupe }) => dedupe.run('id', () => ++runs, { keep: '24h' })
  await run(a)
  await advance(24 * HOUR - 1)
  t.equal(await run(b), 1)
  await advance(1)
  t.equal(await run(b), 2)
})

scenario('leases and claims are renewed on the way, and a lease without renewal lapses', async (t, a, b, advance) => {
  const [renewed, fixed] = [await a.locks.acquire('renewed'), await a.locks.acquire('fixed', { renew: false })]
  const expiry = Date.now() + 10 * SECOND
  t.same([fixed.expiresAt, (await b.locks.inspect('fixed')).holders[0].expiresAt], [expiry, expiry])
  const work = a.dedupe.run('id', ({ signal }) => new Promise((resolve) => {
    signal.addEventListener('abort', () => resolve(signal.reason))
  }))
  await advance(29 * MINUTE)
  t.same([renewed.signal.aborted, await b.locks.tryAcquire('renewed')], [false, null])
  t.match([fixed.signal.reason, await b.locks.tryAcquire('fixed')], [code('LOCK_LOST'), { key: 'fixed' }])
  await t.rejects(b.dedupe.run('id', () => {}), code('DUPLICATE'))
  await advance(MINUTE)
  t.match(await work, code('TIMEOUT'))
})

scenario('a wait for a lock ends when it is over, or when the holder lapses', async (t, a, b, advance) => {
  await a.locks.acquire('key', { renew: false, ttl: '1m' })
  const events: string[] = []
  b.locks.acquire('key').catch((error) => events.push(error.code))
  b.locks.acquire('key', { wait: '1h' }).then(() => events.push('granted'))
  await advance(29 * SECOND)
  t.same(events, [])
  await advance(SECOND)
  t.same(events, ['FST_COORD_LOCK_BUSY'])
  await advance(30 * SECOND)
  t.same(events, ['FST_COORD_LOCK_BUSY', 'granted'])
})

scenario('a lock\'s waiters keep their places, however long the step', async (t, a, b, advance) => {
  const lease = await a.locks.acquire('key')
  const served: string[] = []
  const ask = (name: string) => b.locks.run('key', () => served.push(name), { wait: '2h' })
  const asked = [ask('first')]
  await advance(3 * SECOND)
  asked.push(ask('second'))
  await advance(HOUR, () => asked.push(ask('newcomer')))
  await lease.release()
  await Promise.all(asked)
  t.same(served, ['first', 'second', 'newcomer'])
})

scenario('holds pass on and idle users are dropped, each at its own time', async (t, a, b, advance) => {
  const start = Date.now()
  t.match(await a.titleQueue.request(turn('ann')), { expiresAt: start + MINUTE, remainingMs: MINUTE })
  for (const user of ['bo', 'idle']) await a.titleQueue.request(turn(user))
  await a.titleQueue.request(turn('patient'), { idleTimeout: false })
  t.match(await b.titleQueue.line('phone'), [{ userId: 'bo', requestedAt: start }])
  await advance(150 * SECOND)
  t.match(await Promise.all(['ann', 'bo', 'idle', 'patient'].map((user) => b.titleQueue.check(turn(user)))), [
    { reason: 'expired' },
    { reason: 'expired' },
    { reason: 'idle' },
    { status: 'granted', expiresAt: start + 3 * MINUTE, remainingMs: 30 * SECOND }
  ])
})

scenario('a task that takes minutes keeps its slot, and its hold starts when it ends', async (t, a, b, advance) => {
  await a.titleQueue.request(turn('ann'))
  await advance(4 * MINUTE)
  t.match(await b.titleQueue.check(turn('ann')), { preparing: true })
  await advance(MINUTE)
  t.match(await b.titleQueue.check(turn('ann')), { status: 'granted', expiresAt: Date.now() + MINUTE })
}, { titleQueue: { prepare: () => new Promise((resolve) => setTimeout(resolve, 5 * MINUTE)), prepareTimeout: '1h' } })

tap.test('a step counts that came before the suite saw the fakes, and real timers work afterwards', async (t) => {
  const { quotas, locks, close } = await createCoordination({ redis: false })
  t.teardown(close)
  await quotas.take('key', hourly)
  const fakes = sinonFakes('tick')
  fakes.tick(HOUR + 1)
  const again = await quotas.take('key', hourly).finally(fakes.restore)
  t.ok(again.allowed)

  const before = Date.now()
  const { resetAt } = await quotas.take('other', hourly)
  t.ok(resetAt >= before + HOUR - 2 && resetAt <= Date.now() + HOUR + 2, 'times are those of the real Date again')
  await locks.acquire('key', { renew: false, ttl: 50 })
  t.equal(await locks.run('key', () => 'next'), 'next')
})

tap.test('an instance that outlives several installs of fakes keeps its timers', async (t) => {
  const { locks, close } = await createCoordination({ redis: false })
  t.teardown(close)
  for (const key of ['one', 'two', 'three']) {
    const fakes = nodeFakes({})
    const lease = await locks.acquire(key)
    fakes.tick(HOUR)
    const lost = lease.signal.aborted
    fakes.restore()
    t.notOk(lost)
  }
})

tap.test('a worker runs and closes with everything faked, and with nothing but setTimeout', async (t) => {
  const installs = [
    () => {
      const clock = FakeTimers.install({ toFake: Object.keys(FakeTimers.timers) })
      return { tick: (ms: number) => clock.tick(ms), restore: () => clock.uninstall() }
    },
    () => nodeFakes({ apis: ['setTimeout'] })
  ]
  for (const install of installs) {
    const fakes = install()
    const results = []
    try {
      const suite = await createCoordination({ redis: false })
      await suite.quotas.take('key', hourly)
      fakes.tick(HOUR)
      results.push((await suite.quotas.take('key', hourly)).allowed)
      results.push(await Promise.all([1, 2].map((n) => suite.locks.run('key', () => n))))
      results.push(await Promise.all(['a', 'b'].map((user) => suite.titleQueue.run(turn(user), () => user))))
      await suite.close()
    } finally {
      fakes.restore()
    }
    t.same(results, [true, [1, 2], ['a', 'b']])
  }
})

for (const step of [24 * HOUR, -24 * HOUR]) {
  tap.test(`a step of the real clock by ${step / HOUR} hours ends nothing, even beside a tracer`, async (t) => {
    const [realNow, realSetTimeout] = [Date.now, setTimeout]
    t.teardown(() => {
      Date.now = realNow
      globalThis.setTimeout = realSetTimeout
    })
    globalThis.setTimeout = (...args) => realSetTimeout(...args)
    const { quotas, locks, titleQueue, close } = await createCoordination({ redis: false })
    t.teardown(close)
    const { resetAt } = await quotas.take('key', hourly)
    const lease = await locks.acquire('key')
    await titleQueue.request(turn('ann'))

    Date.now = () => realNow() + step
    await new Promise((resolve) => realSetTimeout(resolve, 10))
    const refused = await quotas.take('key', hourly)
    t.same([refused.allowed, lease.signal.aborted, await locks.tryAcquire('key')], [false, false, null])
    t.match(await titleQueue.check(turn('ann')), { status: 'granted' })
    t.ok(Math.abs(refused.resetAt - (resetAt + step)) < SECOND, 'reported times follow the step')
  })
}

tap.test('a step of the real clock neither refuses an extension nor lets its repeat count', async (t) => {
  const realNow = Date.now
  t.teardown(() => { Date.now = realNow })
  const serve = (app) => app.register(titleRoutes, { user: 'trusted' })
  const app = await startApp(t, { redis: false, titleQueue: { maxHold: '1h' } }, serve)
  const { expiresAt } = await app.titleQueue.request(turn('ann'))
  const statuses = []
  for (const step of [HOUR, -HOUR]) {
    Date.now = () => realNow() + step
    const payload = { ...turn('ann'), expiresAt }
    statuses.push((await app.inject({ method: 'POST', url: '/extend-title', payload })).statusCode)
  }
  t.same(statuses, [200, 409])
})

tap.test('an app with a task to run is warned if it does not get ready', async (t) => {
  const warnings = async (titleQueue: object, getsReady: boolean) => {
    const lines: string[] = []
    const app = Fastify({ logger: { level: 'warn', stream: { write: (line) => void lines.push(line) } } })
    const fakes = sinonFakes('tick')
    try {
      await app.register(coordination, { redis: false, titleQueue })
      if (getsReady) await app.ready()
      fakes.tick(MINUTE)
      await app.close()
    } finally {
      fakes.restore()
    }
    return lines
  }
  const prepare = () => {}
  const [warning, ...more] = await warnings({ prepare }, false)
  t.match(warning, /prepare.*not ready.*app\.ready\(\).*createCoordination/)
  t.match(await warnings({ cleanup () {} }, false), [/cleanup.*not ready/])
  t.same([more, await warnings({ prepare }, true), await warnings({ prepare: 'remote' }, false)], [[], [], []])
})
