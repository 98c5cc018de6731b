import { Cluster } from 'ioredis'
import t, { type Test } from 'tap'
import { deferred } from '../../core/common/promises.js'
import { redlockPlugin } from '../../index.js'
import { code, loggingApp, startApp, startWatchedApp as start } from '../support/apps.js'
import type { Options } from '../support/backends.js'
import { startCluster, startEndpoint } from '../support/cluster.js'
import { startProxy } from '../support/proxy.js'
import { ask, HOST, startRedis } from '../support/redis.js'
import { startServerless } from '../support/serverless.js'
import { until } from '../support/until.js'

t.setTimeout(120_000)
const [endpoint, serverless, cluster] = await Promise.all([startEndpoint(), startServerless(), startCluster()])
t.teardown(() => Promise.all([endpoint.stop(), serverless.stop(), cluster.stop()]))

const KEYS = Array.from({ length: 64 }, (_, index) => `key-${index}`)

async function startServer (t: Test) {
  const server = await startRedis()
  t.teardown(server.stop)
  return server
}

/** Leases and places last an hour, so only a message can let a waiter in before its wait ends. */
async function handOffEveryKey (t: Test, options: () => Options): Promise<void> {
  const [a, b] = [await start(t, options()), await start(t, options())]
  t.strictSame([await b.problems(), b.warnings()], [[], []])
  const leases = await Promise.all(KEYS.map((key) => a.app.locks.acquire(key, { ttl: '1h' })))
  const waits = Promise.all(KEYS.map((key) => b.app.locks.run(key, () => key, { ttl: '1h', wait: '20s' })))
  for (const key of KEYS) await until(async () => (await a.app.locks.inspect(key)).waiting === 1)
  await Promise.all(leases.map((lease) => lease.release()))
  t.strictSame(await waits, KEYS)
}

t.test('a cluster behind one address works, on the channels that all tags share', async (t) => {
  await handOffEveryKey(t, () => ({ redis: endpoint.url }))
  t.match((await ask(endpoint, 'PUBSUB', 'CHANNELS')).sort(), { length: 3, 0: /^coord:v1:0:/, 2: /^coord:v1:0:/ })
})

t.test('wake-ups arrive where a script may publish only within its slot', async (t) => {
  const client = endpoint.client({ port: serverless.port })
  t.teardown(() => client.disconnect())
  await t.rejects(client.eval('return redis.call("PUBLISH", "{b}", "")', 1, '{a}'), /do not hash to the same slot/)

  await t.test('with a URL', (t) => handOffEveryKey(t, () => ({ redis: serverless.url, replicas: 0 })))
  await t.test('with a Cluster client', async (t) => {
    const redis = new Cluster([{ host: HOST, port: serverless.port }], {
      natMap: () => ({ host: HOST, port: serverless.port })
    })
    t.teardown(() => redis.disconnect())
    await handOffEveryKey(t, () => ({ redis, namespace: 'other', replicas: 0 }))
  })
})

t.test('a server that starts to refuse scripts with several tags gets one tag at a time', async (t) => {
  const proxy = await startProxy(await startServer(t))
  t.teardown(() => proxy.stop())
  const redis = endpoint.client({ port: proxy.port })
  const { app } = await start(t, { redis, namespace: 'grown' })
  redis.options.port = endpoint.port
  proxy.dropConnections()
  const takeAll = () => Promise.all(KEYS.map((key) => app.quotas.take(key, { limit: 1000, window: '1m' })))
  t.equal((await until(() => takeAll().catch(() => undefined))).length, KEYS.length)
})

