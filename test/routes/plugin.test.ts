import swagger from '@fastify/swagger'
import Fastify from 'fastify'
import tap from 'tap'
import { titleRoutes, type TitleRoutesOptions } from '../../index.js'
import { bareApp, check, post, routesApp, userFromHeader } from './support.js'

const ada = { userId: 'ada', titleId: 'A' }

tap.test('a bad option stops the boot and is named', async (t) => {
  const cases: [object, RegExp][] = [
    [{ queue: {} }, /"queue"/],
    [{ user: 'id' }, /"user"/],
    [{ data: true }, /"data"/],
    [{ showHolder: 'no' }, /"showHolder"/],
    [{ pollInterval: 0 }, /"pollInterval"/],
    [{ maxWait: 'long' }, /"maxWait"/],
    [{ heartbeat: 0 }, /"heartbeat"/],
    [{ rateLimit: true }, /"rateLimit"/],
    [{ rateLimit: { max: '10' } }, /"rateLimit.max"/],
    [{ rateLimit: { timeWindow: 'often' } }, /"rateLimit.timeWindow"/],
    [{ rateLimit: { window: '1m' } }, /"rateLimit.window"/],
    [{ rateLimit: { hook: 'onRequest' } }, /"rateLimit.keyGenerator"/],
    [{ rateLimit: { exponentialBackoff: true } }, /"rateLimit.store"/]
  ]
  for (const [options, message] of cases) {
    await t.rejects(routesApp(t, options as TitleRoutesOptions), { code: 'FST_COORD_INVALID_OPTION', message })
  }
})

tap.test('routes without a queue say what to register', async (t) => {
  await t.rejects(
    async () => Fastify().register(titleRoutes, { user: 'trusted' }).ready(),
    /Register the default plugin or titleQueuePlugin/
  )
})

tap.test('prefix and queue serve a second queue beside the first', async (t) => {
  const { app } = await bareApp(t)
  const devices = app.createTitleQueue('devices', { maxHold: '5m' })
  await app.register(titleRoutes, { user: 'trusted' })
  await app.register(titleRoutes, { user: 'trusted', prefix: '/devices', queue: devices })

  await post(app, '/devices/request-title', ada)
  t.equal((await devices.check(ada)).status, 'granted')
  t.equal((await check(app, ada)).json().status, 'none')
  t.equal((await post(app, '/devices/extend-title', ada)).statusCode, 200)
  t.equal((await post(app, '/extend-title', ada)).statusCode, 404, 'served only with maxHold')
})

tap.test('no answer may be cached, and the app\'s other routes are left alone', async (t) => {
  const { app } = await bareApp(t)
  app.addHook(
    'onRequest',
    async (request, reply) => request.headers['x-banned'] && reply.code(401).send({ banned: true })
  )
  await app.register(titleRoutes, { user: 'trusted', rateLimit: { max: 2 } })
  app.get('/other', async () => 'ok')

  const answers = [
    await post(app, '/request-title', ada),
    await check(app, ada),
    await check(app, {}),
    await check(app, ada),
    await check(app, ada, { 'x-banned': '1' })
  ]
  t.strictSame(
    answers.map(({ statusCode, headers }) => `${statusCode} ${headers['cache-control']}`),
    [202, 200, 400, 429, 401].map((status) => `${status} no-store`)
  )
  t.equal((await app.inject('/other')).headers['cache-control'], undefined)
})

tap.test('the app\'s error handler shapes refusals', async (t) => {
  const { app } = await bareApp(t)
  const body = { error: { kind: 'input' }, code: 17, hints: ['check the IDs'] }
  app.setErrorHandler((_error, _request, reply) => reply.code(400).send(body))
  await app.register(titleRoutes, { user: 'trusted' })
  t.strictSame((await check(app, {})).json(), body)
})

tap.test('@fastify/swagger describes every route as it is served', async (t) => {
  const { app } = await bareApp(t, { maxHold: '5m' })
  await app.register(swagger, { openapi: { openapi: '3.1.0' } })
  await app.register(titleRoutes, { user: userFromHeader })
  await app.register(titleRoutes, { user: 'trusted', prefix: '/devices', queue: app.createTitleQueue('devices', {}) })
  await app.ready()

  const { paths = {} } = app.swagger()
  const operations = Object.values(paths).map((path) => path.get ?? path.post)
  t.strictSame(operations.map(({ operationId }) => operationId), [
    'requestTitle', 'checkAccess', 'abortTitle', 'titleEvents', 'extendTitle',
    'requestTitle_devices', 'checkAccess_devices', 'abortTitle_devices', 'titleEvents_devices'
  ])
  t.ok(operations.every(({ summary, tags }) => summary && tags[0] === 'titles'))
  t.strictSame(Object.keys(operations[0].responses), ['202', '400', '401', '403', '404', '409', '429', '503'])
  t.strictSame(
    [0, 5].map((index) => operations[index].requestBody.content['application/json'].schema.required),
    [['titleId'], ['userId', 'titleId']]
  )
})
