import type { Cluster, RedisOptions } from 'ioredis'
import { createMemoryStore, type MemoryStore } from '../../index.js'
import { startCluster, startEndpoint } from './cluster.js'
import { type RedisServer, startRedis } from './redis.js'
import { RESTRICTED, startRestricted } from './restricted.js'
import { startSentinel } from './sentinel.js'
import { startServerless } from './serverless.js'

/** Where a conformance suite's apps keep their state. */
export interface Topology {
  /** The servers that hold keys; none on memory. */
  readonly servers: RedisServer[]
  /** Where on those servers the keys are, if not in database 0 without a prefix. */
  readonly place?: { db: number, keyPrefix: string }
  /** The store's options for one more app, and how to end its client once that app has closed. */
  connect(): {
    redis?: string | RedisOptions | Cluster
    store?: MemoryStore
    replicas?: number
    disconnect?: () => void
  }
  stop(): Promise<void>
}

/** Every conformance suite runs on each of these. */
export const topologies = {
  async memory (): Promise<Topology> {
    const store = createMemoryStore()
    return { servers: [], connect: () => ({ store }), stop: async () => {} }
  },

  async redis (): Promise<Topology> {
    const server = await startRedis()
    return { servers: [server], connect: () => ({ redis: server.url }), stop: server.stop }
  },

  async cluster (): Promise<Topology> {
    const cluster = await startCluster()
    const connect: Topology['connect'] = () => {
      const redis = cluster.client()
      return { redis, disconnect: () => redis.disconnect() }
    }
    return { servers: cluster.nodes, connect, stop: cluster.stop }
  },

  /** A cluster behind one plain URL. */
  async endpoint (): Promise<Topology> {
    const server = await startEndpoint()
    return { servers: [server], connect: () => ({ redis: server.url }), stop: server.stop }
  },

  /** The same, where a script may publish only within its slot. It has no WAIT, which `replicas: 0` accepts. */
  async serverless (): Promise<Topology> {
    const server = await startServerless()
    return { servers: [server], connect: () => ({ redis: server.url, replicas: 0 }), stop: server.stop }
  },

  /** It has a replica, so the suites also cover the way that confirms every grant. */
  async sentinel (): Promise<Topology> {
    const { nodes, options, stop } = await startSentinel()
    return { servers: nodes.slice(0, 1), connect: () => ({ redis: options }), stop }
  },

  /** TLS, an ACL user, a `keyPrefix` and a database number. */
  async restricted (): Promise<Topology> {
    const { server, options } = await startRestricted()
    return { servers: [server], place: RESTRICTED, connect: () => ({ redis: options }), stop: server.stop }
  }
}

export type TopologyName = keyof typeof topologies

/** The topologies that `BACKENDS` lists, as in `BACKENDS=memory,redis`, or else all of them. */
export function chosenTopologies (): TopologyName[] {
  if (process.env.PLANNED_FOR === 'none') {
    throw new Error('Start this file with the line "// backends: all", or it would run on only some backends.')
  }
  const known = Object.keys(topologies)
  const isKnown = (name: string): name is TopologyName => known.includes(name)
  return (process.env.BACKENDS?.match(/[^\s,]+/g) ?? known).map((name) => {
    if (!isKnown(name)) throw new Error(`BACKENDS names "${name}"; the backends are: ${known.join(', ')}`)
    return name
  })
}
