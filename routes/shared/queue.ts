// The queue that a set of routes serves.
import type { FastifyInstance } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import type { Check } from '../../core/common/options.js'
import type { Queue } from '../../core/title-queue/queue.js'
import { behind } from '../../plugins/title-queue.js'

/** Checks the `queue` option, which must be a queue that the title queue plugin made. */
export const checkQueue: Check<Queue> = (value) => {
  if (value === undefined) {
    throw new InvalidOption('The title routes need a queue. Register the default plugin or titleQueuePlugin before '
      + 'them, or pass "queue".')
  }
  return behind(value).queue
}

/** The default of the `queue` option. An app without the title queue plugin has none. */
export function defaultQueue (app: FastifyInstance): { queue?: Queue } {
  return app.hasDecorator('titleQueue') ? { queue: behind(app.titleQueue).queue } : {}
}

/** Keeps OpenAPI operation IDs unique in an app that serves several queues. */
export function operationSuffix (app: FastifyInstance, queue: Queue): string {
  return queue.face === app.titleQueue ? '' : `_${queue.name}`
}
