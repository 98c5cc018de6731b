import { join } from 'node:path'
import autoload from '@fastify/autoload'
import Fastify, { type FastifyInstance } from 'fastify'
import tap from 'tap'
import coordination, { titleRoutes } from '../../index.js'
import { loggingApp, startApp } from '../support/apps.js'
import { startProcess, until } from '../support/processes.js'
import { startRedis } from '../support/redis.js'

tap.setTimeout(120_000)
const server = await startRedis()
tap.teardown(server.stop)
const redis = server.url

async function assertApart (t, one: FastifyInstance, other: FastifyInstance) {
  for (const [index, app] of [one, other].entries()) {
    t.ok(await app.locks.tryAcquire('key'), 'the lock is free')
    t.equal((await app.quotas.take('key', { limit: 1, window: '1h' })).allowed, true, 'the quota is unused')
    t.equal(await app.dedupe.run('id', () => index, { onDuplicate: 'share', keep: '1h' }), index, 'the ID is new')
    await app.titleQueue.request({ userId: `user-${index}`, titleId: 'A' })
    t.match(
      await app.titleQueue.check({ userId: `user-${index}`, titleId: 'A' }),
      { status: 'granted' },
      'the title is free'
    )
  }
}

tap.test('@fastify/autoload loads the plugin with its own and shared options, and routes that use it', async (t) => {
  const { app, logs } = loggingApp(t)
  const options = { databaseUrl: 'for another plugin', port: 3000 }
  for (const folder of ['plugins', 'routes'])
    app.register(autoload, { dir: join(import.meta.dirname, 'autoloaded', folder), forceESM: true, options })

  t.type((await app.inject({ method: 'POST', url: '/stock/7' })).json().fence, 'number')
  await app.locks.acquire('7')
  t.equal((await app.inject({ method: 'POST', url: '/stock/7' })).statusCode, 409)

  const ask = (titleId: string) =>
    app.inject({ method: 'POST', url: '/titles/request-title', body: { userId: 'u', titleId } })
  t.equal((await ask('A')).statusCode, 202)
  t.equal((await ask('B')).statusCode, 404)
  t.strictSame(logs.filter(({ level }) => level >= 40), [])
})

tap.test('inside an encapsulated plugin it works there and adds nothing outside', async (t) => {
  const app = Fastify()
  t.teardown(() => app.close())
  await app.register(async (scope) => {
    await scope.register(coordination, { redis, namespace: 'inner' })
    await scope.register(titleRoutes, { user: 'trusted' })
    scope.get(
      '/once',
      { preHandler: scope.quotas.guard({ key: () => 'once', limit: 1, window: '1h' }) },
      async () => 'ok'
    )
  }, { prefix: '/inner' })
  app.get('/outer', async (request) => ['leases', 'dedupe'].filter((name) => name in request))

  t.equal((await app.inject('/inner/once')).statusCode, 200)
  t.equal((await app.inject('/inner/once')).statusCode, 429)
  t.match((await app.inject('/inner/check-access?userId=u&titleId=A')).json(), { status: 'none' })
  t.strictSame((await app.inject('/outer')).json(), [])
  t.strictSame(
    ['coordination', 'locks', 'dedupe', 'quotas', 'titleQueue', 'redis'].filter((name) => app.hasDecorator(name)),
    []
  )
})

tap.test('two apps in one process share only what their namespaces share', async (t) => {
  const [one, other, twin] = await Promise.all(
    ['one', 'other', 'one'].map((namespace) => startApp(t, { redis, namespace }))
  )
  await assertApart(t, one, other)
  t.equal(await twin.locks.tryAcquire('key'), null)
})

for (const layout of ['side by side', 'nested']) {
  tap.test(`two scopes of one app, ${layout}, keep their namespaces apart`, async (t) => {
    const app = Fastify()
    t.teardown(() => app.close())
    const scopes: FastifyInstance[] = []
    for (const name of ['one', 'other']) {
      await ((layout === 'nested' && scopes[0]) || app).register(async (scope) => {
        await scope.register(coordination, { redis, namespace: `${name}-${layout.length}` })
        scope.get(`/${name}`, { preHandler: scope.locks.guard({ key: () => 'route' }) }, async (request) =>
          request.leases.has('route')
        )
        scopes.push(scope)
      })
    }
    await app.ready()
    await assertApart(t, scopes[0], scopes[1])
    await scopes[0].locks.acquire('route')
    t.equal((await app.inject('/one')).statusCode, 409)
    t.equal((await app.inject('/other')).body, 'true')
  })
}

tap.test('under close-with-grace, SIGTERM finishes work, turns waiters away and frees the locks', async (t) => {
  const rival = await startApp(t, { redis })
  const app = await startProcess(t, new URL('graceful-app.ts', import.meta.url), { REDIS_URL: redis })
  const post = () => fetch(`${app.url}/work`, { method: 'POST' })
  const working = post()
  await app.message()
  const waiting = post()
  await until(async () => (await rival.locks.inspect('work')).waiting === 1)

  await app.stop()
  t.equal(await (await working).text(), 'done')
  t.match(await (await waiting).json(), { code: 'FST_COORD_CLOSING' })
  t.equal(app.child.exitCode, 0)
  t.ok(await rival.locks.tryAcquire(['work', 'held']))
})
