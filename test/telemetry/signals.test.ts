import { setTimeout as sleep } from 'node:timers/promises'
import { deferred, ignore } from '../../plugins/core/promises.js'
import { aborted, code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { startSdk } from './sdk.js'

const { collect, childrenOf } = startSdk()

const someoneWaitsFor = (resource: string) => until(async () => (await collect()).counts[`wait.active ${resource}`] === 1)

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
    t.strictSame(counts, { 'wait.duration lock granted': 2, 'wait.duration lock busy': 1, 'hold.duration lock': 2, 'lease.losses lock maxHold': 1 })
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
    t.strictSame((await collect()).counts, { 'dedupe.attempts claimed': 1, 'dedupe.attempts refused': 1, 'dedupe.attempts replayed': 2 })
  })

  await t.test('quotas count their refusals', async (t) => {
    const app = await backend.app(t)
    for (let i = 0; i < 3; i++) await app.quotas.take('ada', { limit: 1, window: '1m' })
    t.strictSame((await collect()).counts, { 'quota.refusals': 2 })
  })

  await t.test('a title queue reports its line, waits and holds', async (t) => {
    const { titleQueue } = await backend.app(t)
    for (const userId of ['ada', 'bob']) await titleQueue.request({ userId, titleId: 'A' })
    const spans = childrenOf(() => titleQueue.run({ userId: 'cy', titleId: 'A' }, ignore))
    await until(async () => (await titleQueue.line('A')).length === 2)
    for (const userId of ['ada', 'bob']) await titleQueue.release({ userId, titleId: 'A' })
    t.strictSame(await spans, ['wait title'])
    const { counts, sums } = await collect()
    t.strictSame(counts, { 'line.length default': 3, 'wait.duration title granted': 1, 'hold.duration title': 1 })
    t.equal(sums['line.length default'], 0 + 1 + 2)
  })

  await t.test('tasks are timed by outcome', async (t) => {
    const prepare = async ({ attempt }) => attempt === 1 ? Promise.reject(new Error('not yet')) : undefined
    const { titleQueue } = await backend.app(t, { titleQueue: { prepare, attempts: 2 } })
    await titleQueue.run({ userId: 'ada', titleId: 'A' }, ignore)
    t.has((await collect()).counts, { 'task.duration default failed': 1, 'task.duration default done': 1 })
  })
})
