import swagger from '@fastify/swagger'
import { Validator } from '@seriousme/openapi-schema-validator'
import Fastify from 'fastify'
import tap from 'tap'
import coordination, { adminRoutes, lockPlugin, storePlugin, titleAdminRoutes } from '../../index.js'
import { post } from '../routes/support.js'
import { code, loggingApp, startApp, startRivals } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { loseOutcome } from './support.js'

const ada = { userId: 'ada', titleId: 'A' }

/** An app with one of everything to change. A request may do the actions in its header `x-may`. */
async function consoleApp (t, options = {}) {
  const { app, logs } = loggingApp(t)
  const audit = []
  await app.register(coordination, { redis: false, titleQueue: { units: { A: ['p1'] }, history: '1h' } })
  await app.register(adminRoutes, {
    authorize: ({ headers }, action) => headers['x-may']?.split(' ').includes(action) ?? true,
    onAction: (request, change) => audit.push({ url: request.url, ...change }),
    ...options
  })
  await app.ready()
  const { fence } = await app.locks.acquire('key')
  await Promise.all(['a', 'b'].map((id) => loseOutcome(app.dedupe, id)))
  await app.quotas.take('key', { limit: 1, window: '1h' })
  await app.titleQueue.request(ada)
  const changes = [
    ['locks:revoke', '/api/locks/revoke', { key: 'key', fence }],
    ['dedupe:resolve', '/api/requests/resolve', { id: 'a', value: 'secret' }],
    ['dedupe:forget', '/api/requests/forget', { id: 'b' }],
    ['quotas:reset', '/api/quotas/reset', { key: 'key' }],
    ['titles:kick', '/api/queues/default/kick', ada],
    ['titles:pause', '/api/queues/default/pause', { unit: 'p1', reason: 'cracked' }],
    ['titles:pause', '/api/queues/default/resume', { unit: 'p1' }],
    ['titles:configure', '/api/queues/default/configure', { titleId: 'A', capacity: 1 }]
  ]
  return { app, logs, audit, changes, read: async (url) => (await app.inject(url)).json() }
}

tap.test('each change needs its own action, and is logged and reported once', async (t) => {
  const { app, logs, audit, changes } = await consoleApp(t)
  const all = ['read', ...new Set(changes.map(([action]) => action))]
  for (const [action, url, body] of changes) {
    const others = { 'x-may': all.filter((one) => one !== action).join(' ') }
    for (const sent of [body, { x: 1 }]) t.equal((await post(app, url, sent, others)).statusCode, 403)
    t.equal((await post(app, url, body, { origin: 'https://other.example' })).statusCode, 403)
    t.equal((await post(app, url, body, { 'x-may': action })).statusCode, 200, url)
  }
  for (const [, url, body] of changes.slice(0, 4)) t.same((await post(app, url, body)).json(), { changed: false })
  t.has(audit, changes.map(([action, url, { value, ...target }]) => ({ action, url, target })))
  t.same([audit.length, logs.filter(({ action }) => action).length], [8, 8])
  t.notMatch(JSON.stringify([audit, logs]), /secret/)
})

tap.test('every screen and listing needs "read", and the session tells what a role may do', async (t) => {
  const { app } = await consoleApp(t)
  const api = ['session', 'overview', 'instances', 'locks', 'requests', 'quotas', 'queues/default/titles']
  for (const url of ['/', '/locks', '/requests', '/quotas', '/titles', ...api.map((path) => `/api/${path}`)]) {
    const statusFor = async (role) => (await app.inject({ url, headers: { 'x-may': role } })).statusCode
    t.same([await statusFor('locks:revoke'), await statusFor('read')], [403, 200], url)
  }
  t.strictSame((await app.inject({ url: '/api/session', headers: { 'x-may': 'read quotas:reset' } })).json(), {
    screens: ['locks', 'requests', 'quotas', 'titles', 'activity'],
    steps: false,
    actions: ['quotas:reset'],
    queues: [{ name: 'default', history: true }]
  })
})

tap.test('a mistake is a 400 that names it, and changes nothing', async (t) => {
  const { app, audit, read } = await consoleApp(t)
  for (const [url, body, message] of [
    ['/api/locks/revoke', { key: 'key' }, /fence/],
    ['/api/quotas/reset', { key: null }, /key/],
    ['/api/quotas/reset', { key: 'key', name: 'minute' }, /"name"/],
    ['/api/requests/resolve', { id: 'a' }, /or else a value/],
    ['/api/requests/resolve', { id: 'a', route: 'pay', response: { statusCode: 200 } }, /"route"/],
    ['/api/requests/forget', { id: 'a', scope: 'ada' }, /"scope" needs "route"/]
  ]) t.match((await post(app, url, body)).json(), { statusCode: 400, message })
  t.match(await read('/api/locks?cursor=x'), { statusCode: 400, message: /"cursor"/ })
  t.match(await read('/api/requests?state=lost'), { statusCode: 400, message: /state/ })
  t.match(await read('/api/queues/lab/titles'), { statusCode: 404, message: /no queue "lab"/ })
  t.same(audit, [])
})

