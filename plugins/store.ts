import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { openStore } from '../core/backends/open.js'
import type { OpenStore } from '../core/backends/types.js'
import { InvalidOption } from '../core/common/errors.js'
import { assertOneStore, storeChecks, storeDefaults, type StoreOptions } from '../core/store/options.js'
import type { Coordination } from '../core/store/store.js'
import { installGuardHooks } from './guard/index.js'
import { bootLimitOf, closeWithApp, watchForTelemetry } from './lifecycle.js'
import { type Misplaced, readPluginOptions } from './options.js'
import { addDatabase } from './postgres.js'
import { defaultSource, registerClients } from './redis.js'

declare module 'fastify' {
  interface FastifyInstance {
    coordination: Coordination
  }
}

const stores = new WeakMap<Coordination, OpenStore>()

export function findStore (app: FastifyInstance): OpenStore | undefined {
  return stores.get(app.coordination)
}

/** Gives the store in `app`'s scope. If there is none, the error names `pluginName` as the one that needs it. */
export function storeOf (app: FastifyInstance, pluginName: string): OpenStore {
  const open = findStore(app)
  if (open !== undefined) return open
  throw new InvalidOption(`${pluginName} needs the store. Put \`await app.register(storePlugin, { redis })\` or the `
    + 'default plugin before it, in the same scope or an outer one.')
}

export const misplacedInStore: Misplaced = {
  keyPrefix: 'would not keep apps apart here. Write "namespace", or put it inside "redis".'
}

async function addStore (app: FastifyInstance, options: StoreOptions): Promise<void> {
  const settings = readPluginOptions(options, storeChecks, storeDefaults, misplacedInStore)
  assertOneStore(settings)
  if (Object.hasOwn(app, 'coordination')) {
    throw new InvalidOption('The store is already registered in this scope. Register a second one inside a plugin of '
      + 'its own.')
  }
  if (settings.store === undefined) settings.redis ??= defaultSource(app, options)

  const startedAt = performance.now()
  watchForTelemetry(app)
  const open = await openStore(app.log, settings, bootLimitOf(app))
  const { store } = open
  closeWithApp(app, store)
  await registerClients(app, open.connections)
  await addDatabase(app, store, settings, startedAt)

  const coordination: Coordination = {
    kind: store.kind, health: () => store.health(), instances: () => store.instances()
  }
  stores.set(coordination, open)
  app.decorate('coordination', coordination)
  installGuardHooks(app, store.lifecycle)
}

/** Adds `app.coordination`: the store, in memory or on Redis, that the other plugins use. */
export const storePlugin: FastifyPluginAsync<StoreOptions> = fp(addStore, {
  name: 'fastify-coordination-store',
  fastify: '5.x'
})
