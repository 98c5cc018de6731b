import type { FastifyInstance, FastifyPluginAsync, RouteGenericInterface } from 'fastify'
import fp from 'fastify-plugin'
import type { OpenStore } from '../core/backends.js'
import { describe } from '../core/common/errors.js'
import { callback, readOptions, refuse } from '../core/common/options.js'
import { now } from '../core/runtime/time.js'
import { routeApiOf } from '../core/title-queue/route-api.js'
import { queueChecks } from '../core/title-queue/options.js'
import { DEFAULT_QUEUE, TitleQueues } from '../core/title-queue/queues.js'
import type { TitleQueue as CoreTitleQueue, TitleQueueOptions, TurnRelease } from '../core/title-queue/types.js'
import { createGuard, type Guard, type GuardRequest } from './guard/index.js'
import { knownOptions } from './options.js'
import { storeOf } from './store.js'

export interface TitleGuardOptions<Route extends RouteGenericInterface = RouteGenericInterface> {
  /** Who must be holding which title, and with a `fence` by which grant. */
  turn: (request: GuardRequest<Route>) => TurnRelease | Promise<TurnRelease>
}

/** Lines of users who each hold a title for a while. */
export interface TitleQueue extends CoreTitleQueue {
  /** A `preHandler` that refuses with `NOT_HOLDER` unless that user holds the title now. */
  guard<Route extends RouteGenericInterface = RouteGenericInterface> (options: TitleGuardOptions<Route>): Guard
}

declare module 'fastify' {
  interface FastifyInstance {
    titleQueue: TitleQueue
    /** Another queue, which shares nothing with the others. Instances that use the same name share it. */
    createTitleQueue (name: string, options?: TitleQueueOptions): TitleQueue
  }
}

/** How long an app that has tasks to run may take to get ready before it is warned. */
const READY_WITHIN_MS = 5000

const stores = new WeakMap<TitleQueue, OpenStore>()

/** The store of a queue that this plugin made. Throws `INVALID_OPTION` for anything else. */
export function storeOfQueue (queue: TitleQueue): OpenStore {
  return stores.get(queue) ?? refuse('queue', 'app.titleQueue or a queue from app.createTitleQueue', queue)
}

/** The guard only checks the hold and does not keep it, so the hold may end while the handler runs. */
function titleGuard<Route extends RouteGenericInterface> (
  queue: CoreTitleQueue, options: TitleGuardOptions<Route>
): Guard {
  const { store, assertHolder } = routeApiOf(queue)
  const { turn } = readOptions(options, { turn: callback<TitleGuardOptions<Route>['turn']>() }, {})
  return createGuard<Route>(store.lifecycle, async (request) => assertHolder(await turn(request)))
}

const siblings = new WeakMap<TitleQueue, readonly TitleQueue[]>()

/** The queues of the plugin in `app`'s scope. The list grows with each that is created. */
export function queuesOf (app: FastifyInstance): readonly TitleQueue[] {
  return siblings.get(app.titleQueue) ?? []
}

async function addTitleQueue (app: FastifyInstance, options: TitleQueueOptions): Promise<void> {
  const open = storeOf(app, 'titleQueuePlugin')
  const queues = new TitleQueues(open.store, open.backends, 'app')
  const made: TitleQueue[] = []
  let ready = false

  function warnUnlessReady (name: string, task: string): void {
    if (ready) return
    app.log.warn(`fastify-coordination: title queue ${describe(name)} has a "${task}", but the app is not ready after `
      + `${READY_WITHIN_MS} ms and so may run no task. Call app.ready() or app.listen(), or in a worker use `
      + 'createCoordination from fastify-coordination/core.')
  }

  function createTitleQueue (name: string, given?: TitleQueueOptions): TitleQueue {
    const core = queues.create(name, given)
    const guard: TitleQueue['guard'] = (guardOptions) => titleGuard(core, guardOptions)
    const queue = Object.assign(core, { guard })
    stores.set(queue, open)
    made.push(queue)
    siblings.set(queue, made)
    const task = (['prepare', 'cleanup'] as const).find((option) => typeof given?.[option] === 'function')
    if (task !== undefined && !ready) {
      open.store.clock.alarm(() => warnUnlessReady(name, task)).set(now() + READY_WITHIN_MS)
    }
    return queue
  }

  app.decorate('titleQueue', createTitleQueue(DEFAULT_QUEUE, knownOptions(options, queueChecks)))
  app.decorate('createTitleQueue', createTitleQueue)
  // The queues start only now, since `prepare` and `onChange` may rely on plugins that load after this one.
  app.addHook('onReady', async () => {
    ready = true
    await queues.start()
  })
}

/** Adds `app.titleQueue` with these options, and `app.createTitleQueue`. */
export const titleQueuePlugin: FastifyPluginAsync<TitleQueueOptions> = fp(addTitleQueue, {
  name: 'fastify-coordination-title-queue',
  fastify: '5.x'
})
