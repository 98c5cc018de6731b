import { behind } from '../../plugins/title-queue.js'
import { setImmediate as nextPass } from 'node:timers/promises'
import formbody from '@fastify/formbody'
import swagger from '@fastify/swagger'
import t from 'tap'
import { MemoryQueue } from '../../core/title-queue/memory/memory-queue.js'
import { SLICE } from '../../core/runtime/pacing.js'
import { titleAdminRoutes } from '../../index.js'
import { code } from '../support/apps.js'
import { adminApp, anyone, enqueue, numbered } from './admin-support.js'
import { bareApp, post } from './support.js'

const ada = { userId: 'ada', titleId: 'A' }

t.test('the app does not boot without authorize, or with a bad option', async (t) => {
  await t.rejects(adminApp(t, { authorize: undefined }), { ...code('INVALID_OPTION'), message: /authorize/ })
  await t.rejects(adminApp(t, { authorize: true as never }), { ...code('INVALID_OPTION'), message: /authorize/ })
  await t.rejects(adminApp(t, { queue: {} as never }), { ...code('INVALID_OPTION'), message: /queue/ })
})

t.test('any answer of authorize but true is a 403 on every route, whatever the input', async (t) => {
  for (const answer of [false, undefined, 'false', Promise.resolve(false)]) {
    const app = await adminApp(t, { authorize: () => answer as boolean })
    await enqueue(app, 'A', 'ada')
    const answers = await Promise.all([
      ...['/', '/events', '/titles', '/titles?limit=0', '/titles/A', '/line'].map((url) => app.inject(url)),
      post(app, '/kick', ada), post(app, '/kick'), post(app, '/pause'), post(app, '/resume')
    ])
    t.same(
      new Set(answers.map(({ statusCode, headers }) => `${statusCode} ${headers['cache-control']}`)),
      new Set(['403 no-store'])
    )
    t.match(await app.titleQueue.list(), { paused: false, titles: [{ holders: [{ userId: 'ada' }] }] })
  }
})

t.test('authorize sees what the app\'s preHandler found, and leaves the app\'s own routes alone', async (t) => {
  const { app } = await bareApp(t)
  const operators = new WeakSet()
  app.addHook('preHandler', async (request) => void (request.headers['x-user'] === 'root' && operators.add(request)))
  await app.register(titleAdminRoutes, { prefix: '/admin', authorize: async (request) => operators.has(request) })
  app.get('/own', async () => 'own')
  t.equal((await app.inject({ url: '/admin/titles', headers: { 'x-user': 'root' } })).statusCode, 200)
  t.equal((await app.inject('/admin/titles')).statusCode, 403)
  t.equal((await app.inject('/own')).body, 'own')
})

t.test('no form and no other origin can change the queue', async (t) => {
  const { app } = await bareApp(t)
  await app.register(formbody)
  await app.register(titleAdminRoutes, anyone)
  await enqueue(app, 'A', 'ada')
  const json = { 'content-type': 'application/json' }
  const attempts: [number, Record<string, string>, string][] = [
    [415, { 'content-type': 'application/x-www-form-urlencoded' }, 'userId=ada&titleId=A'],
    [415, { 'content-type': 'application/x-www-form-urlencoded' }, ''],
    [415, { 'content-type': 'multipart/form-data; boundary=x' }, '--x--'],
    [415, { 'content-type': 'text/plain; application/json' }, JSON.stringify(ada)],
    [415, { 'content-type': 'text/plain' }, ''],
    [403, { origin: 'http://other.test' }, ''],
    [403, { origin: 'null' }, ''],
    [403, { ...json, origin: 'http://queue.test:81' }, JSON.stringify(ada)],
    [403, { 'sec-fetch-site': 'cross-site' }, ''],
    [403, { ...json, 'sec-fetch-site': 'same-site' }, JSON.stringify(ada)]
  ]
  for (const url of ['/kick', '/pause', '/resume']) {
    const answers = await Promise.all(
      attempts.map(([, headers, payload]) =>
        app.inject({ method: 'POST', url, payload, headers: { host: 'queue.test', ...headers } })
      )
    )
    t.same(answers.map(({ statusCode }) => statusCode), attempts.map(([status]) => status), url)
    t.match(await app.titleQueue.list(), { paused: false, titles: [{ holders: [{ userId: 'ada' }] }] })
  }

  t.equal(
    (await post(app, '/pause', {}, { host: 'queue.test', origin: 'http://queue.test' })).statusCode,
    200,
    'its own page can'
  )
  t.equal(
    (await post(app, '/pause', {}, { origin: 'https://proxy.test', 'sec-fetch-site': 'same-origin' })).statusCode,
    200,
    'also behind a proxy'
  )
})

