import tap from 'tap'
import { startRedis } from '../support/redis.js'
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
  testScenarios(t, a, b)
})
