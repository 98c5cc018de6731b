import Fastify, { type FastifyInstance } from 'fastify'
import type { Test } from 'tap'
import { createTitleClient } from '../../client/index.js'
import coordination, { type TitleQueueOptions, titleRoutes, type TitleRoutesOptions } from '../../index.js'
import { until } from '../support/until.js'

interface Serving {
  queue?: TitleQueueOptions
  routes?: Partial<TitleRoutesOptions>
  redis?: string | false
  port?: number
  setup?: (app: FastifyInstance) => unknown
}

export async function serve (t: Test, { queue, routes = {}, redis = false, port = 0, setup }: Serving = {}) {
  const app = Fastify({ forceCloseConnections: true })
  t.teardown(() => app.close())
  const answers: string[] = []
  app.addHook(
    'onResponse',
    async (request, reply) => void answers.push(`${request.routeOptions.url} ${reply.statusCode}`)
  )
  await app.register(coordination, { redis, titleQueue: queue })
  setup?.(app)
  await app.register(titleRoutes, { user: 'trusted', ...routes })
  const baseUrl = await app.listen({ host: '127.0.0.1', port })
  const inLine = (count: number) => until(async () => (await app.titleQueue.line('A')).length === count)
  return {
    app,
    queue: app.titleQueue,
    baseUrl,
    port: Number(new URL(baseUrl).port),
    client: createTitleClient({ baseUrl }),
    answers,
    inLine
  }
}
