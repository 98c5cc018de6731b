import { inspect } from 'node:util'
import fastifyRedis from '@fastify/redis'
import t from 'tap'
import coordination, { lockPlugin, quotaPlugin, storePlugin } from '../../index.js'
import { code, loggingApp, startApp } from '../support/apps.js'
import { startRedis } from '../support/redis.js'

t.setTimeout(120_000)
const server = await startRedis()
t.teardown(server.stop)

const bootError = (t, options) => startApp(t, options).then(() => t.fail('it booted'), (error) => error)
const warnings = (logs) => logs.filter(({ level }) => level === 40).map(({ msg }) => msg)

t.test('every form of the redis option reaches the same locks', async (t) => {
  const holder = await startApp(t, { redis: server.url })
  await holder.locks.acquire('k')
  const forms = [
    ` ${server.url}\n`,
    `127.0.0.1:${server.port}`,
    { host: '127.0.0.1', port: server.port },
    { url: ` ${server.url}`, connectionName: 'app' },
    server.client(),
    server.client({
      lazyConnect: true,
      stringNumbers: true,
      enableAutoPipelining: true,
      protocol: 2,
      enableOfflineQueue: false
    })
  ]
  for (const redis of forms) {
    const app = await startApp(t, { redis })
    t.equal(app.coordination.kind, 'redis')
    t.match(await app.coordination.health(), { ok: true, latencyMs: Number })
    t.equal(await app.locks.tryAcquire('k'), null)
    t.equal(app.hasDecorator('redis'), false)
  }
})

t.test('namespaces, databases and key prefixes keep apps apart', async (t) => {
  const apps = [
    { redis: server.url },
    { redis: server.url, namespace: 'other' },
    { redis: `${server.url}/3` },
    { redis: { port: server.port, host: '127.0.0.1', keyPrefix: 'p:' } }
  ]
  for (const options of apps) t.ok(await (await startApp(t, options)).locks.tryAcquire('apart'))
})

t.test('app.redis is used when there is one, is left untouched when there is a URL, and stays open', async (t) => {
  for (const options of [{}, { redis: server.url }]) {
    const { app } = loggingApp(t)
    const client = server.client()
    await app.register(fastifyRedis, { client })
    const properties = Object.keys(client)
    await app.register(coordination, options)
    t.equal(app.coordination.kind, 'redis')
    await app.close()
    t.same(Object.keys(app.redis), properties)
    t.equal(await client.ping(), 'PONG')
  }
})

t.test('memory is used in silence when it is asked for', async (t) => {
  const { app, logs } = loggingApp(t)
  await app.register(coordination, { redis: false }).ready()
  t.equal(app.coordination.kind, 'memory')
  t.equal((await app.coordination.health()).ok, true)
  t.strictSame(warnings(logs), [])
})

t.test('nobody gets memory by accident', async (t) => {
  t.match(await bootError(t, { redis: undefined }), { ...code('INVALID_OPTION'), message: /variable unset/ })

  const { app } = loggingApp(t)
  app.register(coordination).register(fastifyRedis, { client: server.client() })
  await t.rejects(app.ready(), { message: /@fastify\/redis, register it first/ })

  const named = loggingApp(t).app
  await t.rejects(
    named.register(fastifyRedis, { client: server.client(), namespace: 'cache' }).register(coordination).ready(),
    { message: /app\.redis\.<namespace>/ }
  )

  const before = process.env.NODE_ENV ?? ''
  t.teardown(() => { process.env.NODE_ENV = before })
  for (const environment of ['production', 'development', 'test', '']) {
    process.env.NODE_ENV = environment
    t.match(await bootError(t, {}), { ...code('INVALID_OPTION'), message: /"redis" is missing.*`redis: false`/ })
  }
})

t.test('an unusable Redis stops the boot with its host and the cause, and without its password', async (t) => {
  const other = await startRedis(['--requirepass', 'right'])
  t.teardown(other.stop)
  const host = `127.0.0.1:${other.port}`
  const expect = async (url, cause) => {
    const error = await bootError(t, { redis: url, storeTimeout: 200 })
    t.match(error, { ...code('STORE_UNAVAILABLE'), message: new RegExp(`${host}.*${cause}`) })
    t.notMatch(inspect(error, { depth: 9 }), /s3cret/)
  }
  await expect(`redis://:s3cret@${host}`, 'WRONGPASS')
  await expect(`redis://:right@${host}/99`, 'out of range')
  other.freeze()
  await expect(`redis://:s3cret@${host}`, 'no answer')
  await other.kill()
  await expect(`redis://:s3cret@${host}`, 'ECONNREFUSED')
  t.notMatch(inspect(await bootError(t, { redis: 'redis://:s3cret#@[' })), /s3cret/)
})

t.test('a bad option stops the boot and is named', async (t) => {
  const bad = [
    { redis: '' },
    { redis: null },
    { redis: true },
    { redis: Promise.resolve(server.url) },
    { redis: { client: server.client() } },
    { redis: { url: server.url, socket: { tls: true } } },
    { namespace: '{a}' },
    { storeTimeout: 0 },
    { closeTimeout: '1m30s' },
    { replicas: -1 },
    { replicas: 'all' },
    { allowEviction: 'yes' },
    { locks: 5 }
  ]
  for (const options of bad) {
    t.match(await bootError(t, { redis: false, ...options }), {
      ...code('INVALID_OPTION'),
      message: new RegExp(`"${Object.keys(options)[0]}"`)
    })
  }
  t.match(await bootError(t, { redis: false, locks: { tll: 1 } }), { message: /"tll"/ })
})

t.test('the plugins can be registered one by one, and say when the store is missing', async (t) => {
  const { app } = loggingApp(t)
  await app.register(storePlugin, { redis: false }).register(lockPlugin, { owner: 'default' }).ready()
  await app.locks.acquire('k')
  t.match(await app.locks.inspect('k'), { holders: [{ owner: 'default' }] })
  await t.rejects(loggingApp(t).app.register(quotaPlugin).ready(), { message: /quotaPlugin needs the store/ })
})
