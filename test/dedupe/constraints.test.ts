// backends: all
import Fastify, { type FastifyInstance } from 'fastify'
import tap from 'tap'
import coordination, { adminRoutes } from '../../index.js'
import type { OlderRecord } from '../../core/dedupe/backend.js'
import { keyOfGuard } from '../../core/dedupe/keys.js'
import { storeOf } from '../../plugins/store.js'
import { allowListings, itemsOf } from '../on-call/support.js'
import { aborted } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { code, duplicatesWait, Gate, post, verdict } from './helpers.js'

const [A, B] = [{ host: 'a.example' }, { host: 'b.example' }]
const where = { route: 'POST /', scope: '1' }
const once = (app: FastifyInstance, options = {}) => app.dedupe.idempotent({ scope: () => 1, ...options })
const order = (app: FastifyInstance, headers: object) => post(app, 'order-1', { headers })

/** Its value is a header, and a route for `*` serves every value. */
function strategy (name: string, deriveConstraint) {
  const storage = () => {
    const handlers = new Map()
    return { get: (value) => handlers.get(value) ?? handlers.get('*') ?? null, set: handlers.set.bind(handlers) }
  }
  return { name, storage, deriveConstraint, validate () {} }
}
const byHeader = () => strategy('tenant', ({ headers }) => headers.tenant)

const tenants = [{ tenant: 'a' }, { tenant: 'b' }]

/** The constraints of some routes with one path, and the headers of requests that are all different. */
const layouts = {
  'two hosts': { routes: [A, B], requests: [A, B] },
  'a pattern of hosts': { routes: [{ host: /\.example$/g }], requests: [A, B] },
  'a host after the default route': { routes: [{}, A], requests: [B, A] },
  'a host before the default route': { routes: [A, {}], requests: [A, B] },
  'two versions': {
    routes: [{ version: '1.0.0' }, { version: '2.0.0' }, {}],
    requests: [{}, { 'accept-version': '1.x' }, { 'accept-version': '2.x' }]
  },
  'hosts with versions': {
    routes: [{ ...A, version: '1.0.0' }, { version: '1.0.0', ...B }],
    requests: [{ ...A, 'accept-version': '1.x' }, { ...B, 'accept-version': '1.x' }]
  },
  'a strategy of the app': { strategy: byHeader, routes: [{ tenant: '*' }], requests: tenants },
  'a strategy with a callback': {
    strategy: () => strategy('tenant', ({ headers }, _context, done) => setImmediate(done, null, headers.tenant)),
    routes: [{ tenant: '*' }],
    requests: tenants
  },
  'a strategy in place of the host': {
    strategy: () => strategy('host', ({ headers }) => headers.tenant), routes: [{ host: '*' }], requests: tenants
  }
}

async function assertApart (t, apps: FastifyInstance[], requests: object[]): Promise<void> {
  for (const app of apps) {
    const bodies = []
    for (const headers of requests) bodies.push((await order(app, headers)).body)
    t.same(bodies, requests.map((_, index) => String(index + 1)))
  }
}

