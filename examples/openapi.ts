// The suite's routes carry their own descriptions, so the docs page takes only these two plugins.
import swagger from '@fastify/swagger'
import swaggerUi from '@fastify/swagger-ui'
import type { FastifyInstance } from 'fastify'
import fp from 'fastify-plugin'

export const openapi = fp(async (app: FastifyInstance) => {
  await app.register(swagger, {
    openapi: { openapi: '3.1.0', info: { title: 'fastify-coordination example', version: '1.0.0' } },
    hideUntagged: true
  })
  await app.register(swaggerUi, { routePrefix: '/docs' })
})
