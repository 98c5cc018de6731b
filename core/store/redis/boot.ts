import fastifyRedis from '@fastify/redis'
import type { FastifyBaseLogger, FastifyInstance } from 'fastify'
import { StoreUnavailable } from '../../common/errors.js'
import { ignore, unlessAborted } from '../../common/promises.js'
import type { Store } from '../../runtime/runtime.js'
import { Connection, type RedisSource, withoutSecrets } from './connection.js'
import { type EngineSettings, RedisEngine } from './engine.js'
import { resyncAfterLostReplies } from './lost-replies.js'
import { pingAll } from './ping.js'
import { Subscriber } from './subscriber.js'

/** Connects `store` to Redis, or throws with the address and the cause and leaves nothing open. */
export async function connectStore (app: FastifyInstance, store: Store, source: RedisSource, settings: EngineSettings): Promise<void> {
  const connection = new Connection(source)
  const redis = store.redis = new RedisEngine(connection, store, settings)
  store.closables.push(redis)
  try {
    await withinBoot(app, settings.storeTimeout, async (signal) => {
      await connection.connect(signal)
      await inspectServers(connection, app.log)
      signal.throwIfAborted()
      const subscriber = new Subscriber(store, redis, settings.storeTimeout)
      store.closables.push(subscriber)
      await Promise.all([subscriber.open(), pingAll(redis)])
    })
  } catch (error) {
    store.destroy()
    throw bootError(connection, error)
  }
  resyncAfterLostReplies(redis, store.clock, store.wakeups)
  if (connection.owned) await registerClient(app, connection)
}

/** Gives `step` the store's time-out, or two seconds for a cold start, but fails before Fastify's own vaguer time-out. */
export async function withinBoot<T> (app: FastifyInstance, storeTimeout: number, step: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const limit = Math.min(Math.max(storeTimeout, 2000), 0.8 * (app.initialConfig.pluginTimeout || Infinity), 2 ** 31 - 1)
  const controller = new AbortController()
  const timer = setTimeout(() => controller.abort(new Error(`no answer within ${limit} ms`)), limit)
  return unlessAborted(step(controller.signal), controller.signal).finally(() => clearTimeout(timer))
}

export function bootError (connection: Connection, error: unknown): Error {
  const cause = withoutSecrets(error instanceof StoreUnavailable ? error.cause : error)
  return new StoreUnavailable(`Cannot use Redis (${connection.address}): ${cause.message}`, { cause })
}

/** Checks each primary's version and eviction policy, and gives their run IDs. INFO, since managed services refuse CONFIG. */
export async function inspectServers (connection: Connection, log: FastifyBaseLogger): Promise<(string | undefined)[]> {
  const reports = await Promise.all(connection.primaries().map((primary) => primary.info().catch(ignore)))
  const read = (name: string): (string | undefined)[] => reports.map((report) => new RegExp(`^${name}:(\\S+)`, 'm').exec(report ?? '')?.[1])

  const outdated = read('redis_version').find((version) => /^([0-5]\.|6\.[01]\.)/.test(version ?? ''))
  if (outdated !== undefined) throw new Error(`it is version ${outdated}, and 6.2 is the oldest that works`)
  const policy = read('maxmemory_policy').find((name) => name !== undefined && name !== 'noeviction')
  if (policy !== undefined) {
    log.warn(`fastify-coordination: Redis has maxmemory-policy ${policy}, so it can evict a lock that is held. Set it to noeviction.`)
  }
  return read('run_id')
}

/** In a scope of its own, where @fastify/redis cannot write onto the app's `redis`. The store ends the client, since QUIT can hang. */
export async function registerClient (app: FastifyInstance, { client }: Connection): Promise<void> {
  await app.register(async function coordinationRedis (scope) {
    scope.decorate('redis', Object.create(null))
    await scope.register(fastifyRedis, { client, namespace: 'coordination', closeClient: false })
  })
}
