// An instance that takes locks when its parent says so, and reports what becomes of them.
import Fastify from 'fastify'
import coordination from '../../index.js'

const app = Fastify()
await app.register(coordination, { redis: process.env.REDIS_URL })

process.on('message', async ({ key, options }) => {
  const lease = await app.locks.acquire(key, options)
  process.send({ event: 'granted', fence: lease.fence })
  lease.signal.addEventListener('abort', async () => {
    const extended = await lease.extend().catch((error) => error.code)
    process.send({ event: 'lost', code: lease.signal.reason.code, extended, released: await lease.release() })
  })
})
process.send({ event: 'ready' })