tap.test('a failing onAction is logged, and the change stands', async (t) => {
  const { app, logs } = await consoleApp(t, { onAction: () => Promise.reject(new Error('No audit')) })
  t.same((await post(app, '/api/quotas/reset', { key: 'key' })).json(), { changed: true })
  t.has(logs.filter(({ level }) => level === 50), [{ err: { message: 'No audit' } }])
})

tap.test('the overview has pauses and lagging consumers, also of a queue that is created later', async (t) => {
  const { app, read } = await consoleApp(t)
  const lab = app.createTitleQueue('the lab', { history: '1h' })
  lab.consume('bot', () => Promise.reject(new Error('Down')))
  app.titleQueue.consume('fine', () => {})
  await lab.request(ada)
  await lab.pause({ reason: 'power cut' })
  await app.titleQueue.pause({ unit: 'p1', reason: 'cracked' })
  await until(async () => (await lab.consumers())[0]?.lastError)
  t.strictSame((await read('/api/overview')).queues, [
    { name: 'default', pauses: [{ titleId: 'A', unit: 'p1', reason: 'cracked' }], lagging: [] },
    { name: 'the lab', pauses: [{ reason: 'power cut' }], lagging: [{ name: 'bot', pending: 2, lastError: 'Down' }] }
  ])
  t.has(await read('/api/queues/the%20lab/turns?userId=+ada'), { turns: [ada] })
  t.same([(await read('/api/locks')).items.length, (await read('/api/locks?heldForMs=600000')).items], [1, []])
})

tap.test('a user\'s turns are found on Redis, and the overview still answers when Redis is away', async (t) => {
  const serve = (app) => app.register(adminRoutes, { authorize: () => true })
  const { victim, proxy } = await startRivals(t, { storeTimeout: 300 }, serve)
  for (const turn of [{ userId: 'adam' }, {}, { titleId: 'B', turnId: 'j' }, { userId: 'ad', turnId: 'aj' }]) {
    await victim.titleQueue.request({ ...ada, ...turn })
  }
  const { turns } = (await victim.inject('/api/queues/default/turns?userId=ada')).json()
  const [{ requestedAt }, { fence }] = turns
  t.strictSame(turns, [{ ...ada, position: 1, requestedAt }, { ...ada, titleId: 'B', turnId: 'j', fence }])
  proxy.blackHole()
  t.has((await victim.inject('/api/overview')).json(), { health: { ok: false }, complete: false })
})

tap.test('an app with only some plugins gets only their screens, and "authorize" is required', async (t) => {
  const app = Fastify()
  t.teardown(() => app.close())
  await app.register(storePlugin, { redis: false })
  await app.register(lockPlugin)
  await app.register(adminRoutes, { authorize: () => true })
  t.has((await app.inject('/api/session')).json(), { screens: { length: 2 }, queues: { length: 0 } })
  t.equal((await app.inject('/quotas')).statusCode, 404)
  await t.rejects(consoleApp(t, { authorize: undefined }), { ...code('INVALID_OPTION'), message: /^adminRoutes/ })
})

tap.test('beside the routes of one queue, the console makes a valid OpenAPI document', async (t) => {
  const app = Fastify()
  t.teardown(() => app.close())
  await app.register(coordination, { redis: false })
  await app.register(swagger, { openapi: { openapi: '3.1.0' } })
  await app.register(adminRoutes, { prefix: '/admin', authorize: () => true, openapi: true })
  await app.register(titleAdminRoutes, { prefix: '/queue', authorize: () => true, openapi: true })
  await app.ready()
  const document = JSON.parse(JSON.stringify(app.swagger()))
  t.strictSame(await new Validator().validate(document), { valid: true })
  const ids = Object.values(document.paths).flatMap(Object.values).map(({ operationId }) => operationId)
  t.ok(ids.includes('getOverview_console') && ids.includes('getTitle'))
  t.equal(new Set(ids).size, ids.length)
})

tap.test('the operators\' routes are left out of the app\'s OpenAPI document unless it asks for them', async (t) => {
  const { app } = loggingApp(t)
  await app.register(coordination, { redis: false })
  await app.register(swagger, { openapi: { openapi: '3.1.0' } })
  await app.register(adminRoutes, { prefix: '/admin', authorize: () => true })
  await app.register(titleAdminRoutes, { prefix: '/queue', authorize: () => true })
  await app.get('/own', async () => 'ok').ready()
  t.strictSame(Object.keys(app.swagger().paths), ['/own'])
  t.equal((await app.inject('/admin/api/overview')).statusCode, 200)
})

tap.test('a role that may only read changes nothing in an app that replaces the options of routes', async (t) => {
  for (const replaced of [{ config: { audited: true } }, { preValidation: async () => {} }]) {
    const { app } = loggingApp(t)
    app.addHook('onRoute', (route) => { Object.assign(route, replaced) })
    await app.register(coordination, { redis: false })
    await app.register(adminRoutes, { authorize: (_request, action) => action === 'read' })
    t.equal((await post(app, '/api/quotas/reset', { key: 'key' })).statusCode, 403)
    t.equal((await app.inject('/api/quotas')).statusCode, 200)
  }
})