t.test('the page loads nothing from outside and cannot be framed', async (t) => {
  const { headers } = await (await adminApp(t)).inject('/')
  t.match(headers, {
    'content-type': 'text/html; charset=utf-8',
    'x-frame-options': 'DENY',
    'cache-control': 'no-store'
  })
  t.match(
    headers['content-security-policy'],
    /^default-src 'none'; script-src 'sha256-[^' ]+';.*frame-ancestors 'none'/
  )
})

t.test('titles are paged and searched, with totals of the whole queue', async (t) => {
  const app = await adminApp(t)
  await Promise.all(numbered('Title', 150).map((titleId) => enqueue(app, titleId, 'ada', 'bob', 'cy')))
  const all = (await app.inject('/titles')).json()
  t.match(all, { paused: false, matches: 150, totals: { titles: 150, holders: 150, preparing: 0, waiting: 300 } })
  t.same([all.titles.length, all.titles[0].line], [100, []])

  const some = (await app.inject('/titles?search=TLE014&offset=8&limit=1&line=1')).json()
  t.match(some, { matches: 10, totals: { titles: 150 } })
  t.match(some.titles, [
    {
      titleId: 'Title0148',
      holders: [{ userId: 'ada', remainingMs: Number }],
      waiting: 2,
      line: [{ userId: 'bob', position: 1 }]
    }
  ])
  t.same([some.titles.length, some.titles[0].line.length], [1, 1])
})

t.test('one title comes with a page of its line, however it is spelled', async (t) => {
  const app = await adminApp(t, {}, { titles: ['Duke/1', 'Free'] })
  await enqueue(app, 'Duke/1', 'ada', 'bob', 'cy')
  const expected = [{ userId: 'cy', position: 2, requestedAt: Number }]
  t.match((await app.inject('/titles/duke%2F1?offset=1')).json(), {
    titleId: 'Duke/1',
    holders: [{ userId: 'ada' }],
    waiting: 2,
    line: expected
  })
  t.match((await app.inject('/line?titleId=duke/1&offset=1')).json(), { line: expected })
  t.same((await app.inject('/titles/free')).json(), {
    titleId: 'Free',
    version: 0,
    holders: [],
    preparing: [],
    waiting: 0,
    line: []
  })
  t.match((await app.inject('/titles/other')).json(), { statusCode: 404, ...code('UNKNOWN_TITLE') })
})

t.test('bad input is a 400 that names the cause', async (t) => {
  const app = await adminApp(t)
  t.match((await post(app, '/kick', { userId: 'ada' })).json(), {
    statusCode: 400,
    message: 'User ID and Title ID are required.'
  })
  t.match((await post(app, '/kick', { userId: true, titleId: 'A' })).json(), { statusCode: 400, message: /userId/ })
  for (const url of ['/titles?limit=0', '/titles/A?limit=1001', '/line?titleId=A&limit=x']) {
    t.match((await app.inject(url)).json(), { statusCode: 400, message: /limit/ })
  }
})

