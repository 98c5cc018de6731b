import { randomUUID } from 'node:crypto'
import Fastify, { type FastifyInstance } from 'fastify'
import tap, { type Test } from 'tap'
import * as current from '../../index.js'
import type { Options } from '../support/backends.js'
import { startProxy } from '../support/proxy.js'
import { startRedis } from '../support/redis.js'
import { loadRelease, type Suite } from '../support/release.js'

export type Version = 'release' | 'current'

/** Adds routes and plugins, which it takes from `suite` so that they are of the app's own version. */
export type Setup = (app: FastifyInstance, suite: Suite) => unknown

const suites: Record<Version, Suite> = { release: await loadRelease(), current }

export const server = await startRedis()
tap.setTimeout(300_000)
tap.teardown(server.stop)

/** Instances of either version that share one namespace, and close when `t` ends. */
export class Fleet {
  readonly namespace = `test-${randomUUID().slice(0, 8)}`
  readonly #t: Test

  constructor (t: Test) {
    this.#t = t
  }

  async start (version: Version, options: Options = {}, setup?: Setup): Promise<FastifyInstance> {
    const suite = suites[version]
    const app = Fastify()
    this.#t.teardown(() => app.close())
    await app.register(suite.default, { redis: server.url, namespace: this.namespace, closeTimeout: 0, ...options })
    await setup?.(app, suite)
    await app.ready()
    return app
  }

  /** After `die`, Redis hears nothing more from the instance, just as if it had been killed. */
  async startMortal (version: Version, options: Options = {}, setup?: Setup) {
    const proxy = await startProxy(server)
    this.#t.teardown(() => proxy.stop())
    const app = await this.start(version, { redis: proxy.url, storeTimeout: '2s', ...options }, setup)
    return { app, die: () => proxy.stop() }
  }
}

/** Runs `test` twice, with the versions in either role. */
export function bothWays (name: string, test: (t: Test, fleet: Fleet, a: Version, b: Version) => Promise<void>): void {
  for (const [a, b] of [['release', 'current'], ['current', 'release']] as const) {
    void tap.test(`${name} (${a}, then ${b})`, (t) => test(t, new Fleet(t), a, b))
  }
}

/** A point at which work stops until the test opens it. */
export class Gate {
  /** Resolves once the work has come to the gate. */
  readonly reached: Promise<void>
  readonly #opened: Promise<void>
  open!: () => void
  #reach!: () => void

  constructor () {
    this.reached = new Promise((resolve) => { this.#reach = resolve })
    this.#opened = new Promise((resolve) => { this.open = resolve })
  }

  pass (): Promise<void> {
    this.#reach()
    return this.#opened
  }
}

/** Resolves once the calls that `app` has made so far for the ID have reached Redis. The work must be in flight. */
export async function joined (app: FastifyInstance, id: string): Promise<void> {
  const refusal = await app.dedupe.run(id, () => 'no refusal').catch((error) => error.code)
  if (refusal !== 'FST_COORD_DUPLICATE') throw new Error(`The work for "${id}" is not in flight: ${refusal}`)
}
