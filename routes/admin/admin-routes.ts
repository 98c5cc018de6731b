import type { FastifyInstance, FastifyRequest } from 'fastify'
import { describe } from '../../core/common/errors.js'
import type { Queue } from '../../core/title-queue/queue.js'
import { meterOf } from '../../plugins/quotas/index.js'
import { storeOf } from '../../plugins/store.js'
import { httpError } from '../shared/refusals.js'
import { CHANGES } from './actions.js'
import type { Action } from './activity.js'
import {
  AdminInstancesResponseSchema, AdminOverviewResponseSchema, AdminSessionResponseSchema
} from './api/console-schemas.js'
import { addLockRoutes } from './api/lock-routes.js'
import { readOverview } from './api/overview.js'
import { addQueueRoutes } from './api/queue-routes.js'
import { addQuotaRoutes } from './api/quota-routes.js'
import { addRequestRoutes } from './api/request-routes.js'
import { addSteeringRoutes } from './api/steering-routes.js'
import { type AdminRoutesOptions, readAdminOptions } from './options.js'
import { Admin, adminPlugin } from './scope.js'

const QUEUE_PATH = '/api/queues/:queue'

async function serveConsole (scope: FastifyInstance, options: AdminRoutesOptions): Promise<void> {
  const open = storeOf(scope, 'adminRoutes')
  const { store } = open
  const { queues, ...settings } = readAdminOptions(scope, options)
  const shows = ({ target }: Action): boolean =>
    target.queue === undefined || queues.some(({ name }) => name === target.queue)
  // The suffix keeps OpenAPI operation IDs apart from those of titleAdminRoutes.
  const admin = await Admin.open(scope, open, { ...settings, shows, tag: 'admin', suffix: '_console' })

  function queueOf ({ params }: FastifyRequest): Queue {
    const { queue: name } = params as { queue: string }
    const queue = queues.find((one) => one.name === name)
    if (queue === undefined) throw httpError(404, `There is no queue ${describe(name)}`)
    return queue
  }

  const screens: string[] = []
  const addScreen = (screen: string, addRoutes: () => void): void => {
    screens.push(screen)
    admin.addPage(`/${screen}`, `show_${screen}`, `Show the console's screen of ${screen}`, { screen })
    addRoutes()
  }
  if (scope.hasDecorator('locks')) addScreen('locks', () => addLockRoutes(admin, scope.locks))
  if (scope.hasDecorator('dedupe')) addScreen('requests', () => addRequestRoutes(admin, scope.dedupe, store))
  const meter = meterOf(scope)
  if (meter !== undefined) addScreen('quotas', () => addQuotaRoutes(admin, meter))
  if (queues.length > 0) {
    addScreen('titles', () => [addQueueRoutes, addSteeringRoutes].forEach((add) => add(admin, QUEUE_PATH, queueOf)))
  }
  addScreen('activity', () => admin.addNews('/api', 'adminEvents', queues))
  admin.addPage('', 'showOverview', 'Show the console', { screen: '' })

  admin.app.get('/api/session', admin.route('read', {
    id: 'getSession', summary: 'Tell what the caller may see and do', answer: AdminSessionResponseSchema
  }, {}), async (request) => {
    const allowed = await Promise.allSettled(CHANGES.map(async (action) => settings.authorize(request, action)))
    return {
      screens,
      actions: CHANGES.filter((_, i) => allowed[i]?.status === 'fulfilled' && allowed[i].value === true),
      steps: store.database !== undefined,
      queues: queues.map(({ name, settings }) => ({ name, history: Boolean(settings.history) }))
    }
  })

  admin.app.get('/api/instances', admin.route('read', {
    id: 'listInstances', summary: 'List the instances', answer: AdminInstancesResponseSchema
  }, {}), async () => ({ instances: await store.instances() }))

  admin.app.get('/api/overview', admin.route('read', {
    id: 'getOverview', summary: 'Get the health and what needs attention', answer: AdminOverviewResponseSchema
  }, {}), async () => readOverview(store, queues))
}

/** Serves one console for locks, requests, quotas and titles: a page at `GET /`, and its routes under `/api`. */
export const adminRoutes = adminPlugin('fastify-coordination-admin-routes', serveConsole)