eachBackend(async (t, backend) => {
  await allowListings(backend)

  for (const [name, layout] of Object.entries(layouts)) {
    t.test(`one key and scope are an ID for each tenant, whose retries are replayed: ${name}`, async (t) => {
      let runs = 0
      const apps = await backend.apps(t, 2, {}, (app) => {
        if ('strategy' in layout) app.addConstraintStrategy(layout.strategy())
        for (const constraints of layout.routes) app.post('/', { constraints, preHandler: once(app) }, () => ++runs)
      })
      await assertApart(t, apps, layout.requests)
    })
  }

  t.test('a duplicate waits for its own tenant\'s work, and for no other', async (t) => {
    const gate = new Gate()
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      const handler = () => gate.pass().then((run) => String(run).repeat(3000))
      app.post('/', { constraints: { host: /example/ }, preHandler: once(app) }, handler)
    })
    const answers = [order(a, A)]
    await gate.entered()
    answers.push(order(b, B))
    await gate.entered(2)
    answers.push(order(b, A))
    await duplicatesWait(b, a, 1)
    gate.open()
    const bodies = [...await Promise.all(answers), await order(a, B)].map(({ body }) => body)
    t.same(bodies, [...'1212'].map((run) => run.repeat(3000)))
  })

  /** Its handlers time out. */
  const timingOut = (...routes: object[]) => async (app: FastifyInstance) => {
    for (const constraints of routes) {
      app.post('/', { constraints, preHandler: once(app, { timeout: 20 }) }, async ({ dedupe }) => {
        throw await aborted(dedupe.signal)
      })
    }
    await app.register(adminRoutes, { prefix: '/admin', authorize: () => true })
  }

  t.test('an operator sees the tenant of each ID, and settles one at a time', async (t) => {
    const app = await backend.app(t, {}, timingOut(A, B))
    const { dedupe } = app
    for (const tenant of [A, B]) await order(app, tenant)
    const items = (await itemsOf(dedupe.list)).sort((a, b) => a.constraints.host.localeCompare(b.constraints.host))
    t.has(items, [A, B].map((constraints) => ({ id: 'order-1', ...where, constraints, state: 'unknown' })))

    const response = { statusCode: 201 }
    const needsTenant = { ...code('INVALID_OPTION'), message: /constraints: \{ host/ }
    await t.rejects(dedupe.inspect('order-1', where), needsTenant)
    await t.rejects(dedupe.forget('order-1', where), needsTenant)
    await t.rejects(dedupe.resolve('order-1', { ...where, response }), needsTenant)
    await t.rejects(dedupe.forget('order-1', { constraints: A }), /"constraints" needs "route"/)
    await t.rejects(dedupe.forget('order-1', { ...where, constraints: { host: /a/ } }), /"constraints" must be/)

    t.equal(await dedupe.resolve('order-1', { ...where, constraints: A, response }), true)
    t.same([verdict(await order(app, A)), verdict(await order(app, B))], ['201', '409 OUTCOME_UNKNOWN'])
    t.equal(await dedupe.forget('order-1', { ...where, constraints: B }), true)
    t.equal(await dedupe.inspect('order-1', { ...where, constraints: B }), null)
    t.has(await dedupe.inspect('order-1', { ...where, constraints: A }), { state: 'kept', statusCode: 201 })
  })

  t.test('an operator need not name a route\'s only tenant', async (t) => {
    const app = await backend.app(t, {}, timingOut(A))
    await order(app, A)
    t.has(await app.dedupe.inspect('order-1', where), { state: 'unknown' })
    t.same([await app.dedupe.forget('order-1', where), await app.dedupe.forget('order-1', where)], [true, false])
  })

  t.test('the console lists and settles an ID with its constraints', async (t) => {
    const app = await backend.app(t, {}, timingOut(A, B))
    for (const tenant of [A, B]) await order(app, tenant)
    const listed = await itemsOf(async ({ cursor }) =>
      (await app.inject({ url: '/admin/api/requests', query: { ...cursor && { cursor } } })).json())
    t.same(listed.map(({ constraints }) => constraints.host).sort(), [A.host, B.host])
    const act = (action: string, body: object) =>
      post(app, undefined, { url: `/admin/api/requests/${action}`, payload: { id: 'order-1', ...where, ...body } })
    t.equal((await act('forget', {})).statusCode, 400)
    t.same((await act('forget', { constraints: {} })).json(), { changed: false })
    t.same((await act('resolve', { constraints: A, response: { statusCode: 201 } })).json(), { changed: true })
    t.same((await act('forget', { constraints: B })).json(), { changed: true })
    t.same([verdict(await order(app, A)), verdict(await order(app, B))], ['201', '504 TIMEOUT'])
  })

  t.test('a record that names no tenant answers only a caller who must own it', async (t) => {
    const { store, backends } = storeOf(await backend.app(t), 'test')
    const dedupe = backends.dedupe()
    const claim = (key: string, olderRecord?: OlderRecord, fingerprint = 'print', token = store.newToken()) => dedupe
      .claim(key, { token, fingerprint, ttl: 60_000, keep: 60_000, watch: false, skippable: false, olderRecord })
    const keys = (id: string) => [undefined, A].map((constraints) => keyOfGuard('POST /', '1', id, constraints))

    const [older, own] = keys('old')
    const token = store.newToken()
    await claim(older, undefined, 'print', token)
    t.has(await claim(own, 'own'), { state: 'running', token })
    await dedupe.report(older, token, { outcome: 'Npaid', keep: 60_000, ended: true, linger: 1 })
    t.has(await claim(own, 'own'), { state: 'kept', outcome: 'Npaid' })
    for (const key of [own, older]) {
      t.strictSame(await claim(key, 'unclear'), { state: 'kept', fingerprint: '', outcome: undefined })
    }
    await dedupe.forget(older, { unknown: false })
    t.same([(await claim(own, 'unclear')).state, (await claim(older)).state], ['claimed', 'claimed'])
    t.has(await claim(own, 'unclear'), { state: 'running' }, 'a tenant\'s own record comes first')
  })
})

