import t from 'tap'
import { startApp } from '../support/apps.js'
import { ask } from '../support/redis.js'
import { startSentinel } from '../support/sentinel.js'
import { until } from '../support/until.js'

t.setTimeout(120_000)

t.test('a silent sentinel is passed over when grants, confirmations and wake-ups reconnect', async (t) => {
  const { nodes: [primary], sentinels, options, stop } = await startSentinel()
  t.teardown(stop)
  const app = await startApp(t, { redis: options, replicas: 1, storeTimeout: 10_000 })
  sentinels[0].freeze()
  for (const type of ['pubsub', 'normal']) await ask(primary, 'CLIENT', 'KILL', 'TYPE', type)

  t.equal(await app.locks.run('k', () => 'ran'), 'ran')
  t.ok(await until(async () => (await ask(primary, 'PUBSUB', 'CHANNELS', 'coord:*')).length === 2))
})
