// Writes limits.json, with named budgets and a waiter: `npx tsx test/format/capture-limits.ts <commit>`.
import { ignore } from '../../core/common/promises.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { writeFixture } from './fixtures.js'
import { boot, LIMITS, PACED } from './scenario.js'
import { snapshot } from './snapshot.js'

const server = await startRedis()
const redis = server.client({ protocol: 2 })
const { quotas } = await boot(server, { locks: { ttl: '50 years' } })

await quotas.take('plan', { limits: LIMITS })
await (await quotas.take('plan', { limits: LIMITS })).settle({ 'débt: 1': 2 ** 50 })
await quotas.take('paced', PACED)
quotas.take('paced', { ...PACED, wait: Infinity }).catch(ignore)
await until(async () => (await redis.keys('*:quota-line:*')).length > 0)

const captured = { plan: await quotas.peek('plan', { limits: LIMITS }), keys: await snapshot(redis, '*}:quota*') }
writeFixture('limits', JSON.stringify(captured, null, 2))
await server.stop()
process.exit()