async function appWith (t, options = {}, before = (_app: FastifyInstance): unknown => undefined) {
  const app = Fastify(options)
  t.teardown(() => app.close())
  before(app)
  await app.register(coordination, { redis: false })
  return app
}

tap.test('tenants are told apart by a strategy in the server\'s options', async (t) => {
  const app = await appWith(t, { routerOptions: { constraints: { tenant: byHeader() } } })
  let runs = 0
  app.post('/', { constraints: { tenant: '*' }, preHandler: once(app) }, () => ++runs)
  await assertApart(t, [app, app], tenants)
})

tap.test('tenants are told apart by a host that a later plugin gives their routes', async (t) => {
  const app = await appWith(t)
  let runs = 0
  app.addHook('preHandler', once(app))
  for (const constraints of [A, B]) {
    app.register(async (tenant) => {
      tenant.addHook('onRoute', (route) => { route.constraints = constraints })
      tenant.post('/', () => ++runs)
    })
  }
  await assertApart(t, [app, app], [A, B])
})

tap.test('a strategy from before the plugin goes by the route\'s own value, and is refused with none', async (t) => {
  const everyone = () => true
  const app = await appWith(t, {}, (app) => app.addConstraintStrategy(strategy('tenant', ({ url, headers }) =>
    url === '/any' ? everyone : headers.tenant)))
  let runs = 0
  for (const constraints of tenants) app.post('/', { constraints, preHandler: once(app) }, () => ++runs)
  app.post('/any', { constraints: { tenant: everyone }, preHandler: once(app) }, () => ++runs)
  await assertApart(t, [app, app], tenants)
  t.match((await post(app, 'id', { url: '/any' })).json(), { ...code('INVALID_OPTION'), message: /"tenant"/ })
})

tap.test('a guard refuses a route whose constraints it cannot see', async (t) => {
  const app = await appWith(t, {}, (app) => {
    for (const constraints of [A, {}]) app.post('/', { constraints }, () => t.fail('ran'))
  })
  app.addHook('preHandler', once(app))
  for (const tenant of [A, B]) t.match((await order(app, tenant)).json(), { message: /cannot see its constraints/ })
})

tap.test('a part of the path that rewriteUrl removes still tells requests apart', async (t) => {
  const app = await appWith(t, { rewriteUrl: () => '/' })
  app.post('/', { preHandler: once(app) }, ({ originalUrl }) => originalUrl)
  const verdicts = []
  for (const url of ['/a', '/a', '/b', '/']) verdicts.push(verdict(await post(app, 'id', { url })))
  t.same(verdicts, ['200', '200', '422 ID_REUSED', '422 ID_REUSED'])
})
