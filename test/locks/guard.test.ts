// backends: all
import { deferred } from '../../core/common/promises.js'
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'

eachBackend((t, backend) => {
  t.test('the handler has the lease, and a second request is refused with Retry-After', async (t) => {
    const entered = deferred()
    const gate = deferred()
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.post(
        '/:id',
        { preHandler: app.locks.guard({ key: async (request) => Number(request.params.id) }) },
        async (request) => {
          entered.resolve()
          await gate.promise
          return { fence: request.leases.get(7).fence }
        }
      )
    })
    const first = a.inject({ method: 'POST', url: '/7' })
    await entered.promise
    const { holders } = await b.locks.inspect(7)
    t.match(await b.inject({ method: 'POST', url: '/7' }), {
      statusCode: 409,
      headers: { 'retry-after': '1' },
      body: /FST_COORD_LOCK_BUSY/
    })
    t.match(await b.inject({ method: 'POST', url: '/x' }), { statusCode: 400, body: /FST_COORD_INVALID_ID/ })
    gate.resolve()
    t.same((await first).json(), { fence: holders[0].fence })
  })

  t.test('one client that calls 1,000 times in a row, on alternating instances, never finds it busy', async (t) => {
    const apps = await backend.apps(t, 2, {}, (app) => {
      app.get('/', { preHandler: app.locks.guard({ key: () => 'k' }) }, async () => 'ok')
    })
    const urls = [await listen(apps[0]), await listen(apps[1])]
    const answers = new Set()
    for (let i = 0; i < 1000; i++) answers.add(await (await fetch(urls[i % 2])).text())
    t.same([...answers], ['ok'])
  })

  t.test('a client that hangs up while waiting leaves the line, and its handler never runs', async (t) => {
    let runs = 0
    const app = await backend.app(t, {}, (app) => {
      app.get('/', { preHandler: app.locks.guard({ key: () => 'k', wait: '1m' }) }, async () => ++runs)
    })
    const url = await listen(app)
    const lease = await app.locks.acquire('k')
    const client = new AbortController()
    const request = t.rejects(fetch(url, { signal: client.signal }))
    await until(async () => (await app.locks.inspect('k')).waiting === 1)
    client.abort()
    await request
    await until(async () => (await app.locks.inspect('k')).waiting === 0)
    await lease.release()
    t.equal(await (await fetch(url)).text(), '1')
  })

  t.test('a guard checks its options where it is made', async (t) => {
    const app = await backend.app(t)
    t.throws(() => app.locks.guard(), code('INVALID_OPTION'))
    t.throws(() => app.locks.guard({ key: 'k' }), { message: /"key"/ })
    t.throws(() => app.locks.guard({ key: () => 'k', wait: 'a while' }), { message: /"wait"/ })
  })
})