t.test('kick, pause and resume act on the queue that is given', async (t) => {
  const { app } = await bareApp(t)
  const queue = app.createTitleQueue('devices')
  await app.register(titleAdminRoutes, { ...anyone, queue })
  for (const userId of ['ada', '7', 'cy']) await queue.request({ userId, titleId: 'A' })

  t.same((await post(app, '/pause')).json(), { paused: true })
  t.same((await post(app, '/kick', ada)).json(), { status: 'released' })
  t.same((await post(app, '/kick', ada)).json(), { status: 'none' })
  t.same((await post(app, '/kick', { userId: 7, titleId: 'A' })).json(), { status: 'cancelled' })
  t.match(await queue.check(ada), { reason: 'kicked' })
  t.match(await queue.check({ userId: 'cy', titleId: 'A' }), { status: 'waiting' })
  t.same((await post(app, '/resume')).json(), { paused: false })
  t.match(await queue.check({ userId: 'cy', titleId: 'A' }), { status: 'granted' })
})

t.test('one title is read without listing the others', async (t) => {
  const app = await adminApp(t)
  await enqueue(app, 'A', 'ada', 'bo')
  await enqueue(app, 'B', 'cy')
  const listings = t.capture(MemoryQueue.prototype, 'list', MemoryQueue.prototype.list)
  t.match((await app.inject('/titles/A')).json(), {
    titleId: 'A', holders: [{ userId: 'ada' }], waiting: 1, line: [{ userId: 'bo' }]
  })
  t.same((await app.inject('/titles/C')).json(), {
    titleId: 'C', version: 0, holders: [], preparing: [], waiting: 0, line: []
  })
  t.equal(listings().length, 0)
})

t.test('a listing of many titles lets the event loop turn, and misses none', async (t) => {
  const app = await adminApp(t)
  const titleIds = numbered('t', 5 * SLICE)
  await Promise.all(titleIds.toReversed().map((titleId) => enqueue(app, titleId, 'ada')))
  await nextPass()
  let turns = 0
  let listed = false
  const listing = app.titleQueue.list().finally(() => { listed = true })
  for (; !listed; turns++) await nextPass()
  t.ok(turns >= 8, `${turns} turns`)
  t.same((await listing).titles.map(({ titleId }) => titleId), titleIds)
  const { totals, matches } = (await app.inject('/titles?search=T4')).json()
  t.same([totals.holders, matches], [5 * SLICE, 1000])
})

t.test('requests that arrive during a listing share the next one', async (t) => {
  const app = await adminApp(t)
  const { controls } = behind(app.titleQueue).queue
  const list = controls.list.bind(controls)
  let listings = 0
  let finish = () => {}
  let arrived = 0
  app.addHook('onRequest', async () => void (++arrived === 21 && setTimeout(finish, 20)))
  const began = new Promise<void>((resolve) => {
    controls.list = async () => {
      const result = await list()
      resolve()
      if (++listings === 1) await new Promise<void>((resolve) => { finish = resolve })
      return result
    }
  })
  const first = app.inject('/titles').then((answer) => answer.json().paused)
  await began
  await app.titleQueue.pause()
  const later = await Promise.all(Array.from({ length: 20 }, async () => (await app.inject('/titles')).json().paused))
  t.same([await first, new Set(later), listings], [false, new Set([true]), 2])
})

t.test('every route is described for OpenAPI, also with two queues', async (t) => {
  const { app } = await bareApp(t)
  await app.register(swagger, { openapi: {} })
  await app.register(titleAdminRoutes, { ...anyone, prefix: '/one', openapi: true })
  await app.register(titleAdminRoutes, { ...anyone, prefix: '/two', openapi: true, queue: app.createTitleQueue('two') })
  await app.ready()
  const operations = Object.values(app.swagger().paths ?? {}).flatMap((path) => Object.values(path))
  t.equal(new Set(operations.map(({ operationId }) => operationId)).size, 30)
  t.equal(operations.length, 30)
  for (const operation of operations)
    t.match(operation, { summary: String, tags: ['title admin'], responses: { 200: Object, 403: Object } })
})
