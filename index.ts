import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { storePlugin } from './plugins/store/index.js'
import type { StoreOptions } from './plugins/store/options.js'

/** The store's options, and each other plugin's under its name. */
export interface CoordinationOptions extends StoreOptions {
}

/** Registers the store, locks, duplicate requests, quotas and the title queue. It adds no route. */
const coordination: FastifyPluginAsync<CoordinationOptions> = fp(async (app: FastifyInstance, options: CoordinationOptions) => {
  const { ...store } = options
  await app.register(storePlugin, store)
}, { name: 'fastify-coordination', fastify: '5.x' })

export default coordination

export type { Duration } from './plugins/core/durations.js'
export { type CoordinationError, errorCodes } from './plugins/core/errors.js'
export type { Key } from './plugins/core/keys.js'

export { type Coordination, type Health, storePlugin } from './plugins/store/index.js'
export type { StoreOptions } from './plugins/store/options.js'
