import type { RedisOptions } from 'ioredis'
import { ask, HOST, type RedisServer, startRedis } from './redis.js'
import { until } from './until.js'

const NAME = 'main'
const SENTINELS = 3

export interface SentinelGroup {
  /** The first starts as the primary, and the second as its replica. */
  readonly nodes: RedisServer[]
  readonly sentinels: RedisServer[]
  /** ioredis options that find the primary. */
  readonly options: Pick<RedisOptions, 'sentinels' | 'name'>
  /** The node that all sentinels name as the primary, unless they differ. */
  primary (): Promise<RedisServer | undefined>
  /** Resolves once every sentinel could fail over: it knows the others, and a replica that is in step. */
  settled (): Promise<void>
  stop (): Promise<void>
}

/** Starts a primary and a replica that is in step with it. */
export async function startPair (extraArgs: string[] = []): Promise<[RedisServer, RedisServer]> {
  const args = ['--repl-diskless-sync-delay', '0', ...extraArgs]
  const [primary, replica] = await Promise.all([startRedis(args), startRedis(args)])
  await follow(primary, replica)
  return [primary, replica]
}

/** Makes `replica` follow `primary`, which it reaches on `port`, and resolves once it is in step. */
export async function follow (primary: RedisServer, replica: RedisServer, port = primary.port): Promise<void> {
  // By command, so that a restart does not make a promoted replica follow the old primary again.
  await ask(replica, 'REPLICAOF', HOST, String(port))
  const client = primary.client()
  await until(async () => await client.set('in-step', '', 'PX', 1) && await client.wait(1, 100) === 1, 30_000)
  client.disconnect()
}

/** Starts a primary, a replica and three sentinels, which take a primary that is silent for `downAfterMs` for dead. */
export async function startSentinel (extraArgs: string[] = [], downAfterMs = 30_000): Promise<SentinelGroup> {
  const nodes = await startPair(extraArgs)
  const config = [
    `sentinel monitor ${NAME} ${HOST} ${nodes[0].port} 2`,
    `sentinel down-after-milliseconds ${NAME} ${downAfterMs}`,
    `sentinel failover-timeout ${NAME} ${3 * downAfterMs}`
  ].join('\n')
  const sentinels = await Promise.all(
    Array.from({ length: SENTINELS }, () => startRedis(['--sentinel'], { 'redis.conf': `${config}\n` }))
  )

  async function isSettled (sentinel: RedisServer): Promise<boolean> {
    const [primary, replicas] = await Promise.all([
      ask(sentinel, 'SENTINEL', 'MASTER', NAME),
      ask(sentinel, 'SENTINEL', 'REPLICAS', NAME)
    ])
    return (
      /flags,master,.*num-other-sentinels,2/.test(String(primary))
      && /flags,slave,.*master-link-status,ok/.test(String(replicas))
    )
  }

  return {
    nodes,
    sentinels,
    options: { name: NAME, sentinels: sentinels.map(({ port }) => ({ host: HOST, port })) },
    async primary () {
      const addresses = await Promise.all(
        sentinels.map((sentinel) => ask(sentinel, 'SENTINEL', 'GET-MASTER-ADDR-BY-NAME', NAME))
      )
      return nodes.find((node) => addresses.every(([, port]) => node.port === Number(port)))
    },
    async settled () {
      for (const sentinel of sentinels) await until(() => isSettled(sentinel), 60_000)
    },
    async stop () {
      await Promise.all([...sentinels, ...nodes].map((server) => server.stop()))
    }
  }
}
