import t from 'tap'
import { runRound } from './round.js'
import { faultsOf } from './table.js'
import { naiveDeployment } from './topologies.js'

t.setTimeout(600_000)
const seed = process.env.SEED ?? 'short'
// Longer than in the full run, since a machine that runs tests may be busy.
const ttl = 2000

const schedules = {
  single: [...faultsOf('single').keys()],
  'Sentinel with replicas': ['Sentinel failover', 'lost replies'],
  'Cluster with replicas': ['slot migration', 'Cluster failover'],
  Redlock: ['minority lost', 'app frozen', 'minority lost']
}

for (const [topology, schedule] of Object.entries(schedules)) {
  t.test(`no promise is broken on ${topology}`, async (t) => {
    const { report, operations, strikes } = await runRound({ seed, topology, schedule, ttl })
    t.equal(report, '')
    t.ok(operations > 100 && strikes.length > 0, `${operations} operations under ${strikes.length} faults`)
  })
}

t.test('the checker catches a plain SET NX lock whose holder is paused', async (t) => {
  const schedule = Array(6).fill('app frozen')
  const { violations, report } = await runRound({ seed, topology: 'single', deploy: naiveDeployment, schedule, ttl: 300, faultTtls: 4 })
  t.ok(violations.some(({ why }) => why === 'more valid holders than allowed'))
  t.match(report, new RegExp(`seed "${seed}"[^]*"fault":"app frozen"`))
})