t.test('a URL of one node of a Cluster stops the boot with what to pass', async (t) => {
  const error = { ...code('STORE_UNAVAILABLE'), message: /MOVED.*Pass `new Cluster\(/ }
  await t.rejects(startApp(t, { redis: cluster.nodes[0].url }), error)
  const { app } = loggingApp(t)
  await t.rejects(app.register(redlockPlugin, { servers: cluster.nodes.map(({ url }) => url) }).ready(), error)
})

t.test('Redlock works on clusters behind one address', async (t) => {
  const { app } = loggingApp(t)
  await app.register(redlockPlugin, { servers: [endpoint.url, { url: serverless.url }] })
  t.strictSame(await Promise.all(KEYS.map((key) => app.redlock.run(key, () => key, { wait: 0 }))), KEYS)
})

t.test('replicas without WAIT stop the boot with the cause, or are a problem if it goes later', async (t) => {
  const message = /"replicas" needs WAIT.*unknown command/
  await t.rejects(startApp(t, { redis: serverless.url, replicas: 1 }), { message })

  const server = await startServer(t)
  const { problems } = await start(t, { redis: server.url, replicas: 1 })
  await ask(server, 'ACL', 'SETUSER', 'default', '-wait')
  t.match(await problems(), { length: 1, 0: /needs WAIT.*NOPERM/ })
  await ask(server, 'ACL', 'SETUSER', 'default', '+wait')
  t.match(await problems(), { length: 1, 0: /"replicas" is 1, but a primary has 0/ })
})

t.test('by default a service without WAIT or INFO is used, and the health says what that risks', async (t) => {
  const { app, problems } = await start(t, { redis: serverless.url })
  t.equal(await app.locks.run('k', () => 'ran'), 'ran')
  t.match(await problems(), { length: 1, 0: /refuses WAIT.*`replicas: 0`/ })

  const server = await startServer(t)
  await ask(server, 'ACL', 'SETUSER', 'default', '-info', '-config')
  const redis = { url: server.url, enableReadyCheck: false }
  const blind = await start(t, { redis })
  t.equal(await blind.app.locks.run('k', () => 'ran'), 'ran')
  t.match(await blind.problems(), { length: 2, 0: /refuses INFO.*evicts/, 1: /refuses INFO.*replica/ })
  t.strictSame(await (await start(t, { redis, replicas: 0, allowEviction: true })).problems(), [])
})

t.test('without wake-ups, waiters poll', async (t) => {
  const server = await startServer(t)
  await ask(server, 'ACL', 'SETUSER', 'default', '-publish')
  const slow = { ttl: '1h', wait: '1m' }
  const options = { redis: server.url, locks: slow, dedupe: slow, titleQueue: { hold: '1h', idleTimeout: '1h' } }
  const [a, b] = [await startApp(t, options), await startApp(t, options)]
  const lease = await a.locks.acquire('k')
  await a.titleQueue.request({ userId: 'first', titleId: 'A' })
  const [began, work] = [deferred(), deferred<string>()]
  const first = a.dedupe.run('id', () => {
    began.resolve()
    return work.promise
  }, { keep: '1m' })
  await began.promise

  const waiting = Promise.all([
    b.dedupe.run('id', () => 'again', { keep: '1m', onDuplicate: 'share' }),
    b.locks.run('k', () => 'lock'),
    b.titleQueue.run({ userId: 'second', titleId: 'A' }, () => 'title')
  ])
  await until(async () => (await b.locks.inspect('k')).waiting === 1)
  work.resolve('once')
  await Promise.all([first, lease.release(), a.titleQueue.release({ userId: 'first', titleId: 'A' })])
  t.strictSame(await waiting, ['once', 'lock', 'title'])
})

for (const [denial, cause] of [['-publish', /PUBLISH/], ['-subscribe', /subscri/], ['resetchannels', /channel/]]) {
  t.test(`a user with "${denial}" gets one warning, and a problem until it is mended`, async (t) => {
    const server = await startServer(t)
    await ask(server, 'ACL', 'SETUSER', 'default', denial)
    const { app, warnings, problems } = await start(t, { redis: server.url })
    t.match(warnings(), [/Wake-ups do not arrive/])
    t.match(await app.coordination.health(), { ok: true, problems: { length: 1, 0: cause } })
    t.equal(await app.locks.run('k', () => 'ran'), 'ran')
    await ask(server, 'ACL', 'SETUSER', 'default', '+@all', 'allchannels')
    await until(async () => (await problems()).length === 0)
    t.equal(warnings().length, 1)

    await ask(server, 'ACL', 'SETUSER', 'default', denial)
    await ask(server, 'CLIENT', 'KILL', 'TYPE', 'pubsub')
    await until(async () => (await problems()).length === 1 && warnings().length === 2)
  })
}

t.test('a cluster that refuses every PUBLISH keeps the shared channels', async (t) => {
  await ask(endpoint, 'ACL', 'SETUSER', 'mute', 'on', '>pw', '~*', '&*', '+@all', '-publish')
  const redis = { url: endpoint.url, username: 'mute', password: 'pw' }
  t.match(await (await start(t, { redis, namespace: 'mute' })).problems(), [/refuses PUBLISH/])
  t.match(await ask(endpoint, 'PUBSUB', 'CHANNELS', 'mute:v1:0:*'), { length: 2 })
})

t.test('messages that are lost on the way are a problem, until they arrive again', async (t) => {
  const proxy = await startProxy(await startServer(t))
  t.teardown(() => proxy.stop())
  proxy.loseMessages()
  const { warnings, problems } = await start(t, { redis: proxy.url })
  t.match(warnings(), [/Wake-ups do not arrive.*was lost/])
  t.match(await problems(), [/was lost/])
  proxy.restore()
  await until(async () => (await problems()).length === 0)
})

t.test('a full server and a silent one are problems while they last', async (t) => {
  const server = await startServer(t)
  const { app, problems } = await start(t, { redis: server.url, storeTimeout: 1000 })
  await ask(server, 'CONFIG', 'SET', 'maxmemory', 1)
  t.match(await app.coordination.health(), { ok: true, problems: { length: 1, 0: /Redis is full/ } })
  t.match(await (await start(t, { redis: server.url })).problems(), [/Redis is full/], 'an app can boot on it')
  await ask(server, 'CONFIG', 'SET', 'maxmemory', 0)
  t.strictSame(await problems(), [])
  server.freeze()
  t.match(await app.coordination.health(), { ok: false, problems: [/does not answer/] })
  server.thaw()
  await until(async () => (await problems()).length === 0)
})
