import tap, { type Test } from 'tap'
import { memoryCounters, redisCounters, type Counters } from '../../examples/counters.js'
import { startRedis } from '../support/redis.js'

async function refusesStaleHolder (t: Test, stock: Counters): Promise<void> {
  const [earlier, later] = [1_800_000_000_000_001, 1_800_000_000_000_002]
  t.equal(await stock.read('sku', earlier), 0)
  t.equal(await stock.read('sku', later), 0)
  await t.rejects(stock.write('sku', earlier, 7), /later holder/)
  await stock.write('sku', later, 1)
  t.equal(await stock.read('sku', later), 1)
}

tap.test('a counter in memory refuses a holder that was overtaken', (t) => refusesStaleHolder(t, memoryCounters()))

tap.test('a counter in Redis refuses a holder that was overtaken', async (t) => {
  const redis = await startRedis()
  t.teardown(redis.stop)
  await refusesStaleHolder(t, redisCounters(redis.client(), 'sales'))
})
