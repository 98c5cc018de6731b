import t, { type Test } from 'tap'
import { createCoordination } from '../../core/index.js'
import { redlockPlugin } from '../../index.js'
import { code, loggingApp, startApp, startWatchedApp } from '../support/apps.js'
import { addReplicas, startCluster } from '../support/cluster.js'
import { ask, type RedisServer, startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

t.setTimeout(120_000)
const STOPPED = {
  ...code('INVALID_OPTION'), message: /volatile-lru.*payment.*quota.*lock.*noeviction.*`allowEviction: true`/
}

async function startServer (t: Test): Promise<RedisServer> {
  const server = await startRedis()
  t.teardown(server.stop)
  return server
}

async function setPolicy (server: RedisServer, policy: string, maxmemory = '8mb'): Promise<void> {
  await ask(server, 'CONFIG', 'SET', 'maxmemory-policy', policy)
  await ask(server, 'CONFIG', 'SET', 'maxmemory', maxmemory)
}

/** A cache beside the suite takes more than there is room for. */
async function fillWithCache (server: RedisServer): Promise<void> {
  const client = server.client()
  for (let i = 0; i < 120; i++) await client.set(`cache:${i}`, 'x'.repeat(100_000), 'EX', 600)
  client.disconnect()
}

t.test('a policy that evicts stops the boot, unless it has no maxmemory or is allowed', async (t) => {
  const server = await startServer(t)
  await setPolicy(server, 'volatile-lru')
  await t.rejects(startApp(t, { redis: server.url }), STOPPED)
  await t.rejects(createCoordination({ redis: server.url }), STOPPED)
  const allowed = await startWatchedApp(t, { redis: server.url, allowEviction: true })
  t.strictSame([await allowed.problems(), allowed.warnings(), allowed.errors()], [[], [], []])

  await setPolicy(server, 'volatile-lru', '0')
  const unbounded = await startWatchedApp(t, { redis: server.url })
  t.strictSame([await unbounded.problems(), unbounded.warnings(), unbounded.errors()], [[], [], []])
})

t.test('one server that evicts stops the boot of Redlock', async (t) => {
  const all = await Promise.all([startServer(t), startServer(t), startServer(t)])
  const servers = all.map(({ url }) => url)
  await setPolicy(all[2], 'volatile-lru')
  await t.rejects(loggingApp(t).app.register(redlockPlugin, { servers }).ready(), STOPPED)
  const { app } = loggingApp(t)
  await app.register(redlockPlugin, { servers, allowEviction: true })
  t.equal(await app.redlock.run('k', () => 'ran'), 'ran')
})

t.test('any node of a Cluster that evicts stops the boot, a replica too', async (t) => {
  const cluster = await startCluster(['--repl-diskless-sync-delay', '0', '--repl-ping-replica-period', '1'])
  t.teardown(cluster.stop)
  await addReplicas(cluster)
  const isListed = async (node) => (await ask(node, 'CLUSTER', 'SLOTS')).every((range) => range.length === 4)
  for (const node of cluster.nodes) await until(() => isListed(node), 60_000)
  for (const node of cluster.nodes) {
    await setPolicy(node, 'volatile-lru')
    await t.rejects(startApp(t, { redis: cluster.client() }), STOPPED)
    await setPolicy(node, 'noeviction')
  }
  await cluster.nodes[5].kill()
  const redis = cluster.client()
  const app = await startApp(t, { redis })
  t.equal(await app.locks.run('k', () => 'ran'), 'ran', 'a replica that is down does not stop the boot')
  await app.close()
})

t.test('a policy that changes later is logged, and no payment that it evicts is charged again', async (t) => {
  const server = await startServer(t)
  const { app, errors, problems } = await startWatchedApp(t, { redis: server.url })
  let charges = 0
  const pay = (id: number) => app.dedupe.run(`payment ${id}`, () => ++charges, { keep: '1m' })
  const ids = Array.from({ length: 100 }, (_, id) => id)
  await Promise.all(ids.map(pay))

  await setPolicy(server, 'volatile-ttl')
  await until(() => app.locks.run('k', () => errors().length > 0))
  t.match([errors(), await problems()], Array(2).fill({ length: 1, 0: /volatile-ttl.*noeviction/ }))
  const lease = await app.locks.acquire('held', { ttl: '1h' })

  await fillWithCache(server)
  await until(() => errors().some((message) => /begun to evict/.test(message)))
  const retries = await Promise.allSettled(ids.map(pay))
  t.equal(charges, 100)
  t.match(retries.find(({ status }) => status === 'rejected'), { reason: code('STORE_UNAVAILABLE') })
  await t.rejects(app.locks.acquire('new'), code('STORE_UNAVAILABLE'))
  await lease.extend()
  t.equal(await lease.release(), true, 'what is held can be kept and given back')

  await setPolicy(server, 'noeviction', '0')
  t.equal(await until(() => app.locks.run('new', () => 'ran').catch(() => false)), 'ran')
  t.match(await problems(), { length: 1, 0: /has evicted keys/ })
})

t.test('where eviction is allowed nothing is refused, and the health says when keys were evicted', async (t) => {
  const server = await startServer(t)
  await setPolicy(server, 'volatile-ttl')
  const { app, problems } = await startWatchedApp(t, { redis: server.url, allowEviction: true })
  await fillWithCache(server)
  t.match(await problems(), { length: 1, 0: /has evicted keys/ })
  t.equal(await app.dedupe.run('k', () => 'ran', { keep: '1h', ttl: '1h' }), 'ran')
})
