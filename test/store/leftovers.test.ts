import t from 'tap'
import { startProcess } from '../support/processes.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

t.setTimeout(300_000)

async function heapGrowth (t, env) {
  const app = await startProcess(t, new URL('./leftovers.ts', import.meta.url), env)
  await until(() => app.messages.length === 2 || !app.running, 120_000)
  return app.messages[1]?.growth ?? t.fail(app.output)
}

t.test('100,000 ended lock, dedupe and quota operations leave under 10 bytes each in memory', async (t) => {
  const growth = await heapGrowth(t, {})
  t.ok(growth < 1_000_000, `the heap grew by ${growth} bytes`)
})

t.test('and in Redis they leave only the fence counters and the list of instances', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const growth = await heapGrowth(t, { REDIS_URL: server.url })
  t.ok(growth < 1_000_000, `the heap grew by ${growth} bytes`)
  const client = server.client()
  const keys = await until(async () => {
    const found = (await client.keys('*')).filter((key) => !/:(instances|marker)$/.test(key))
    return found.every((key) => key.endsWith(':fence')) && found
  }, 30_000)
  t.equal(keys.length, 16)
})
