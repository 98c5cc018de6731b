// The queue that a set of routes serves.
import type { FastifyInstance } from 'fastify'
import { InvalidOption } from '../core/common/errors.js'
import type { Check } from '../core/common/options.js'
import { routeApiOf } from '../core/title-queue/route-api.js'
import { storeOfQueue, type TitleQueue } from '../plugins/title-queue.js'

/** Checks the `queue` option, which must be a queue that the title queue plugin made. */
export const checkQueue: Check<TitleQueue> = (value) => {
  if (value === undefined) {
    throw new InvalidOption('The title routes need a queue. Register the default plugin or titleQueuePlugin before '
      + 'them, or pass "queue".')
  }
  const queue = value as TitleQueue
  // This throws for anything that is not such a queue.
  storeOfQueue(queue)
  return queue
}

/** The default of the `queue` option. An app without the title queue plugin has none. */
export function defaultQueue (app: FastifyInstance): { queue?: TitleQueue } {
  return app.hasDecorator('titleQueue') ? { queue: app.titleQueue } : {}
}

/** Keeps OpenAPI operation IDs unique in an app that serves several queues. */
export function operationSuffix (app: FastifyInstance, queue: TitleQueue): string {
  return queue === app.titleQueue ? '' : `_${routeApiOf(queue).name}`
}
