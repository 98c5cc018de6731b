import { clearTimeout, setTimeout } from 'node:timers'
import { InvalidOption } from '../common/errors.js'
import type { Runtime } from '../runtime/runtime.js'
import { Boot, type BootSettings } from '../store/redis/boot.js'
import { Connection } from '../store/redis/connection/connection.js'
import { RedisEngine } from '../store/redis/engine.js'
import { watchServers } from '../store/redis/ping.js'
import { majorityOf } from './majority.js'
import type { RedlockSettings } from './options.js'
import { RedisVoter } from './redis.js'
import { Quorum } from './redlock.js'

/** Once a majority is ready, the others get this long, so that servers which start together are all checked. */
const GRACE_MS = 750

/**
 * Connects to every server. A minority may be away, and is retried in the background. A failure leaves nothing open.
 */
export async function connectQuorum (
  runtime: Runtime, settings: RedlockSettings, bootLimit = Infinity
): Promise<{ quorum: Quorum, connections: Connection[] }> {
  const { log } = runtime
  const { servers } = settings
  if (servers.length < 3) {
    log.warn(`fastify-coordination: Redlock has ${servers.length} of the three servers that it needs to outlast the `
      + 'loss of one')
  }
  // Redlock gets a fence counter of its own. Its fences follow the fastest server's clock, and must not raise those of
  // a store on one of the servers.
  const boot: BootSettings = { ...settings, bootLimit, replicas: 0, counter: 'redlock-fence' }
  const engines = servers.map((source) => new RedisEngine(new Connection(source), runtime, boot))
  const connections = engines.map(({ connection }) => connection)
  runtime.closables.push(...engines)
  try {
    assertDistinct(engines, connections.map(({ address }) => address))
    const { runIds, failures } = await bootMajority(engines, boot)
    assertDistinct(engines, runIds)
    for (const { message } of failures) {
      log.warn(`fastify-coordination: Redlock starts without one of its servers. ${message}`)
    }
  } catch (error) {
    runtime.destroy()
    throw error
  }
  for (const engine of engines) watchServers(engine, runtime.clock)
  return { quorum: new Quorum(runtime, engines.map((engine, index) => new RedisVoter(engine, index))), connections }
}

/** Gives the run IDs of the servers that are ready, and why the others are not. It throws without a majority. */
async function bootMajority (
  engines: RedisEngine[], settings: BootSettings
): Promise<{ runIds: (string | undefined)[], failures: Error[] }> {
  const majority = majorityOf(engines.length)
  const boots = engines.map((engine) => new Boot(engine, settings))
  const failures: Error[] = []
  let ready = 0
  let grace: NodeJS.Timeout | undefined
  const endBlocked = (): void => boots.filter(({ blocked }) => blocked).forEach((boot) => boot.end())

  try {
    const runIds = await Promise.all(boots.map((boot) => boot.open().then((infos) => {
      if (++ready === majority) grace = setTimeout(endBlocked, GRACE_MS).unref()
      return infos.map(({ runId }) => runId).sort()[0]
    }, (error: Error) => {
      if (error instanceof InvalidOption || engines.length - failures.push(error) < majority) throw error
      return undefined
    })))
    return { runIds, failures }
  } finally {
    clearTimeout(grace)
    for (const boot of boots) boot.end()
  }
}

function assertDistinct (engines: RedisEngine[], identities: (string | undefined)[]): void {
  identities.forEach((identity, index) => {
    const first = identities.indexOf(identity)
    if (identity === undefined || first === index) return
    const entries = `entries ${first} and ${index} (${engines[index]?.connection.address})`
    throw new InvalidOption(`Option "servers" lists one server twice, as ${entries}. `
      + 'Redlock needs independent servers.')
  })
}
