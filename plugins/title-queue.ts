import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { describe, InvalidOption } from '../core/common/errors.js'
import { knownOptions, label } from '../core/common/options.js'
import { storeOf } from './store.js'
import { Driver } from '../core/title-queue/driver.js'
import { toTitle } from '../core/title-queue/input.js'
import { setInternals } from '../core/title-queue/internals.js'
import { queueChecks, readQueueOptions } from '../core/title-queue/options.js'
import { createHelper } from '../core/title-queue/queue.js'
import { repeatableCalls } from '../core/title-queue/repeats.js'
import type { TitleQueue, TitleQueueOptions } from '../core/title-queue/types.js'

declare module 'fastify' {
  interface FastifyInstance {
    titleQueue: TitleQueue
    /** Another queue, which shares nothing with the others. Instances that use the same name share it. */
    createTitleQueue (name: string, options?: TitleQueueOptions): TitleQueue
  }
}

/** The name of `app.titleQueue` in the store. */
const DEFAULT_NAME = 'default'

/** Adds `app.titleQueue` with these options, and `app.createTitleQueue`. */
export const titleQueuePlugin: FastifyPluginAsync<TitleQueueOptions> = fp(async (app: FastifyInstance, options: TitleQueueOptions) => {
  const store = storeOf(app, 'titleQueuePlugin')
  const drivers = new Map<string, Driver>()
  let ready = false

  function createTitleQueue (name: string, given?: TitleQueueOptions): TitleQueue {
    if (drivers.has(label(name, 'name'))) throw new InvalidOption(`There is already a title queue named ${describe(name)}`)
    const settings = readQueueOptions(given)
    const driver = new Driver(store, name, settings)
    const queue = createHelper(store, driver, settings)
    setInternals(queue, {
      ...repeatableCalls(driver, settings),
      name,
      store,
      extendable: settings.maxHold !== undefined,
      toTitle: (titleId) => toTitle(titleId, settings.titles),
      onActivity: (listener) => driver.onActivity(listener)
    })
    drivers.set(name, driver)
    if (ready) void driver.start()
    return queue
  }

  app.decorate('titleQueue', createTitleQueue(DEFAULT_NAME, knownOptions(app.log, options, queueChecks)))
  app.decorate('createTitleQueue', createTitleQueue)
  // Not sooner, since `prepare` and `onChange` may rely on plugins that are still loading.
  app.addHook('onReady', async () => {
    ready = true
    await Promise.all(Array.from(drivers.values(), (driver) => driver.start()))
  })
}, { name: 'fastify-coordination-title-queue', fastify: '5.x' })
