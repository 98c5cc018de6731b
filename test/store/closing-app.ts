// Holds a lease and has a waiter, closes when told to, and must then exit by itself.
import Fastify from 'fastify'
import coordination from '../../index.js'

const app = Fastify()
await app.register(coordination, { redis: process.env.REDIS_URL, storeTimeout: 500 })
await app.locks.acquire('k')
app.get('/', { preHandler: app.locks.guard({ key: () => 'k', wait: '1h' }) }, async () => 'ok')
console.log(await app.listen({ host: '127.0.0.1', port: 0 }))

process.once('message', async () => {
  await app.close()
  process.disconnect()
})
