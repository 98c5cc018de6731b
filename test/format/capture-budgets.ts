// Writes budgets.json, with unnamed fixed windows and calendars: `npx tsx test/format/capture-budgets.ts <commit>`.
import { startRedis } from '../support/redis.js'
import { writeFixture } from './fixtures.js'
import { boot, LONG } from './scenario.js'
import { snapshot } from './snapshot.js'

const server = await startRedis()
const { quotas } = await boot(server)

/** Makes the takes in one batch, and gives each with its `resetAt`. */
function takeAll (takes: [key: string, options: object][]) {
  return Promise.all(takes.map(async ([key, options]) => {
    const { allowed, resetAt } = await quotas.take(key, options)
    if (!allowed) throw new Error(`The take of ${key} was refused`)
    return { key, options, resetAt }
  }))
}

const windows = await takeAll([
  ['round', { limit: 10, window: LONG, cost: 7 }],
  ['odd', { limit: 10, window: 1_500_000_000_001, cost: 7 }],
  ['large', { limit: 2 ** 52 + 3, window: LONG, cost: 2 ** 52 }]
])

/** The first release has nothing but unnamed fixed windows. */
async function laterBudgets () {
  const day = { algorithm: 'calendar', limit: 10, period: 'day' }
  const month = { ...day, period: 'month', anchor: '2026-01-31T09:30' }
  const calendars = await takeAll(['Asia/Kolkata', 'Asia/Calcutta'].flatMap((timeZone, index) => [
    [`day in ${timeZone}`, { ...day, timeZone, cost: 7 }],
    [`month in ${timeZone}`, { limits: { 'a plan, @1': { ...month, timeZone, cost: 7 } } }],
    ['day in both', { ...day, timeZone, cost: 3 + index }]
  ]))
  await takeAll([
    ['crowded', { limit: 10, window: LONG, cost: 7 }],
    ...Array.from({ length: 64 }, (_, i) => ['crowded', { limits: { [i]: { limit: 10, window: LONG } } }])
  ])
  return { calendars }
}

const later = process.argv[2] === '8f4e9c3' ? {} : await laterBudgets()
const keys = await snapshot(server.client({ protocol: 2 }), '*}:quota*')
writeFixture('budgets', JSON.stringify({ windows, ...later, keys }, null, 2))
await server.stop()
process.exit()
