// Runs 100,000 operations of each kind on distinct keys, lets them expire, and reports how much the heap grew.
import { setImmediate as nextPass, setTimeout as sleep } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import Fastify from 'fastify'
import coordination from '../../index.js'

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

const app = Fastify()
await app.register(coordination, { redis: process.env.REDIS_URL ?? false })
process.send({ event: 'ready' })

async function heapAfter (prefix, count) {
  for (let start = 0; start < count; start += 200) {
    await Promise.all(
      Array.from({ length: 200 }, (_, i) => `${prefix}${start + i}`).flatMap((key, i) => [
        i % 2 === 0
          ? app.locks.run(key, () => {})
          : app.locks.acquire(key, { ttl: 2000, renew: false, shared: i % 4 === 1 }),
        app.dedupe.run(key, () => key, { keep: i % 2 === 0 ? 0 : 500, ttl: 2000 }),
        app.quotas.take(key, { limit: 1, window: 500 }),
        app.quotas.take(`other ${key}`, { algorithm: i % 2 === 0 ? 'sliding' : 'bucket', limit: 1, window: 500 })
      ])
    )
    await nextPass()
  }
  await sleep(2500)
  // A late timer may have been overtaken by the first sleep's.
  await sleep(100)
  collectGarbage()
  return process.memoryUsage().heapUsed
}

const warm = await heapAfter('warm', 5000)
process.send({ event: 'done', growth: await heapAfter('key', 100_000) - warm })
