import { InvalidOption } from '../common/errors.js'
import type { Logger } from '../common/logger.js'
import type { Runtime } from '../runtime/runtime.js'
import { bootError, type BootSettings, inspectServers, withinBoot } from '../store/redis/boot.js'
import { Connection } from '../store/redis/connection.js'
import { RedisEngine } from '../store/redis/engine.js'
import { pingAll } from '../store/redis/ping.js'
import { majorityOf } from './majority.js'
import type { RedlockSettings } from './options.js'
import { RedisVoter } from './redis.js'
import { Quorum } from './redlock.js'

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
  // Its fences follow the fastest server's clock, so they must not raise those of a store on one of the servers.
  const boot: BootSettings = { ...settings, bootLimit, replicas: 0, counter: 'redlock-fence' }
  const engines = servers.map((source) => new RedisEngine(new Connection(source), runtime, boot))
  const connections = engines.map(({ connection }) => connection)
  runtime.closables.push(...engines)
  try {
    assertDistinct(engines, connections.map(({ address }) => address))
    const failures: Error[] = []
    const runIds = await Promise.all(engines.map((engine) => identify(engine, boot, log).catch((error: unknown) => {
      failures.push(bootError(engine.connection, error))
      return undefined
    })))
    if (engines.length - failures.length < majorityOf(engines.length)) throw failures[0]
    assertDistinct(engines, runIds)
    for (const { message } of failures) {
      log.warn(`fastify-coordination: Redlock starts without one of its servers. ${message}`)
    }
  } catch (error) {
    runtime.destroy()
    throw error
  }
  return { quorum: new Quorum(runtime, engines.map((engine, index) => new RedisVoter(engine, index))), connections }
}

/** Gives the server's run ID, which is the same under any of its names. */
function identify (engine: RedisEngine, settings: BootSettings, log: Logger): Promise<string | undefined> {
  return withinBoot(settings, async (signal) => {
    await engine.connection.connect(signal)
    const [runIds] = await Promise.all([inspectServers(engine.connection, log), pingAll(engine)])
    return runIds.sort()[0]
  })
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