tap.test('a change that no replica confirms is reported as unconfirmed', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const audit = []
  const options = { redis: server.url, storeTimeout: 500 }
  const holder = await startApp(t, options)
  const app = await startApp(t, { ...options, replicas: 1 }, (app) => {
    return app.register(adminRoutes, { authorize: () => true, onAction: (_request, change) => audit.push(change) })
  })
  const { fence } = await holder.locks.acquire('key')
  t.equal((await post(app, '/api/locks/revoke', { key: 'key', fence })).statusCode, 503)
  t.strictSame(audit, [{ action: 'locks:revoke', target: { key: 'key', fence }, unconfirmed: true }])
})

tap.test('a search by a name or state that the listing does not have is refused, and says so', async (t) => {
  const { read } = await consoleApp(t)
  for (const [url, message] of [
    ['/api/locks?key=a', /^key is not accepted/],
    ['/api/quotas?scope=a', /^scope is not accepted/],
    ['/api/requests?id=a', /^id is not accepted/],
    ['/api/requests?state=lost', /running, kept, unknown/]
  ]) t.match(await read(url), { statusCode: 400, message }, url)
})

tap.test('a number that the parser has rounded is refused, and so is a condition that is null', async (t) => {
  const { app, audit } = await consoleApp(t)
  for (const [url, payload, message] of [
    ['/api/requests/resolve', '{"id":"a","value":{"charge":12345678901234567890}}', /cannot be kept exactly/],
    ['/api/queues/default/pause', '{"ifVersion":null}', /ifVersion must be a number/],
    ['/api/queues/default/pause?ifVersion=1', '{}', /not accepted in the query/],
    ['/api/queues/default/kick', '{"userId":"ada","titleId":"A","requestedAt":null}', /requestedAt must be/],
    ['/api/quotas/block', '{"key":"key"}', /"for" and "until"/],
    ['/api/quotas/block', '{"key":"key","for":"1M"}', /1m/],
    ['/api/quotas/unblock', '{"key":"key","ifVersion":null}', /ifVersion/]
  ]) {
    const answer = await app.inject({ method: 'POST', url, payload, headers: { 'content-type': 'application/json' } })
    t.match(answer.json(), { statusCode: 400, message }, url)
  }
  t.same(audit, [])
})

tap.test('a change that arrives again does nothing, even if its target is back as it was', async (t) => {
  const { app } = await consoleApp(t)
  const block = () => post(app, '/api/quotas/block', { key: 'k', for: '1h', ifVersion: '0:' }, { 'x-change-id': 'c' })
  t.equal((await block()).statusCode, 200)
  await app.quotas.unblock('k')
  t.same([(await block()).statusCode, await app.quotas.unblock('k')], [409, false])
})

tap.test('a change is refused if its ID could not tell a repeat', async (t) => {
  const { app } = await consoleApp(t)
  for (const id of ['a.b', 'x'.repeat(65)]) {
    const answer = await post(app, '/api/quotas/block', { key: 'k', for: '1h' }, { 'x-change-id': id })
    t.match(answer.json(), { statusCode: 400, message: /x-change-id/ })
  }
  t.equal(await app.quotas.unblock('k'), false)
})

tap.test('nothing is changed if the operator cannot be named', async (t) => {
  const { app } = await consoleApp(t, { operator: () => undefined })
  t.match((await post(app, '/api/queues/default/pause', {})).json(), { statusCode: 500, message: /operator\(\)/ })
  t.equal((await app.titleQueue.list()).paused, false)
})

tap.test('routes show the recorded changes of their own queues only', async (t) => {
  const { app } = loggingApp(t)
  await app.register(coordination, { redis: false })
  const lab = app.createTitleQueue('lab')
  await app.register(adminRoutes, { authorize: () => true, queues: [app.titleQueue] })
  await app.register(titleAdminRoutes, { prefix: '/lab', queue: lab, authorize: () => true, operator: () => 'ada' })
  await post(app, '/lab/pause', {})
  await post(app, '/api/quotas/block', { key: 'key', for: '1h' })
  const recorded = async (url) =>
    (await app.inject(url)).json().actions.map(({ operator, action }) => [operator, action])
  t.same(await recorded('/lab/actions'), [['ada', 'titles:pause']])
  t.same(await recorded('/api/actions'), [[null, 'quotas:block']])
})

tap.test('each screen is served with and without a slash, whatever the router ignores', async (t) => {
  for (const ignoreTrailingSlash of [false, true]) {
    const app = Fastify({ routerOptions: { ignoreTrailingSlash } })
    t.teardown(() => app.close())
    await app.register(coordination, { redis: false })
    await app.register(adminRoutes, { prefix: '/admin', authorize: () => true })
    for (const url of ['/admin', '/admin/', '/admin/locks', '/admin/locks/']) {
      t.equal((await app.inject(url)).statusCode, 200, url)
    }
  }
})
