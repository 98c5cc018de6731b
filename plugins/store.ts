import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { InvalidOption } from '../core/common/errors.js'
import { installGuardHooks } from './guard/index.js'
import { readPluginOptions } from '../core/common/options.js'
import { detectTelemetry } from '../core/common/telemetry.js'
import { now } from '../core/runtime/clock.js'
import { storeChecks, storeDefaults, type StoreOptions } from '../core/store/options.js'
import { connectStore } from '../core/store/redis/boot.js'
import { pingAll } from '../core/store/redis/ping.js'
import { closeWithApp } from './shutdown.js'
import { defaultSource } from './redis.js'
import { Store } from '../core/runtime/runtime.js'

export interface Health {
  /** Whether the store ran a script that writes within `storeTimeout`. */
  ok: boolean
  latencyMs: number
}

/** The store that the helpers share. */
export interface Coordination {
  readonly kind: 'memory' | 'redis'
  /** Never rejects. */
  health (): Promise<Health>
}

declare module 'fastify' {
  interface FastifyInstance {
    coordination: Coordination
  }
}

const stores = new WeakMap<Coordination, Store>()

/** The store in `app`'s scope, for the plugin called `user`. */
export function storeOf (app: FastifyInstance, user: string): Store {
  const store = stores.get(app.coordination)
  if (store !== undefined) return store
  throw new InvalidOption(`${user} needs the store. Put \`await app.register(storePlugin, { redis })\` or the default plugin before it, in the same scope or an outer one.`)
}

async function health (store: Store): Promise<Health> {
  const start = now()
  const ok = !store.lifecycle.closed && (store.redis === undefined || await pingAll(store.redis).then(() => true, () => false))
  return { ok, latencyMs: Math.round((now() - start) * 100) / 100 }
}

/** Adds `app.coordination`: the store, in memory or on Redis, that the other plugins stand on. */
export const storePlugin: FastifyPluginAsync<StoreOptions> = fp(async (app: FastifyInstance, options: StoreOptions) => {
  const settings = readPluginOptions(app.log, options, storeChecks, storeDefaults)
  if (Object.hasOwn(app, 'coordination')) {
    throw new InvalidOption('The store is already registered in this scope. Register a second one inside a plugin of its own.')
  }
  const source = settings.redis ?? defaultSource(app, options)

  const store = new Store(app.log, settings.closeTimeout)
  closeWithApp(app, store)
  detectTelemetry(app)
  if (source !== false) await connectStore(app, store, source, settings)

  const coordination: Coordination = { kind: source === false ? 'memory' : 'redis', health: () => health(store) }
  stores.set(coordination, store)
  app.decorate('coordination', coordination)
  installGuardHooks(app)
}, { name: 'fastify-coordination-store', fastify: '5.x' })
