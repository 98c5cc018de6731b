import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fp from 'fastify-plugin'
import { routeApiOf } from '../../core/title-queue/route-api.js'
import { refuseIgnoredInput } from '../ignored-input.js'
import { operationSuffix } from '../queue.js'
import { Admin } from './scope.js'
import { pageFor } from './document.js'
import { readTitleAdminOptions, type TitleAdminRoutesOptions, withoutTrailingSlash } from './options.js'
import { addQueueRoutes, UNKNOWN_TITLE } from './queue-routes.js'
import * as schemas from './schemas.js'
import { addSteeringRoutes } from './steering-routes.js'
import { listingOf } from './title-listing.js'

async function serveQueue (scope: FastifyInstance, options: TitleAdminRoutesOptions): Promise<void> {
  const { authorize, openapi, queue } = readTitleAdminOptions(scope, options)
  const api = routeApiOf(queue)
  const suffix = operationSuffix(scope, queue)
  const admin = await Admin.open(scope, {
    authorize: (request) => authorize(request), openapi, tag: 'title admin', suffix
  })

  const html = pageFor({ history: api.hasHistory })
  admin.addPage('/', 'showTitleAdminPage', 'Show the operators\' page', html)
  admin.addEvents('/events', 'titleAdminEvents', api.store, () => [api])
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
    return listingOf(queue).title(params.titleId, { offset, limit })
  })
}

async function addTitleAdminRoutes (app: FastifyInstance, options: TitleAdminRoutesOptions): Promise<void> {
  await app.register(serveQueue, withoutTrailingSlash(options))
}

/** Serves one title queue to its operators: a live page at `GET /`, and routes to look at it and steer it. */
export const titleAdminRoutes: FastifyPluginAsync<TitleAdminRoutesOptions> = fp(addTitleAdminRoutes, {
  name: 'fastify-coordination-title-admin-routes',
  fastify: '5.x'
})
