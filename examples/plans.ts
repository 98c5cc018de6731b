// A SaaS plan: a burst, a minute and a billing month, charged all or none, and a cap on concurrent requests.
import { Type } from '@sinclair/typebox'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { userOf } from './pretend-sign-in.js'
import { answer, userParams } from './schemas.js'

const free = { burst: 5, minute: 20, month: 1000, concurrent: 2 }
const pro = { burst: 50, minute: 600, month: 100_000, concurrent: 20 }

// A real app has these from its database.
const planOf = (request: FastifyRequest): typeof free => userOf(request).id === 'acme' ? pro : free
const subscribedAt = '2025-01-31T09:30:00Z'

const schema = {
  tags: ['plans'],
  summary: 'Search, within the limits of a plan',
  description: 'The user "acme" has the larger plan. The response headers show what is left.',
  params: userParams,
  response: { 200: answer('The plan allows the search.', { results: Type.Array(Type.String()) }, { results: [] }) }
}

export async function plans (app: FastifyInstance): Promise<void> {
  const key = (request: FastifyRequest): string => `plan:${userOf(request).id}`

  const quota = app.quotas.guard({
    key,
    limits (request) {
      const { burst, minute, month } = planOf(request)
      return {
        burst: { algorithm: 'bucket', limit: burst, window: '5s' },
        minute: { algorithm: 'sliding', limit: minute, window: '1m' },
        month: { algorithm: 'calendar', limit: month, period: 'month', anchor: subscribedAt }
      }
    },
    headers: 'both',
    cacheRefusals: '5s'
  })
  // A request that this one turns away is refunded to the quota.
  const cap = app.locks.guard({ key, permits: (request) => planOf(request).concurrent, statusCode: 429 })

  app.get('/search/:userId', { schema, preHandler: [quota, cap] }, async () => ({ results: [] }))
}
