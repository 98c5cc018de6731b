// A lock that outlives the request that took it. Its handle frees it, on any instance.
import { type FastifyPluginAsyncTypebox, Type } from '@fastify/type-provider-typebox'

export const manualLock: FastifyPluginAsyncTypebox = async (app) => {
  app.post('/lock', { schema: { body: Type.Object({ key: Type.String() }) } }, async (request) => {
    // The prefix keeps callers away from the other scenarios' locks.
    const lease = await app.locks.tryAcquire(`manual:${request.body.key}`, { ttl: '10s', renew: false })
    return lease === null ? { locked: false } : { locked: true, handle: lease.handle }
  })

  app.post('/unlock', { schema: { body: Type.Object({ handle: Type.String() }) } }, async (request) => {
    const lease = await app.locks.restore(request.body.handle)
    return { unlocked: await lease?.release() ?? false }
  })
}
