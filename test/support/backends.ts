import { randomUUID } from 'node:crypto'
import Fastify, { type FastifyInstance } from 'fastify'
import tap, { type Test } from 'tap'
import coordination from '../../index.js'
import { memoryContents } from './memory.js'
import type { RedisServer } from './redis.js'
import { chosenTopologies, topologies, type Topology, type TopologyName } from './topologies.js'

export type Options = Parameters<typeof coordination>[1]

/** Adds routes and hooks, after the suite is registered and before the app is ready. */
export type Setup = (app: FastifyInstance) => unknown

/** A tuple for a literal `Count`, so that `const [a, b] = await backend.apps(t, 2)` is typed. */
type Apps<Count extends number, List extends FastifyInstance[] = []> = number extends Count
  ? FastifyInstance[]
  : List['length'] extends Count ? List : Apps<Count, [...List, FastifyInstance]>

const BOOKKEEPING = /^[^}]*\}:((redlock-)?fence$|receipt:|instances$|journal:|marker$|probe$)/

/** Makes apps on one topology. */
export class Backend {
  readonly name: TopologyName
  /** What `app.coordination.kind` is here. */
  readonly kind: 'memory' | 'redis'
  /** The servers that hold keys; none on memory. */
  readonly servers: RedisServer[]
  readonly #topology: Topology
  readonly #namespaces = new WeakMap<FastifyInstance, string>()
  /** On memory, the app through which `keys` found each key. */
  readonly #finders = new Map<string, FastifyInstance>()

  constructor (name: TopologyName, topology: Topology) {
    this.name = name
    this.kind = name === 'memory' ? 'memory' : 'redis'
    this.servers = topology.servers
    this.#topology = topology
  }

  /** `count` ready apps that share a fresh namespace and close when `t` ends. */
  async apps<Count extends number> (t: Test, count: Count, options: Options = {}, setup?: Setup): Promise<Apps<Count>> {
    const shared = { namespace: freshNamespace(), ...options }
    const apps: FastifyInstance[] = []
    while (apps.length < count) apps.push(await this.app(t, shared, setup))
    return apps as Apps<Count>
  }

  /** One ready app, on a fresh namespace unless `options` names one. It closes when `t` ends. */
  async app (t: Test, options: Options = {}, setup?: Setup): Promise<FastifyInstance> {
    const { disconnect, ...own } = this.#topology.connect()
    // An app has one store, so one that the test names takes the place of the topology's.
    const store = options.store ? {} : options.redis === undefined ? own : { ...own, store: undefined }
    const namespace = options.namespace ?? freshNamespace()
    const app = Fastify({ forceCloseConnections: true })
    this.#namespaces.set(app, namespace)
    t.teardown(() => app.close().finally(disconnect))

    await app.register(coordination, { ...store, ...options, namespace })
    await setup?.(app)
    await app.ready()
    return app
  }

  /** The namespace of `app`, with which a later app can join it. */
  namespace (app: FastifyInstance): string {
    const namespace = this.#namespaces.get(app)
    if (namespace === undefined) throw new Error('This app was not made by this backend')
    return namespace
  }

  /** What the store holds in the namespace of `app`, sorted, apart from fence counters and other bookkeeping. */
  async keys (app: FastifyInstance): Promise<string[]> {
    if (this.kind === 'memory') {
      const keys = [...this.#livesInMemory(app).keys()].sort()
      for (const key of keys) this.#finders.set(key, app)
      return keys
    }
    const { db = 0, keyPrefix = '' } = this.#topology.place ?? {}
    const lists = await Promise.all(this.servers.map((server) => {
      const client = server.client({ db })
      return client.keys(`${keyPrefix}${this.namespace(app)}:*`).finally(() => client.disconnect())
    }))
    return lists.flat().map((key) => key.slice(keyPrefix.length)).filter((key) => !BOOKKEEPING.test(key)).sort()
  }

  /** The milliseconds for which one of `keys` will last, which is not above 0 if it never expires. */
  async lifeOf (key: string): Promise<number> {
    const finder = this.#finders.get(key)
    if (finder !== undefined) return this.#livesInMemory(finder).get(key) ?? 0
    const lives = await Promise.all(this.servers.map((server) => {
      const client = server.client(this.#topology.place)
      return client.pttl(key).catch(() => 0).finally(() => client.disconnect())
    }))
    return Math.max(...lives)
  }

  #livesInMemory (app: FastifyInstance): Map<string, number> {
    return new Map(memoryContents(app).map(([name, life]) => [`${this.namespace(app)}:v1:{memory}:${name}`, life]))
  }
}

function freshNamespace (): string {
  return `test-${randomUUID().slice(0, 8)}`
}

/** Runs `suite` once on each topology. Every call starts its own servers, so a file makes one call. */
export function eachBackend (suite: (t: Test, backend: Backend) => unknown): void {
  // Run by itself, a file would get 30 seconds for all backends together.
  const timeout = Number(process.env.TAP_TIMEOUT ?? 300) * 1000
  tap.setTimeout(timeout)
  for (const name of chosenTopologies()) {
    tap.test(name, { timeout }, async (t) => {
      const topology = await topologies[name]()
      t.teardown(topology.stop)
      await suite(t, new Backend(name, topology))
    })
  }
}
