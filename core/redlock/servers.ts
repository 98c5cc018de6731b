import type { FastifyInstance } from 'fastify'
import { InvalidOption } from '../common/errors.js'
import { bootError, inspectServers, registerClient, withinBoot } from '../store/redis/boot.js'
import { Connection, type RedisSource } from '../store/redis/connection.js'
import { type EngineSettings, RedisEngine } from '../store/redis/engine.js'
import { pingAll } from '../store/redis/ping.js'
import type { Store } from '../runtime/runtime.js'
import { majorityOf } from './majority.js'

/** Connects to every server. A minority may be away, and is then retried in the background. On failure nothing stays open. */
export async function connectServers (app: FastifyInstance, store: Store, sources: RedisSource[], settings: EngineSettings): Promise<RedisEngine[]> {
  const engines = sources.map((source) => new RedisEngine(new Connection(source), store, settings))
  store.closables.push(...engines)
  try {
    assertDistinct(engines, engines.map(({ connection }) => connection.address))
    const failures: Error[] = []
    const runIds = await Promise.all(engines.map((engine) => identify(app, engine, settings).catch((error: unknown) => {
      failures.push(bootError(engine.connection, error))
      return undefined
    })))
    if (engines.length - failures.length < majorityOf(engines.length)) throw failures[0]
    assertDistinct(engines, runIds)
    for (const { message } of failures) app.log.warn(`fastify-coordination: Redlock starts without one of its servers. ${message}`)
  } catch (error) {
    store.destroy()
    throw error
  }
  for (const { connection } of engines) {
    if (connection.owned && connection.client.status === 'ready') await registerClient(app, connection)
  }
  return engines
}

/** Gives the server's run ID, which is the same under any of its names. */
function identify (app: FastifyInstance, engine: RedisEngine, { storeTimeout }: EngineSettings): Promise<string | undefined> {
  return withinBoot(app, storeTimeout, async (signal) => {
    await engine.connection.connect(signal)
    const [runIds] = await Promise.all([inspectServers(engine.connection, app.log), pingAll(engine)])
    return runIds.sort()[0]
  })
}

function assertDistinct (engines: RedisEngine[], identities: (string | undefined)[]): void {
  identities.forEach((identity, index) => {
    const first = identities.indexOf(identity)
    if (identity === undefined || first === index) return
    throw new InvalidOption(`Option "servers" lists one server twice, as entries ${first} and ${index} (${engines[index]?.connection.address}). Redlock needs independent servers.`)
  })
}
