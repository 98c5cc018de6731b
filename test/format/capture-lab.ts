// Writes lab.json, with a title queue of format 2: `npx tsx test/format/capture-lab.ts <commit>`.
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { writeFixture } from './fixtures.js'
import { boot, LONG } from './scenario.js'
import { snapshot } from './snapshot.js'

const server = await startRedis()
const app = await boot(server)
const queue = app.createTitleQueue('lab', {
  hold: LONG,
  ttl: LONG,
  idleTimeout: LONG,
  holderIdleTimeout: LONG,
  cooldown: LONG,
  history: LONG,
  concurrency: 2,
  units: { pixel: ['p1', 'p2', 'p3', 'é'], tv: ['t1'] },
  cleanup: ({ userId }) => userId === 'stuck' ? Promise.reject(new Error('No answer')) : new Promise(() => {})
})
queue.consume('bot', ({ type }) => type === 'ended' && Promise.reject(new Error('Not yet')))

await queue.pause({ unit: 'é', reason: 'cracked' })
for (const userId of ['stuck', 'cleaning']) await queue.run({ userId, titleId: 'pixel', data: { userId } }, () => {})
for (const [turnId, priority] of [['holds', 0], ['low', -7], ['plain', 0], ['high', 7]] as const) {
  await queue.request({ userId: 'zoë', titleId: 'pixel', turnId }, { priority })
}
await queue.configure('tv', { units: ['t1', 't2'], capacity: 1 })
await queue.pause({ titleId: 'tv', reason: 'update' })
await until(async () => (await queue.list()).titles[0].units[1].state === 'cleaning')
await until(async () => (await queue.consumers())[0]?.lastError)

const captured = {
  list: await queue.list(),
  line: await queue.line('pixel'),
  history: await queue.history(),
  consumers: await queue.consumers(),
  keys: await snapshot(server.client({ protocol: 2 }), '*}:title-queue:*:lab')
}
const json = JSON.stringify(captured, (name, value) => name === 'remainingMs' ? undefined : value, 2)
writeFixture('lab', json)
await server.stop()
process.exit()
