// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { deferred, ignore } from '../../core/common/promises.js'
import { aborted, code } from '../support/apps.js'
import { createMemoryStore } from '../../index.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { startSdk } from './sdk.js'

const { collect, childrenOf } = startSdk()

const someoneWaitsFor = (resource: string) =>
  until(async () => (await collect()).counts[`wait.active ${resource}`] === 1)

eachBackend(async (t, backend) => {
  t.beforeEach(collect)

  await t.test('locks report waits and holds in seconds, and leases that were lost', async (t) => {
    const app = await backend.app(t)
    const start = performance.now()
    await app.locks.run('a', async () => {
      await app.locks.tryAcquire('a')
      await sleep(30)
    })
    await aborted((await app.locks.acquire('b', { maxHold: 20 })).signal)
    const { counts, sums } = await collect()
    t.strictSame(counts, {
      'wait.duration lock granted': 2,
      'wait.duration lock busy': 1,
      'hold.duration lock': 2,
      'lease.losses lock maxHold': 1
    })
    t.ok(sums['hold.duration lock'] >= 0.025 && sums['hold.duration lock'] <= (performance.now() - start) / 1000)
  })

  await t.test('only a caller who has to wait for a lock gets a span, which tells what interrupted it', async (t) => {
    const app = await backend.app(t)
    t.strictSame(await childrenOf(() => app.locks.run('a', ignore)), [])
    const lease = await app.locks.acquire('a')
    const leaving = new AbortController()
    const left = childrenOf(() => app.locks.acquire('a', { wait: '1m', signal: leaving.signal }).catch(ignore))
    await someoneWaitsFor('lock')
    const served = childrenOf(() => app.locks.run('a', ignore, { wait: '1m' }))
    await someoneWaitsFor('lock')
    leaving.abort()
    t.strictSame(await left, ['wait lock AbortError'])
    await lease.release()
    t.strictSame(await served, ['wait lock'])
    t.equal((await collect()).counts['wait.active lock'], -2)
  })

  await t.test('duplicates are counted by outcome, and each has its own span', async (t) => {
    const [one, two] = await backend.apps(t, 2)
    const [started, work] = [deferred(), deferred()]
    const first = one.dedupe.run('id', () => {
      started.resolve()
      return work.promise
    })
    await started.promise
    const sharers = [1, 2].map(() => childrenOf(() => two.dedupe.run('id', ignore, { onDuplicate: 'share' })))
    await t.rejects(two.dedupe.run('id', ignore), code('DUPLICATE'))
    work.resolve()
    await first
    t.strictSame(await Promise.all(sharers), [['wait claim'], ['wait claim']])
    t.strictSame((await collect()).counts, {
      'dedupe.attempts claimed': 1,
      'dedupe.attempts refused': 1,
      'dedupe.attempts replayed': 2
    })
  })

  await t.test('so are a reused ID, an unknown outcome, an abandoned attempt and a lapsed claim', async (t) => {
    const app = await backend.app(t, {}, (app) =>
      app.post('/', { preHandler: app.dedupe.share({ scope: 'public', keep: '1m' }) }, async () => 'ok')
    )
    for (const amount of [1, 2])
      await app.inject({ method: 'POST', url: '/', headers: { 'idempotency-key': 'k' }, payload: { amount } })
    await app.dedupe.run('id', async ({ signal }) => {
      await t.rejects(app.dedupe.run('id', ignore, { onDuplicate: 'share', wait: 0 }), code('TIMEOUT'))
      await aborted(signal)
    }, { keep: '1m', timeout: 500 })
    await t.rejects(app.dedupe.run('id', ignore), code('OUTCOME_UNKNOWN'))
    t.strictSame((await collect()).counts, {
      'dedupe.attempts claimed': 2,
      'dedupe.attempts reused': 1,
      'dedupe.attempts unknown': 1,
      'dedupe.attempts failed FST_COORD_TIMEOUT': 1,
      'lease.losses claim maxHold': 1
    })
  })

  await t.test('quotas count their refusals, blocks and waits', async (t) => {
    const limit = { limit: 1, window: '1m' }
    const app = await backend.app(t, {}, (app) => {
      app.get('/', { preHandler: app.quotas.guard({ key: () => 'ada', ...limit, observe: true }) }, async () => 'ok')
    })
    for (const more of [{ wait: 5 }, {}, { wait: 5 }, { blockFor: '1m' }, {}]) {
      await app.quotas.take('ada', { ...limit, ...more })
    }
    for (const length of ['1m', '2m']) await app.quotas.block('bob', { for: length })
    for (let i = 0; i < 2; i++) await app.inject('/')
    await app.close()
    t.strictSame((await collect()).counts, {
      'quota.refusals limit false': 3,
      'quota.refusals block false': 1,
      'quota.refusals limit true': 1,
      'quota.blocks blockFor false': 1,
      'quota.blocks block false': 1,
      'wait.duration quota granted': 1,
      'wait.duration quota busy': 1
    })
  })

  await t.test('quotas count what they decide alone', async (t) => {
    const app = await backend.app(t, { store: createMemoryStore({ maxBytes: 1 }) })
    await app.quotas.take('filler', { limit: 1, window: '1m' })
    for (let i = 0; i < 3; i++) await app.quotas.take('ada', { limit: 2, window: '1m', fallback: true })
    t.has((await collect()).counts, { 'quota.fallbacks allowed false': 2, 'quota.fallbacks refused false': 1 })
  })

  await t.test('a title queue reports its line, and times each turn once, wherever it began and ended', async (t) => {
    const [one, two] = (await backend.apps(t, 2)).map((app) => app.titleQueue)
    const start = performance.now()
    for (const userId of ['ada', 'bob', 'dee']) await one.request({ userId, titleId: 'A' })
    const spans = childrenOf(() => one.run({ userId: 'cy', titleId: 'A' }, ignore))
    await until(async () => (await two.line('A')).length === 3)
    t.has((await collect()).counts, { 'line.length default': 3, 'wait.duration title granted': 1 })

    await sleep(50)
    await two.kick({ userId: 'dee', titleId: 'A' })
    for (const userId of ['ada', 'bob']) await two.release({ userId, titleId: 'A' })
    t.strictSame(await spans, ['wait title'])
    const { counts, sums } = await collect()
    t.has(counts, { 'wait.duration title granted': 2, 'wait.duration title kicked': 1, 'hold.duration title': 3 })
    const longest = (performance.now() - start) / 1000 + 0.01
    t.ok(sums['wait.duration title kicked'] >= 0.04 && sums['wait.duration title kicked'] <= longest)
    t.ok(sums['hold.duration title'] >= 0.04 && sums['hold.duration title'] <= longest)
  })

  await t.test('tasks are timed by outcome', async (t) => {
    const prepare = async ({ attempt }) => attempt === 1 ? Promise.reject(new Error('not yet')) : undefined
    const { titleQueue } = await backend.app(t, { titleQueue: { prepare, attempts: 2 } })
    await titleQueue.run({ userId: 'ada', titleId: 'A' }, ignore)
    t.has((await collect()).counts, {
      'task.duration default prepare failed': 1, 'task.duration default prepare done': 1
    })
  })
})
