import type { Cluster } from 'ioredis'
import { startCluster } from './cluster.js'
import { type RedisServer, startRedis } from './redis.js'

/** Where a conformance suite's apps keep their state. */
export interface Topology {
  /** The servers that hold keys; none on memory. */
  readonly servers: RedisServer[]
  /** The `redis` option for one more app, and how to end it once that app has closed. */
  connect (): { redis: false | string | Cluster, disconnect?: () => void }
  stop (): Promise<void>
}

/** Every conformance suite runs on each of these. */
export const topologies = {
  async memory (): Promise<Topology> {
    return { servers: [], connect: () => ({ redis: false }), stop: async () => {} }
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
  }
}

export type TopologyName = keyof typeof topologies

/** The topologies that `BACKENDS` lists, as in `BACKENDS=memory,redis`, or else all of them. */
export function chosenTopologies (): TopologyName[] {
  const known = Object.keys(topologies)
  const isKnown = (name: string): name is TopologyName => known.includes(name)
  return (process.env.BACKENDS?.match(/[^\s,]+/g) ?? known).map((name) => {
    if (!isKnown(name)) throw new Error(`BACKENDS names "${name}"; the backends are: ${known.join(', ')}`)
    return name
  })
}
