import tap from 'tap'
import { startRedis } from '../support/redis.js'
import { readFixture } from './fixtures.js'
import { boot, LIMITS, PACED } from './scenario.js'
import { load } from './snapshot.js'

const { plan, keys } = readFixture('3f0dea3', 'limits')

const server = await startRedis()
await load(server.client(), keys)
const app = await boot(server)
tap.teardown(() => app.close().finally(server.stop))

tap.test('every budget has what it had, and its debt still refuses', async (t) => {
  t.strictSame(await app.quotas.peek('plan', { limits: LIMITS }), plan)
  t.has(await app.quotas.take('plan', { limits: LIMITS }), { allowed: false, refusedBy: 'débt: 1' })
  t.has(await app.quotas.take('plan', { limits: { sliding: LIMITS.sliding } }), { allowed: true, remaining: 1 })
})

tap.test('a waiter keeps its place', async (t) => {
  t.has(await app.quotas.take('paced', { ...PACED, limit: 5 }), { allowed: false, remaining: 4 })
})

// No period lasts for decades, so only the budget's name is held fixed here.
tap.test('a calendar is stored under its period and the end of that', async (t) => {
  const month = { algorithm: 'calendar', limit: 5, period: 'month', timeZone: 'Asia/Tokyo', anchor: '2026-01-31' }
  const { resetAt } = await app.quotas.take('billed', { limits: { month } })
  const redis = server.client()
  const [key] = await redis.keys('*:quota-limits:billed')
  t.match(await redis.get(key), `calendar month@${resetAt} month`)
})
