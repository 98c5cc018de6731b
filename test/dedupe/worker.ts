// An instance whose handlers never end, for tests to kill.
import Fastify from 'fastify'
import coordination from '../../index.js'
import { ignore } from '../../core/common/promises.js'
import { listen } from '../support/listen.js'

const app = Fastify()
await app.register(coordination, { redis: process.env.REDIS_URL, dedupe: { scope: 'public', keep: '1h', ttl: '1s' } })
for (const rerun of [true, false]) {
  app.post(rerun ? '/webhook' : '/pay', { preHandler: app.dedupe.share({ rerun }) }, ({ url }) => {
    process.send?.(url)
    return new Promise(ignore)
  })
}
console.log(await listen(app))
