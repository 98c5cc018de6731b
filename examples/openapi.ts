// The reference at /docs. Routes and guards describe themselves, so it needs only these two plugins.
import swagger from '@fastify/swagger'
import swaggerUi from '@fastify/swagger-ui'
import type { FastifyInstance } from 'fastify'
import fp from 'fastify-plugin'
import { addExamples } from './openapi-examples.js'

const info = {
  title: 'fastify-coordination example',
  version: '1.0.0',
  description: 'Open a route, and press **Try it out** and **Execute**. The examples need no typing. '
    + 'Go through a section from the top, since a route may build on the one before it.'
}

const tags = Object.entries({
  titles: 'Users queue for a title, which one device prepares for them',
  lab: 'The same routes for CI jobs, which get any free phone of a model',
  bot: 'A chat bot that hands out titles, and announces each turn',
  duplicates: 'Slow work that never runs twice at once for one ID',
  wallet: 'Top-ups, transfers and purchases that happen exactly once, in PostgreSQL',
  payment: 'A charge that is made at most once, with no database',
  webhook: 'An event that is handled until it succeeds once',
  'manual lock': 'A lock that outlives the request that took it',
  scan: 'A lock and a quota on one route',
  plans: 'A burst, a minute, a billing month and a cap on concurrent requests',
  'token budget': 'A streamed answer that pays for its real tokens',
  pacing: 'Outbound calls that keep to a provider\'s limit',
  gateway: 'An LLM gateway with a fallback, a provider\'s pause, priorities and a lock-out',
  'flash sale': '100 items that are never oversold',
  pool: 'A semaphore of three',
  'readers and writer': 'A lock that readers share, and that a writer has alone',
  leader: 'One instance leads, and another takes over when it stops'
}).map(([name, description]) => ({ name, description }))

export const openapi = fp(async (app: FastifyInstance) => {
  // The console and the playground have no tags, and so stay out.
  await app.register(swagger, { openapi: { openapi: '3.1.0', info, tags }, hideUntagged: true })
  await app.register(swaggerUi, { routePrefix: '/docs', transformSpecification: addExamples })
})
