import { addReplicas, startCluster } from '../support/cluster.js'
import type { RedisProxy } from '../support/proxy.js'
import { HOST, type RedisServer, startRedis } from '../support/redis.js'
import { type SentinelGroup, startSentinel } from '../support/sentinel.js'
import type { Wiring } from './app/context.js'
import { clusterSettled } from './servers.js'

const AOF = ['--appendonly', 'yes', '--appendfsync', 'always']

/**
 * How long a primary is silent before it is replaced. Sentinels need a second to reach a new one, and would depose it.
 */
const DOWN_AFTER_MS = 2500

export interface Deployment {
  /** Every server that can hold keys. */
  servers: RedisServer[]
  sentinel?: SentinelGroup
  /** How an app reaches the servers through its proxies, which are in the same order. */
  wire (proxies: RedisProxy[]): Wiring
  stop (): Promise<unknown>
}

function natMap (servers: RedisServer[], proxies: RedisProxy[]): object {
  return Object.fromEntries(servers.map(({ port }, i) => [`${HOST}:${port}`, { host: HOST, port: proxies[i].port }]))
}

async function independent (count: number, args: string[], wire: Deployment['wire']): Promise<Deployment> {
  const servers = await Promise.all(Array.from({ length: count }, () => startRedis(args)))
  return { servers, wire, stop: () => Promise.all(servers.map((server) => server.stop())) }
}

function single (args: string[]): Promise<Deployment> {
  return independent(1, args, ([{ port }]) => ({ redis: { host: HOST, port } }))
}

async function sentinel (replicas?: number): Promise<Deployment> {
  const group = await startSentinel([], DOWN_AFTER_MS)
  await group.settled()
  return {
    servers: group.nodes,
    sentinel: group,
    wire: (proxies) => ({ redis: { ...group.options, natMap: natMap(group.nodes, proxies) }, replicas }),
    stop: group.stop
  }
}

async function cluster (replicas?: number): Promise<Deployment> {
  const args = [
    '--cluster-node-timeout',
    String(DOWN_AFTER_MS),
    '--cluster-replica-validity-factor',
    '0',
    '--cluster-allow-replica-migration',
    'no',
    '--repl-diskless-sync-delay',
    '0'
  ]
  const started = await startCluster(args)
  await addReplicas(started, args)
  await clusterSettled(started.nodes)
  return {
    servers: started.nodes,
    wire: (proxies) => ({
      cluster: { nodes: proxies.map(({ port }) => ({ host: HOST, port })), natMap: natMap(started.nodes, proxies) },
      replicas
    }),
    stop: started.stop
  }
}

/** By their names in docs/reference/guarantees.md. */
export const topologies: Record<string, () => Promise<Deployment>> = {
  single: () => single([]),
  'single with AOF': () => single(AOF),
  Sentinel: () => sentinel(),
  'Sentinel with replicas: 1': () => sentinel(1),
  'Sentinel with replicas: 0': () => sentinel(0),
  Cluster: () => cluster(),
  'Cluster with replicas: 1': () => cluster(1),
  'Cluster with replicas: 0': () => cluster(0),
  Redlock: () => independent(3, AOF, (proxies) => ({ redlock: proxies.map(({ url }) => url) }))
}

/** A plain SET NX lock in place of the suite. */
export function naiveDeployment (): Promise<Deployment> {
  return independent(1, [], ([{ url }]) => ({ naive: url }))
}
