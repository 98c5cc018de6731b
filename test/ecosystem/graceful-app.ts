// An app that closes with close-with-grace, and whose one request ends only after the signal has come.
import closeWithGrace from 'close-with-grace'
import Fastify from 'fastify'
import coordination from '../../index.js'
import { listen } from '../support/listen.js'

const app = Fastify()
await app.register(coordination, { redis: process.env.REDIS_URL, locks: { ttl: '10 minutes' } })

const closing = new Promise<void>((resolve) => app.addHook('preClose', async () => resolve()))
app.post(
  '/work',
  { preHandler: app.locks.guard({ key: () => 'work', wait: '5 minutes' }) },
  async (_request, reply) => {
    process.send?.('working')
    await closing
    reply.header('connection', 'close')
    return 'done'
  }
)
await app.locks.acquire('held')

closeWithGrace({ delay: 60_000 }, () => app.close())
console.log(await listen(app))
