// What the faults do to Redis servers.
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import slotOf from 'cluster-key-slot'
import { Keyspace } from '../../core/store/redis/keyspace.js'
import { ask, HOST, type RedisServer } from '../support/redis.js'
import { until } from '../support/until.js'
import type { Random } from './random.js'

const LIMIT_MS = 60_000

export async function primariesOf (servers: RedisServer[]): Promise<RedisServer[]> {
  const roles = await Promise.all(servers.map((server) => ask(server, 'ROLE')))
  return servers.filter((_, i) => roles[i][0] === 'master')
}

export async function replicaOf (primary: RedisServer, servers: RedisServer[]): Promise<RedisServer> {
  return until(async () => {
    const port = /port=(\d+),state=online/.exec(await ask(primary, 'INFO', 'replication'))?.[1]
    const replica = servers.find((server) => server.port === Number(port))
    return replica !== undefined && (await ask(replica, 'ROLE'))[3] === 'connected' && replica
  }, LIMIT_MS)
}

/**
 * Crashes a server, and mends its AOF if it has one, as docs/reference/guarantees.md asks before a restart. Gives
 * whether the crash had torn the file.
 */
export async function crashAndMend (server: RedisServer, onCrash?: () => void): Promise<boolean> {
  const setting = async (name: string): Promise<string> => (await ask(server, 'CONFIG', 'GET', name))[1]
  const [enabled, ...path] = await Promise.all(['appendonly', 'dir', 'appenddirname', 'appendfilename'].map(setting))
  await server.kill()
  onCrash?.()
  if (enabled !== 'yes') return false
  const checker = (process.env.REDIS_SERVER || 'redis-server').replace(/server$/, 'check-aof')
  // It asks before it cuts anything off.
  const output = execFileSync('sh', ['-c', 'echo y | "$0" --fix "$1"', checker, `${join(...path)}.manifest`])
  return output.includes('Successfully truncated')
}

/** Lets the servers run for only a small part of the time, until `work` has ended. */
export async function slowedDuring<T> (servers: RedisServer[], work: Promise<T>): Promise<T> {
  let ended = false
  const result = work.finally(() => { ended = true })
  while (!ended) {
    for (const server of servers) server.freeze()
    await sleep(30)
    for (const server of servers) server.thaw()
    await sleep(2)
  }
  return result
}

/** Crashes a primary after `cutMs` in which its replica got nothing, and resolves once that replica has taken over. */
export async function crashPrimary (
  primary: RedisServer, replica: RedisServer, cutMs: number, onCrash: () => void
): Promise<void> {
  replica.freeze()
  await ask(primary, 'CLIENT', 'KILL', 'TYPE', 'replica')
  await sleep(cutMs)
  await primary.kill()
  onCrash()
  replica.thaw()
  await until(async () => (await ask(replica, 'ROLE'))[0] === 'master', LIMIT_MS)
}

/** Resolves once all nodes see the same slots on three primaries, each with its replica, and none as failing. */
export async function clusterSettled (servers: RedisServer[]): Promise<void> {
  await until(async () => {
    const views = await Promise.all(servers.map(async (server) => {
      const nodes = (await ask(server, 'CLUSTER', 'NODES'))
        .trim()
        .split('\n')
        .map((line) => line.replace('myself,', '').split(' '))
      const ok = (await ask(server, 'CLUSTER', 'INFO')).includes('cluster_state:ok')
      return `${ok} ${nodes
        .map(([id, , flags, primary, , , , , ...slots]) => [id, flags, primary, slots])
        .sort()
        .join(' ')}`
    }))
    return (
      views.every((view) => view === views[0])
      && /^true/.test(views[0])
      && !views[0].includes('fail')
      && views[0].match(/slave/g)?.length === 3
    )
  }, LIMIT_MS)
}

/** Moves the slot of one of the suite's tags to another primary, a few keys at a time. */
export async function migrateSlot (servers: RedisServer[], random: Random): Promise<string> {
  const slot = slotOf(random.pick(new Keyspace('coord', '', 'fence').tags).prefix)
  const primaries = await primariesOf(servers)
  const [, , [, port]] = (await ask(primaries[0], 'CLUSTER', 'SLOTS')).find(([from, to]) => from <= slot && slot <= to)
  const source = primaries.find((server) => server.port === port)
  const target = random.pick(primaries.filter((server) => server !== source))
  const [sourceId, targetId] = await Promise.all([source, target].map((server) => ask(server, 'CLUSTER', 'MYID')))

  await ask(target, 'CLUSTER', 'SETSLOT', slot, 'IMPORTING', sourceId)
  await ask(source, 'CLUSTER', 'SETSLOT', slot, 'MIGRATING', targetId)
  for (let keys; (keys = await ask(source, 'CLUSTER', 'GETKEYSINSLOT', slot, 25)).length > 0; await sleep(10)) {
    await ask(source, 'MIGRATE', HOST, target.port, '', 0, 5000, 'KEYS', ...keys)
  }
  for (const server of new Set([target, source, ...primaries]))
    await ask(server, 'CLUSTER', 'SETSLOT', slot, 'NODE', targetId)
  return `slot ${slot}`
}
