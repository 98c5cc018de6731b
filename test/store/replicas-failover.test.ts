import t, { type Test } from 'tap'
import { clusterSettled, crashPrimary, primariesOf, replicaOf } from '../faults/servers.js'
import { startWatchedApp } from '../support/apps.js'
import type { Options } from '../support/backends.js'
import { addReplicas, startCluster } from '../support/cluster.js'
import { ask, type RedisServer } from '../support/redis.js'
import { startSentinel } from '../support/sentinel.js'
import { until } from '../support/until.js'

t.setTimeout(300_000)

/** Payments go on through a failover that loses the last writes, on default options. The new primary evicts. */
async function payThroughFailover (t: Test, redis: Options['redis'], servers: RedisServer[]): Promise<void> {
  const { app, problems, errors } = await startWatchedApp(t, { redis })
  const [primary] = await primariesOf(servers)
  const replica = await replicaOf(primary, servers)
  await ask(replica, 'CONFIG', 'SET', 'maxmemory-policy', 'volatile-lru', 'maxmemory', '1gb')

  const charges: number[] = []
  const pay = (id: number) => app.dedupe.run(`payment ${id}`, () => void charges.push(id), { keep: '1h' })
  const payments: Promise<unknown>[] = []
  const paying = setInterval(() => payments.push(pay(payments.length).catch(() => {})), 5)
  await until(() => charges.length > 20)
  await crashPrimary(primary, replica, 300, () => clearInterval(paying))
  await Promise.all(payments)
  await until(async () => !/not answer|Wake-ups/.test(String(await problems())), 60_000)

  await Promise.allSettled(payments.map((_, id) => pay(id)))
  t.equal(new Set(charges).size, charges.length, 'no payment is charged twice')
  await t.resolves(pay(-1), 'the new primary serves without a replica')
  t.match([await problems(), errors()], Array(2).fill({ length: 1, 0: /volatile-lru/ }), 'no loss of data is reported')
}

t.test('a Sentinel failover charges nobody twice, and a primary that evicts is reported', async (t) => {
  const group = await startSentinel([], 2500)
  t.teardown(group.stop)
  await group.settled()
  await payThroughFailover(t, group.options, group.nodes)
})

t.test('a Cluster failover charges nobody twice, and a primary that evicts is reported', async (t) => {
  const args = ['--cluster-node-timeout', '2500', '--repl-diskless-sync-delay', '0']
  const cluster = await startCluster(args)
  t.teardown(cluster.stop)
  await addReplicas(cluster, args)
  await clusterSettled(cluster.nodes)
  await payThroughFailover(t, cluster.client(), cluster.nodes)
})
