import tap from 'tap'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { testScenarios } from './scenarios.js'
import { startExample } from './support.js'

tap.setTimeout(180_000)

tap.test('two example apps on one Redis', { timeout: 180_000 }, async (t) => {
  const redis = await startRedis()
  t.teardown(redis.stop)
  const [a, b] = await Promise.all([
    startExample(t, { REDIS_URL: redis.url }),
    startExample(t, { REDIS_URL: redis.url })
  ])
  t.notMatch(a.output, /its own wallet/)
  testScenarios(t, a, b)
})

tap.test('with only a REDIS_URL, the app says that its wallet is its own', { timeout: 180_000 }, async (t) => {
  const redis = await startRedis()
  t.teardown(redis.stop)
  const app = await startExample(t, { REDIS_URL: redis.url, DATABASE_URL: '' })
  await t.resolves(until(() => app.output.includes('Each instance has its own wallet')))
})
