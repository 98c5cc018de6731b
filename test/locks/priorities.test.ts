// backends: all
import { storeOf } from '../../plugins/store.js'
import { makeTicket } from '../../core/locks/ticket.js'
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'

const waiting = (app, count) => until(async () => (await app.locks.inspect('k')).waiting === count)

eachBackend((t, backend) => {
  t.test('waiters on two instances are served by priority, and then by arrival', async (t) => {
    const apps = await backend.apps(t, 2)
    const holder = await apps[0].locks.acquire('k')
    const [served, runs] = [[], []]
    for (const [index, priority] of [0, -1000, 5, 0, 1000, 5, -1].entries()) {
      await waiting(apps[0], runs.push(apps[index % 2].locks.run('k', () => served.push(index), { priority })))
    }
    // These join in one batch.
    runs.push(...[7, 8, 9].map((index) => apps[0].locks.run('k', () => served.push(index))))
    await waiting(apps[0], runs.length)
    await holder.release()
    await Promise.all(runs)
    t.same(served, [4, 2, 5, 0, 3, 7, 8, 9, 6, 1])
  })

  t.test('waiters of the usual priority who join together stay behind higher ones', async (t) => {
    const { locks } = await backend.app(t)
    const holder = await locks.acquire('k')
    const served = []
    const run = (name, priority) => locks.run('k', () => served.push(name), { priority })
    const runs = [run('urgent', 1)]
    await waiting({ locks }, 1)
    runs.push(run('a', 0), run('b', 0))
    await waiting({ locks }, 3)
    await waiting({ locks }, runs.push(run('urgent too', 1)))
    await holder.release()
    await Promise.all(runs)
    t.same(served, ['urgent', 'urgent too', 'a', 'b'])
  })

  t.test('a line that is full of lower priorities has room for a higher one', async (t) => {
    const { locks } = await backend.app(t, { locks: { maxWaiters: 1 } })
    const holder = await locks.acquire('k')
    const runs = [locks.run('k', () => {})]
    await waiting({ locks }, 1)
    await waiting({ locks }, runs.push(locks.run('k', () => {}, { priority: 1 })))
    for (const priority of [-1, 0, 1]) await t.rejects(locks.acquire('k', { priority }), code('TOO_MANY_WAITERS'))
    t.equal(await locks.tryAcquire('k', { priority: 2 }), null)
    await holder.release()
    await Promise.all(runs)
  })

  t.test('a reader of a higher priority passes a writer who waits', async (t) => {
    const { locks } = await backend.app(t)
    const reader = await locks.acquire('k', { shared: true })
    const writer = locks.run('k', () => {})
    await waiting({ locks }, 1)
    t.equal(await locks.tryAcquire('k', { shared: true }), null)
    const urgent = await locks.tryAcquire('k', { shared: true, priority: 1 })
    await Promise.all([reader.release(), urgent.release(), writer])
  })

  t.test('a waiter who has passed others and then died holds them up for its own ttl only', async (t) => {
    const app = await backend.app(t, { locks: { ttl: '1h' } })
    const holder = await app.locks.acquire('k')
    const waiter = app.locks.run('k', () => 'served')
    await waiting(app, 1)
    const terms = { permits: 1, ttl: 300, owner: undefined, priority: 1 }
    await storeOf(app, 'the test').backends.locks('lock').acquire('k', makeTicket('d'.repeat(32), terms), terms, 10)
    await holder.release()
    t.equal(await waiter, 'served')
  })

  t.test('the guards of locks and of quotas take a priority from the request', async (t) => {
    const served = []
    const priority = async ({ query }) => Number(query.priority)
    const limit = { limit: 1, window: '1y' }
    const app = await backend.app(t, {}, (app) => {
      const terms = { key: () => 'k', wait: Infinity, priority }
      const handler = async ({ url }) => served.push(url)
      app.get('/lock', { preHandler: app.locks.guard(terms) }, handler)
      app.get('/quota', { preHandler: app.quotas.guard({ ...terms, ...limit, refundIf: () => true }) }, handler)
    })
    const { lines } = storeOf(app, 'the test').backends.quotas('quota')
    const [holder, use] = [await app.locks.acquire('k'), await app.quotas.take('k', limit)]
    const urls = ['/lock?priority=0', '/lock?priority=1', '/quota?priority=0', '/quota?priority=1']
    const responses = []
    for (const url of urls) {
      responses.push(app.inject(url).then(({ statusCode }) => statusCode))
      const line = url.startsWith('/lock') ? app.locks : lines
      await until(async () => (await line.inspect('k')).waiting === 2 - responses.length % 2)
    }
    await holder.release()
    await Promise.all(responses.slice(0, 2))
    await use.refund()
    t.same(await Promise.all(responses), [200, 200, 200, 200])
    t.same(served, [urls[1], urls[0], urls[3], urls[2]])
    for (const url of ['/lock?priority=2000', '/quota']) t.match((await app.inject(url)).json(), code('INVALID_OPTION'))
  })
})
