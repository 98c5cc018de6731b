// Writes titles.json, with titles from the options and from `configure`, and a consumer that is behind:
// `npx tsx test/format/capture-titles.ts <commit>`.
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { writeFixture } from './fixtures.js'
import { boot, LONG } from './scenario.js'
import { snapshot } from './snapshot.js'

const server = await startRedis()
const app = await boot(server)
const queue = app.createTitleQueue('titles', {
  hold: LONG,
  idleTimeout: LONG,
  history: LONG,
  maxHistory: 6,
  units: { pixel: ['p1'], iPhone: ['i1'], watch: ['w1'] }
})
const consumer = queue.consume('bot', () => Promise.reject(new Error('Not yet')))

await queue.configure('tablet', { units: ['t1', 't2'] })
await queue.configure('licence', { capacity: 2 })
await queue.configure('watch', { units: ['w1', 'w2'] })
for (const userId of ['holds', 'waits']) await queue.request({ userId, titleId: 'iPhone' })
await queue.request({ userId: 'plain', titleId: 'unlisted' })
await until(async () => (await queue.consumers())[0]?.lastError)
await consumer.stop()

const captured = {
  list: await queue.list(),
  history: await queue.history(),
  keys: await snapshot(server.client({ protocol: 2 }), '*}:title-queue:*:titles')
}
writeFixture('titles', JSON.stringify(captured, (name, value) => name === 'remainingMs' ? undefined : value, 2))
await server.stop()
process.exit()
