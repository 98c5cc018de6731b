// Writes line.json, with two queues whose tasks are running: `npx tsx test/format/capture-line.ts <commit>`.
import Fastify from 'fastify'
import coordination from '../../index.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { writeFixture } from './fixtures.js'
import { snapshot } from './snapshot.js'

const server = await startRedis()
const app = Fastify()
await app.register(coordination, { redis: server.url })
await app.ready()
const turn = (userId: string, titleId = 'pixel') => ({ userId, titleId })
const TERMS = {
  hold: '18000d',
  maxHold: '36000d',
  idleTimeout: false,
  prepareTimeout: '18000d',
  capacity: 2
} as const

// The task of this queue has lapsed by the time that the fixture is opened.
const died = app.createTitleQueue('died', {
  ...TERMS, ttl: '2s', prepare: ({ userId }) => userId === 'holds' || new Promise(() => {})
})
await died.request(turn('holds'))
const hold = await died.check(turn('holds'), { wait: '20s' })
for (const userId of ['prepares', 'waits', 'kicked', 'last']) await died.request({ ...turn(userId), data: { userId } })
await until(async () => (await died.list()).titles[0].preparing.length === 1)
await died.request(turn('ready', 'tv'))
await died.request(turn('idles'), { idleTimeout: '3s' })
await died.kick(turn('kicked'))

// The task of this one is still running then.
const fence = await new Promise((resolve) => {
  const prepare = (_turn, task) => new Promise(() => resolve(task.fence))
  void app.createTitleQueue('running', { ...TERMS, ttl: '18000d', prepare }).request(turn('ana'))
})

const keys = await snapshot(server.client({ protocol: 2 }), '*:title-queue:*')
writeFixture('line', JSON.stringify({ terms: TERMS, hold, line: await died.line('pixel'), fence, keys }, null, 2))
await server.stop()
process.exit()
