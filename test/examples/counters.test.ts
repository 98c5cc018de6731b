import tap, { type Test } from 'tap'
import { memoryCounters, redisCounters, type Counters } from '../../examples/counters.js'
import { startRedis } from '../support/redis.js'

async function refusesStaleHolder (t: Test, stock: Counters): Promise<void> {
  const [earlier, later] = [1_800_000_000_000_001, 1_800_000_000_000_002]
  t.equal(await stock.read('sku', earlier), 0)
  t.equal(await stock.read('sku', later), 0)
  await t.rejects(stock.write({ id: 'sku', fence: earlier, value: 7 }), /later holder/)
  await stock.write({ id: 'sku', fence: later, value: 1 })
  t.equal(await stock.read('sku', later), 1)

  await t.rejects(stock.write({ id: 'other', fence: later, value: 5 }, { id: 'sku', fence: earlier, value: 0 }))
  t.equal(await stock.read('other', later), 0, 'a write of two rows is refused whole')
}

tap.test('a counter in memory refuses a holder that was overtaken', (t) => refusesStaleHolder(t, memoryCounters()))

tap.test('a counter in Redis refuses a holder that was overtaken', async (t) => {
  const redis = await startRedis()
  t.teardown(redis.stop)
  await refusesStaleHolder(t, redisCounters(redis.client(), 'sales'))
})
