// A lock that outlives the request that took it. Its handle frees it, on any instance.
import { type FastifyPluginAsyncTypebox, Type } from '@fastify/type-provider-typebox'
import { answer } from './schemas.js'

const lock = {
  tags: ['manual lock'],
  summary: 'Take a lock for 10 s',
  body: Type.Object({ key: Type.String() }, { examples: [{ key: 'report' }] }),
  response: {
    200: answer('A handle, if the lock was free.', { locked: Type.Boolean(), handle: Type.Optional(Type.String()) }, {
      locked: true, handle: 'WyJtYW51YWw6cmVwb3J0Ii'
    })
  }
}

const unlock = {
  tags: ['manual lock'],
  summary: 'Free a lock by its handle',
  description: 'Nobody can guess a handle, so paste the one that /lock gave you. Any other text frees nothing.',
  body: Type.Object({ handle: Type.String() }, { examples: [{ handle: 'the handle from /lock' }] }),
  response: { 200: answer('Whether the handle still held its lock.', { unlocked: Type.Boolean() }, { unlocked: true }) }
}

export const manualLock: FastifyPluginAsyncTypebox = async (app) => {
  app.post('/lock', { schema: lock }, async (request) => {
    // The prefix keeps callers away from the other scenarios' locks.
    const lease = await app.locks.tryAcquire(`manual:${request.body.key}`, { ttl: '10s', renew: false })
    return lease === null ? { locked: false } : { locked: true, handle: lease.handle }
  })

  app.post('/unlock', { schema: unlock }, async (request) => {
    const lease = await app.locks.restore(request.body.handle)
    return { unlocked: await lease?.release() ?? false }
  })
}
