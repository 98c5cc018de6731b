import { setTimeout as sleep } from 'node:timers/promises'
import type { RedisProxy } from '../support/proxy.js'
import { ask, HOST, type RedisServer } from '../support/redis.js'
import { until } from '../support/until.js'
import { type Event, time } from './history.js'
import type { Instance } from './instance.js'
import type { Random } from './random.js'
import {
  clusterSettled, crashAndMend, crashPrimary, migrateSlot, primariesOf, replicaOf, slowedDuring
} from './servers.js'
import type { Deployment } from './topologies.js'

/** How long a replica gets nothing before its primary crashes. It is less than the apps' calls wait for a replica. */
const CUT_OFF_MS = 150

export interface Stage extends Deployment {
  random: Random
  /** The app that a fault of one app hits. */
  victim: Instance
  /** The apps that a fault of the network or the load hits: the victim, or now and then all. */
  hit: Instance[]
  /** The links of those apps. */
  links: RedisProxy[]
  /** How long the fault lasts: up to one and a half `ttl`s. */
  ms: number
  /** For a fault that loses data: says that nothing written from now on is lost. */
  lossEnded (): void
  record (event: Event): void
}

/** Strikes, heals, and resolves once all is in order again. It may name what it hit. */
type Fault = (stage: Stage) => Promise<string | void>

function onLinks (begin: (link: RedisProxy, stage: Stage) => unknown): Fault {
  return async (stage) => {
    for (const link of stage.links) begin(link, stage)
    await sleep(stage.ms)
    for (const link of stage.links) link.restore()
  }
}

async function onPrimaries (servers: RedisServer[], ...command: [string, ...string[]]): Promise<void> {
  await Promise.all((await primariesOf(servers)).map((server) => ask(server, ...command)))
}

async function crashAndRestart (server: RedisServer, { ms, record }: Stage, onCrash?: () => void): Promise<void> {
  if (await crashAndMend(server, onCrash)) record({ type: 'mended', port: server.port, at: time() })
  await sleep(ms)
  await server.restart()
}

const restart: Fault = (stage) => crashAndRestart(stage.servers[0], stage, stage.lossEnded)

/** By their names in docs/reference/guarantees.md. */
export const faults: Record<string, Fault> = {
  async 'app killed' ({ victim }) {
    await victim.crash()
    await victim.start()
  },

  async 'app frozen' ({ victim, ms }) {
    victim.signal('SIGSTOP')
    await sleep(ms)
    victim.signal('SIGCONT')
  },

  async 'app clock minutes off' ({ victim, random, ms }) {
    await victim.call('moveClock', Math.round(random.pick([-1, 1]) * random.between(2, 30) * 60_000))
    await sleep(ms)
    await victim.call('moveClock', 0)
  },

  'dropped connections': async ({ links }) => links.forEach((link) => link.dropConnections()),

  // A link to a replica carries no script, so one lost reply is enough to go on.
  'lost replies': async ({ links }) => {
    await Promise.any(links.map((link) => link.loseNextReply()))
    await sleep(30)
    for (const link of links) link.restore()
  },

  'lost wake-ups': onLinks((link) => link.loseMessages()),

  'black hole': onLinks((link) => link.blackHole()),

  delay: onLinks((link, { ms }) => link.delay(ms / 3)),

  // The workloads alone send several times as much.
  'slow link': onLinks((link, { random }) => link.throttle(random.between(2000, 20_000))),

  // Redis is slowed so that the apps can outrun it without taking the whole machine.
  async overload ({ servers, hit, ms }) {
    await slowedDuring(await primariesOf(servers), Promise.all(hit.map((app) => app.call('flood', ms))))
  },

  'SCRIPT FLUSH': ({ servers }) => onPrimaries(servers, 'SCRIPT', 'FLUSH'),

  async 'full Redis' ({ servers, ms }) {
    await onPrimaries(servers, 'CONFIG', 'SET', 'maxmemory', '1')
    await sleep(ms)
    await onPrimaries(servers, 'CONFIG', 'SET', 'maxmemory', '0')
  },

  'restart without persistence': restart,

  'restart with persistence': restart,

  async 'Sentinel failover' ({ servers, sentinel, lossEnded }) {
    const [primary] = await primariesOf(servers)
    const replica = await replicaOf(primary, servers)
    await crashPrimary(primary, replica, CUT_OFF_MS, lossEnded)
    await until(async () => await sentinel.primary() === replica, 60_000)
    await primary.restart()
    await ask(primary, 'REPLICAOF', HOST, replica.port)
    await replicaOf(replica, servers)
    await sentinel.settled()
    return `port ${primary.port}`
  },

  async 'Cluster failover' ({ servers, random, lossEnded }) {
    const primary = random.pick(await primariesOf(servers))
    const replica = await replicaOf(primary, servers)
    await crashPrimary(primary, replica, CUT_OFF_MS, lossEnded)
    await primary.restart()
    await replicaOf(replica, servers)
    await clusterSettled(servers)
    return `port ${primary.port}`
  },

  async 'replica frozen' ({ servers, random, ms }) {
    const replica = await replicaOf(random.pick(await primariesOf(servers)), servers)
    replica.freeze()
    await sleep(ms)
    replica.thaw()
    return `port ${replica.port}`
  },

  async 'replica removed' ({ servers, sentinel, random, ms }) {
    const primary = random.pick(await primariesOf(servers))
    const replica = await replicaOf(primary, servers)
    await replica.kill()
    await sleep(ms)
    await replica.restart()
    if (sentinel !== undefined) await ask(replica, 'REPLICAOF', HOST, primary.port)
    await replicaOf(primary, servers)
    await (sentinel?.settled() ?? clusterSettled(servers))
    return `port ${replica.port}`
  },

  async 'slot migration' ({ servers, random }) {
    const slot = await migrateSlot(servers, random)
    await clusterSettled(servers)
    return slot
  },

  async 'minority lost' (stage) {
    const server = stage.random.pick(stage.servers)
    if (stage.random.chance(0.5)) {
      await crashAndRestart(server, stage)
    } else {
      server.freeze()
      await sleep(stage.ms)
      server.thaw()
    }
    return `port ${server.port}`
  }
}
