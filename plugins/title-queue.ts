import type { FastifyInstance, FastifyPluginAsync, RouteGenericInterface } from 'fastify'
import fp from 'fastify-plugin'
import type { OpenStore } from '../core/backends/types.js'
import { describe } from '../core/common/errors.js'
import { callback, isRecord, readOptions, refuse } from '../core/common/options.js'
import { now } from '../core/runtime/time.js'
import { queueChecks } from '../core/title-queue/options.js'
import type { Queue } from '../core/title-queue/queue.js'
import { DEFAULT_QUEUE, TitleQueues } from '../core/title-queue/queues.js'
import type { TitleQueue as CoreTitleQueue, TitleQueueOptions, TurnRelease } from '../core/title-queue/types.js'
import { createGuard, type Guard, type GuardDescription, type GuardRequest, UNAVAILABLE } from './guard/index.js'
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

/** The inside of a queue that users have, with the store that it is on. */
interface Behind {
  queue: Queue
  open: OpenStore
  /** All the queues of the same plugin, including those that are created later. */
  siblings: readonly Queue[]
}

const behindFaces = new WeakMap<object, Behind>()

/** Throws `INVALID_OPTION` for anything but a queue that this plugin made. */
export function behind (face: unknown): Behind {
  const found = isRecord(face) ? behindFaces.get(face) : undefined
  return found ?? refuse('queue', 'app.titleQueue or a queue from app.createTitleQueue', face)
}

const GUARD_DESCRIPTION: GuardDescription = {
  refusals: [
    { status: 403, code: 'NOT_HOLDER', meaning: 'The caller does not hold the title.' },
    { status: 404, code: 'UNKNOWN_TITLE', meaning: 'There is no such title.' },
    UNAVAILABLE.store
  ]
}

/** The guard only checks the hold and does not keep it, so the hold may end while the handler runs. */
function titleGuard<Route extends RouteGenericInterface> (queue: Queue, options: TitleGuardOptions<Route>): Guard {
  const { turn } = readOptions(options, { turn: callback<TitleGuardOptions<Route>['turn']>() }, {})
  const admit = async (request: GuardRequest<Route>): Promise<void> => queue.assertHolder(await turn(request))
  return createGuard<Route>(queue.store.lifecycle, admit, GUARD_DESCRIPTION)
}

async function addTitleQueue (app: FastifyInstance, options: TitleQueueOptions): Promise<void> {
  const open = storeOf(app, 'titleQueuePlugin')
  const queues = new TitleQueues(open.store, open.backends, 'app')
  let ready = false

  function warnUnlessReady (name: string, task: string): void {
    if (ready) return
    app.log.warn(`fastify-coordination: title queue ${describe(name)} has a "${task}", but the app is not ready after `
      + `${READY_WITHIN_MS} ms and so may run no task. Call app.ready() or app.listen(), or in a worker use `
      + 'createCoordination from fastify-coordination/core.')
  }

  function createTitleQueue (name: string, given?: TitleQueueOptions): TitleQueue {
    const queue = queues.create(name, given)
    behindFaces.set(queue.face, { queue, open, siblings: queues.all })
    const task = (['prepare', 'cleanup'] as const).find((option) => typeof given?.[option] === 'function')
    if (task !== undefined && !ready) {
      open.store.clock.alarm(() => warnUnlessReady(name, task)).set(now() + READY_WITHIN_MS)
    }
    const guard: TitleQueue['guard'] = (guardOptions) => titleGuard(queue, guardOptions)
    return Object.assign(queue.face, { guard })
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
