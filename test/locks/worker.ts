// An instance that takes locks when its parent says so, and reports what becomes of them.
import Fastify from 'fastify'
import coordination from '../../index.js'

const app = Fastify()
await app.register(coordination, { redis: process.env.REDIS_URL })

process.on('message', async ({ key, options }) => {
  const lease = await app.locks.acquire(key, options)
  lease.signal.addEventListener('abort', async () => {
    const extended = await lease.extend().catch((error) => error.code)
    process.send({ event: 'lost', code: lease.signal.reason.code, extended, released: await lease.release() })
  })
  // Last, since the parent may freeze this process at once.
  process.send({ event: 'granted', fence: lease.fence })
})
process.send({ event: 'ready' })
