// The HTTP contenders. Those of one row serve the same route with the same handler.

import Fastify from 'fastify'
import { connect, importSuite, suiteApp } from './connections.js'
import { hello, limiters, userOf } from './limiters.js'

const DAY = 86_400_000

let payments = 0
const pay = async (request) => ({ payment: ++payments, amount: request.body.amount })
const claimedUser = (request) => (request.body ?? request.query).userId
const users = (count) => Array.from({ length: count }, (_, index) => `user-${index}`)

async function titleApp (settings, options) {
  const { titleRoutes } = await importSuite()
  const app = await suiteApp(settings)
  await app.register(titleRoutes, { ...options, user: claimedUser, showHolder: true })
  return app
}

const servers = {
  bare: () => Fastify().get('/', hello).post('/pay', pay),

  async unguarded (settings) {
    return (await suiteApp(settings)).get('/', hello).post('/pay', pay)
  },

  async dedupe (settings) {
    const app = await suiteApp(settings)
    return app.post('/pay', { preHandler: app.dedupe.idempotent({ scope: userOf }) }, pay)
  },

  async '@node-idempotency/core' ({ url }) {
    const { Idempotency } = await import('@node-idempotency/core')
    const { RedisStorageAdapter } = await import('@node-idempotency/storage-adapter-redis')
    const storage = new RedisStorageAdapter({ url })
    await storage.connect()
    const idempotency = new Idempotency(storage, { cacheTTLMS: DAY })
    return Fastify().decorateRequest('claim', null).post('/pay', {
      async preHandler (request, reply) {
        const claim = { method: request.method, path: request.url, headers: request.headers, body: request.body }
        const kept = await idempotency.onRequest(claim)
        if (kept) return reply.code(kept.additional.status).type(kept.additional.type).send(kept.body)
        request.claim = claim
      },
      // Like ours, it stores the response before the client has it.
      async onSend (request, reply, body) {
        if (request.claim)
          await idempotency.onResponse(request.claim, {
            body,
            additional: { status: reply.statusCode, type: reply.getHeader('content-type') }
          })
        return body
      }
    }, pay)
  },

  ...limiters,

  async line ({ waiting, ...settings }) {
    const app = await titleApp({ ...settings, titleQueue: { hold: '1h', idleTimeout: '1h' } }, { rateLimit: false })
    await app.ready()
    const turns = ['holder', ...users(waiting)].map((userId) => ({ userId, titleId: 'A' }))
    while (turns.length > 0) await Promise.all(turns.splice(0, 200).map((turn) => app.titleQueue.request(turn)))
    return app
  },

  /** Finds a position among the first `reach` of a list. Beyond them it knows none. */
  async 'plain route' ({ waiting, reach, ...settings }) {
    const client = await connect(settings)
    await client.multi().set('holder:A', 'holder').del('line:A').rpush('line:A', users(waiting)).exec()
    return Fastify().get('/check-access', async ({ query: { userId, titleId } }) => {
      const [currentHolder, line] = await Promise.all([
        client.get(`holder:${titleId}`),
        client.lrange(`line:${titleId}`, 0, reach - 1)
      ])
      return {
        status: currentHolder === userId ? 'granted' : 'waiting',
        titleId,
        currentHolder,
        position: line.indexOf(userId) + 1 || null
      }
    })
  },

  async titles (settings) {
    const client = await connect(settings)
    const app = await titleApp(settings, {})
    return app.get('/ping', async () => ({ answer: await client.ping() }))
  }
}

export async function start (settings) {
  const app = await servers[settings.library](settings)
  await app.listen({ host: '127.0.0.1', port: 0 })
  return { port: () => app.server.address().port }
}
