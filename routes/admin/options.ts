import type { FastifyInstance, FastifyRequest } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import { callback, type Checks } from '../../core/common/options.js'
import { readPluginOptions } from '../../plugins/options.js'
import type { TitleQueue } from '../../plugins/title-queue.js'
import { checkQueue, defaultQueue } from '../queue.js'

type Authorize = (request: FastifyRequest) => boolean | Promise<boolean>

export interface TitleAdminRoutesOptions {
  /** Whether the request is an operator's. Any answer but `true` is a 403. Required. */
  authorize: Authorize
  /** Put before each route's path. Default: none. */
  prefix?: string
  /** The queue to serve. Default: `app.titleQueue`. */
  queue?: TitleQueue | undefined
}

interface AdminSettings {
  authorize: Authorize
  queue: TitleQueue
}

const checks: Checks<AdminSettings> = { authorize: callback<Authorize>(), queue: checkQueue }

export function readAdminOptions (app: FastifyInstance, options: TitleAdminRoutesOptions): AdminSettings {
  if (options.authorize === undefined) {
    throw new InvalidOption('titleAdminRoutes needs the option "authorize": a function that is true for an '
      + 'operator\'s request.')
  }
  return readPluginOptions(app.log, options, checks, defaultQueue(app))
}
