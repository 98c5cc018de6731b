import { randomBytes } from 'node:crypto'
import dns from 'node:dns'
import { setTimeout as sleep } from 'node:timers/promises'
import t, { type Test } from 'tap'
import { createCoordination } from '../../core/index.js'
import { redlockPlugin } from '../../index.js'
import { code, loggingApp, startApp } from '../support/apps.js'
import { startProxy } from '../support/proxy.js'
import { ask, HOST, startRedis } from '../support/redis.js'
import { startWithTls } from '../support/restricted.js'
import { startSentinel } from '../support/sentinel.js'
import { standStill } from '../support/stand-still.js'
import { until } from '../support/until.js'

t.setTimeout(120_000)

async function startServer (t: Test, args: string[] = []) {
  const server = await startRedis(args)
  t.teardown(server.stop)
  return server
}

/** Its limit is longer than the test's, so it can only end because of what Redis does. */
async function bootPatiently (t: Test, redis: unknown) {
  const suite = await createCoordination({ redis, storeTimeout: '1h' })
  t.teardown(() => suite.close())
  return suite
}

/** Starts a boot, lets it meet its obstacle, removes that, and expects a store that is in order. */
async function bootsAfter (t: Test, redis: unknown, mend: () => unknown): Promise<void> {
  const [suite] = await Promise.all([bootPatiently(t, redis), sleep(400).then(mend)])
  t.has(await suite.health(), { ok: true, problems: { length: 0 } })
  await suite.close()
}

t.test('the boot waits for a Redis that starts after the app', async (t) => {
  const server = await startServer(t)
  const proxy = await startProxy(server)
  t.teardown(() => proxy.stop())
  // The proxy accepts a connection and then closes it, as the published port of a container does.
  for (const source of [() => server.url, () => server.client(), () => proxy.url]) {
    await server.kill()
    await bootsAfter(t, source(), server.restart)
  }
})

t.test('the boot waits for sentinels that start after the app', async (t) => {
  const { sentinels, options, stop } = await startSentinel()
  t.teardown(stop)
  await Promise.all(sentinels.map((sentinel) => sentinel.kill()))
  await bootsAfter(t, options, sentinels[1].restart)
})

t.test('the boot waits for a name that does not resolve yet', async (t) => {
  const server = await startServer(t)
  const { lookup } = dns
  let known = false
  t.teardown(() => { dns.lookup = lookup })
  dns.lookup = (_name, options, done) => known
    ? lookup(HOST, options, done)
    : process.nextTick(done, Object.assign(new Error('getaddrinfo ENOTFOUND redis.test'), { code: 'ENOTFOUND' }))
  const url = `redis://redis.test:${server.port}`
  await t.rejects(startApp(t, { redis: url, storeTimeout: 200 }), { message: /ENOTFOUND/ })
  await bootsAfter(t, url, () => { known = true })
})

t.test('the boot waits for a server that is loading its data, and names that if it takes too long', async (t) => {
  const server = await startServer(t, ['--key-load-delay', '2000', '--loading-process-events-interval-bytes', '1024'])
  const client = server.client()
  await client.mset(Array.from({ length: 30_000 }, (_, key) => [String(key), randomBytes(256)]).flat())
  await client.save()
  client.disconnect()
  const loaded = server.restart()
  await until(async () => (await ask(server, 'INFO', 'persistence')).includes('\nloading:1'))
  for (const redis of [server.url, { url: server.url, enableReadyCheck: false }]) {
    await t.rejects(startApp(t, { redis, storeTimeout: 200 }), { message: /LOADING/ })
  }
  await bootsAfter(t, server.url, () => ask(server, 'CONFIG', 'SET', 'key-load-delay', 0))
  await loaded
})

t.test('the boot waits for a replica to be promoted, and names that if it is not', async (t) => {
  const primary = await startServer(t)
  const server = await startServer(t, ['--replicaof', HOST, String(primary.port)])
  await t.rejects(startApp(t, { redis: server.url, storeTimeout: 2000 }), { message: /READONLY/ })
  await bootsAfter(t, server.url, () => ask(server, 'REPLICAOF', 'NO', 'ONE'))
})

t.test('a call of the boot that outlasts storeTimeout is tried again within the boot\'s limit', async (t) => {
  const server = await startServer(t)
  const redis = server.client()
  const send = redis.sendCommand.bind(redis)
  let paused = false
  redis.sendCommand = (command) => {
    if (command.name === 'evalsha' && !paused) {
      paused = true
      void redis.client('PAUSE', 700)
    }
    return send(command)
  }
  t.equal((await startApp(t, { redis, storeTimeout: 300 })).coordination.kind, 'redis')
  t.ok(paused)
})

t.test('time for which the process stands still does not count against Redis', async (t) => {
  const server = await startServer(t)
  const redis = server.client({ lazyConnect: true }).once('connect', () => standStill(2500))
  t.equal((await startApp(t, { redis, storeTimeout: 2000 })).coordination.kind, 'redis')
})

t.test('what waiting cannot mend stops the boot at once', async (t) => {
  const { server, tlsPort, ca } = await startWithTls()
  t.teardown(server.stop)
  await ask(server, 'ACL', 'SETUSER', 'reader', 'on', '>pw', '~*', '+@all', '-@scripting')
  const causes = [
    [`redis://reader:wrong@${HOST}:${server.port}`, /WRONGPASS/],
    [`redis://reader:pw@${HOST}:${server.port}`, /NOPERM.*eval/],
    [`${server.url}/99`, /out of range/],
    [`rediss://${HOST}:${tlsPort}`, /self.signed certificate/],
    [`redis://${HOST}:${tlsPort}`, /speaks only TLS.*rediss:/],
    [`rediss://${HOST}:${server.port}`, /does not speak TLS|wrong version number/]
  ]
  for (const [redis, message] of causes) {
    await t.rejects(bootPatiently(t, redis), { ...code('STORE_UNAVAILABLE'), message })
  }

  for (const tls of [{ ca }, { ca, servername: 'another.name', checkServerIdentity: () => undefined }]) {
    const suite = await bootPatiently(t, { url: `rediss://${HOST}:${tlsPort}`, tls })
    t.has(await suite.health(), { ok: true, problems: { length: 0 } }, 'a URL with "tls" options is the remedy')
  }
})

t.test('Redlock waits for a majority, but not for a minority that stays away', async (t) => {
  const servers = [await startServer(t), await startServer(t), await startServer(t)]
  await Promise.all(servers.map((server) => server.kill()))
  const { app, logs } = loggingApp(t)
  app.register(redlockPlugin, { servers: servers.map(({ url }) => url), storeTimeout: '1h' })
  await Promise.all([app.ready(), sleep(400).then(() => Promise.all([servers[0].restart(), servers[1].restart()]))])
  t.match(logs, { length: 1, 0: { msg: new RegExp(`${servers[2].port}.*ECONNREFUSED`) } })
  t.equal(await app.redlock.run('k', () => 'ran'), 'ran')
})
