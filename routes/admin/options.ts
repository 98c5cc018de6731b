import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import type { Key } from '../../core/common/keys.js'
import { boolean, callback, type Checks, refuse } from '../../core/common/options.js'
import type { Queue } from '../../core/title-queue/queue.js'
import { readPluginOptions } from '../../plugins/options.js'
import { behind, type TitleQueue } from '../../plugins/title-queue.js'
import { MISPLACED_HOOKS } from '../shared/isolation.js'
import { checkQueue, defaultQueue } from '../shared/queue.js'
import type { AdminChange, Authorize } from './access.js'
import type { AdminSettings } from './scope.js'

type PageHeaders = Record<string, string>

export interface AdminRoutesOptions {
  /** Whether the request may do `action`. Any answer but `true` is a 403. Required. */
  authorize: Authorize
  /** This is put before each route's path. Default: none. */
  prefix?: string
  /** The title queues to show. Default: all of the app's, also those that are created later. */
  queues?: readonly TitleQueue[] | undefined
  /** This is told of each change once it has been made, as for an audit trail. Its errors are logged. Default: none. */
  onAction?: ((request: FastifyRequest, change: AdminChange) => unknown) | undefined
  /** Names who acts, for the Activity screen and for a pause. Default: none, so changes have no name. */
  operator?: ((request: FastifyRequest) => Key | Promise<Key>) | undefined
  /** Gives headers that the page sends with each of its requests, such as the app's CSRF token. Default: none. */
  pageHeaders?: ((request: FastifyRequest, reply: FastifyReply) => PageHeaders | Promise<PageHeaders>) | undefined
  /** Whether @fastify/swagger lists the routes, which shows them to every reader of the document. Default: `false`. */
  openapi?: boolean | undefined
}

type Shared = 'openapi' | 'operator' | 'pageHeaders'

export interface TitleAdminRoutesOptions extends Pick<AdminRoutesOptions, 'prefix' | Shared> {
  /** Whether the request is an operator's. Any answer but `true` is a 403. Required. */
  authorize: (request: FastifyRequest) => boolean | Promise<boolean>
  /** The queue to serve. Default: `app.titleQueue`. */
  queue?: TitleQueue | undefined
}

type ConsoleSettings = Pick<AdminSettings, 'authorize' | 'onAction' | Shared> & { queues: readonly Queue[] }
type QueueSettings = Pick<TitleAdminRoutesOptions, 'authorize'> & Pick<AdminSettings, Shared> & { queue: Queue }

const sharedChecks: Checks<Pick<AdminSettings, Shared>> = {
  openapi: boolean,
  operator: callback<NonNullable<AdminSettings['operator']>>(),
  pageHeaders: callback<NonNullable<AdminSettings['pageHeaders']>>()
}
const sharedDefaults = { openapi: false, operator: undefined, pageHeaders: undefined }

const consoleChecks: Checks<ConsoleSettings> = {
  authorize: callback<Authorize>(),
  onAction: callback<NonNullable<AdminRoutesOptions['onAction']>>(),
  ...sharedChecks,
  queues (value, name) {
    if (!Array.isArray(value)) return refuse(name, 'an array of queues', value)
    return value.map((queue) => checkQueue(queue, name))
  }
}
const queueChecks: Checks<QueueSettings> = {
  authorize: callback<QueueSettings['authorize']>(), queue: checkQueue, ...sharedChecks
}

function needAuthorize (plugin: string, { authorize }: { authorize?: unknown }): void {
  if (authorize !== undefined) return
  throw new InvalidOption(`${plugin} needs the option "authorize": a function that is true for an operator's request.`)
}

export function readAdminOptions (app: FastifyInstance, options: AdminRoutesOptions): ConsoleSettings {
  needAuthorize('adminRoutes', options)
  const queues = app.hasDecorator('titleQueue') ? behind(app.titleQueue).siblings : []
  const defaults = { queues, onAction: undefined, ...sharedDefaults }
  return readPluginOptions(options, consoleChecks, defaults, MISPLACED_HOOKS)
}

export function readTitleAdminOptions (app: FastifyInstance, options: TitleAdminRoutesOptions): QueueSettings {
  needAuthorize('titleAdminRoutes', options)
  return readPluginOptions(options, queueChecks, { ...defaultQueue(app), ...sharedDefaults }, MISPLACED_HOOKS)
}
