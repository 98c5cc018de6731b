import t, { type Test } from 'tap'
import { adminRoutes, redlockPlugin } from '../../index.js'
import { loggingApp, startApp, startWatchedApp } from '../support/apps.js'
import { startCluster } from '../support/cluster.js'
import { ask, startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

t.setTimeout(120_000)
const LOST = { length: 1, 0: /Redis has lost its data/ }

async function startServer (t: Test, args: string[] = []) {
  const server = await startRedis(args)
  t.teardown(server.stop)
  return server
}

t.test('a flush is logged once by each instance, and is in the health and the console for a day', async (t) => {
  const server = await startServer(t)
  const [a, b] = [await startWatchedApp(t, { redis: server.url }), await startWatchedApp(t, { redis: server.url })]
  t.strictSame([await a.problems(), a.errors(), await b.problems(), b.errors()], [[], [], [], []])
  await ask(server, 'FLUSHALL')
  await a.app.locks.run('k', () => {})
  t.match(await a.app.coordination.health(), { ok: true, problems: LOST })
  t.match([await a.problems(), await b.problems(), a.errors(), b.errors()], [LOST, LOST, LOST, LOST])

  const later = await startApp(t, { redis: server.url }, (app) => app.register(adminRoutes, { authorize: () => true }))
  t.match((await later.inject('/api/overview')).json().health.problems, LOST, 'an instance that starts later shows it')

  const [marker] = await ask(server, 'KEYS', '*:marker')
  await ask(server, 'HINCRBY', marker, 'lostAt', -23.9 * 3_600_000)
  t.match(await a.problems(), LOST)
  await ask(server, 'HINCRBY', marker, 'lostAt', -0.1 * 3_600_000)
  t.strictSame(await a.problems(), [])
})

t.test('a flush is logged although nobody asks, even if a new instance is the first to meet it', async (t) => {
  const server = await startServer(t)
  const { errors } = await startWatchedApp(t, { redis: server.url })
  await ask(server, 'FLUSHDB')
  const later = await startWatchedApp(t, { redis: server.url })
  await until(() => errors().length > 0, 40_000)
  t.match([errors(), await later.problems()], [LOST, LOST])
})

t.test('a restart is logged if it has emptied Redis, and not with persistence', async (t) => {
  const empty = await startServer(t)
  const lasting = await startServer(t, ['--appendonly', 'yes', '--appendfsync', 'always'])
  const [a, b] = [await startWatchedApp(t, { redis: empty.url }), await startWatchedApp(t, { redis: lasting.url })]
  await Promise.all([empty.restart(), lasting.restart()])
  await until(() => a.errors().length > 0)
  t.match(a.errors(), LOST)
  await until(async () => (await b.problems()).length === 0)
  t.strictSame(b.errors(), [])
})

t.test('the flush of any one node of a Cluster is noticed', async (t) => {
  const cluster = await startCluster()
  t.teardown(cluster.stop)
  for (const [index, node] of cluster.nodes.entries()) {
    const { app, problems, errors } = await startWatchedApp(t, { redis: cluster.client(), namespace: `app${index}` })
    t.strictSame(await problems(), [])
    await ask(node, 'FLUSHALL')
    t.match([await problems(), errors()], [LOST, LOST])
    await app.close()
  }
})

t.test('Redlock logs a server that restarts empty', async (t) => {
  const servers = await Promise.all([startServer(t), startServer(t), startServer(t)])
  const { app, logs } = loggingApp(t)
  await app.register(redlockPlugin, { servers: servers.map(({ url }) => url) })
  await servers[1].restart()
  await until(() => logs.length > 0)
  t.match(logs, [{ level: 50, msg: LOST[0], redis: `127.0.0.1:${servers[1].port}` }])
})
