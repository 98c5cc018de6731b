import type { FastifyInstance } from 'fastify'
import { behind } from '../../plugins/title-queue.js'
import { refuseIgnoredInput } from '../shared/input.js'
import { operationSuffix } from '../shared/queue.js'
import { addQueueRoutes, UNKNOWN_TITLE } from './api/queue-routes.js'
import * as schemas from './api/schemas.js'
import { addSteeringRoutes } from './api/steering-routes.js'
import { withLine } from './api/title-listing.js'
import { readTitleAdminOptions, type TitleAdminRoutesOptions } from './options.js'
import { Admin, adminPlugin } from './scope.js'

async function serveQueue (scope: FastifyInstance, options: TitleAdminRoutesOptions): Promise<void> {
  const { authorize, queue, ...settings } = readTitleAdminOptions(scope, options)
  const admin = await Admin.open(scope, behind(queue.face).open, {
    ...settings,
    authorize: (request) => authorize(request),
    shows: ({ target }) => target.queue === queue.name,
    tag: 'title admin',
    suffix: operationSuffix(scope, queue)
  })

  const shown = { name: queue.name, history: Boolean(queue.settings.history) }
  admin.addPage('', 'showTitleAdminPage', 'Show the operators\' page', { queue: shown })
  admin.addNews('', 'titleAdminEvents', [queue])
  addQueueRoutes(admin, '', () => queue)
  addSteeringRoutes(admin, '', () => queue)

  admin.app.get('/titles/:titleId', admin.route('read', {
    id: 'getTitle',
    summary: 'Get a title with its holders and its line',
    answer: schemas.AdminTitleResponseSchema,
    refusals: UNKNOWN_TITLE
  }, {
    params: schemas.AdminTitleParamsSchema, querystring: schemas.AdminTitleQuerySchema
  }, refuseIgnoredInput(['userId'])), async ({ params, query: { offset, limit } }) => {
    return withLine(queue.controls, await queue.controls.summary(params.titleId), { offset, limit })
  })
}

/** Serves one title queue to its operators: a live page at `GET /`, and routes to look at it and steer it. */
export const titleAdminRoutes = adminPlugin('fastify-coordination-title-admin-routes', serveQueue)
