import t from 'tap'
import { type Event, groupBy, only } from './history.js'
import { runRound } from './round.js'
import { faultsOf } from './table.js'
import { naiveDeployment } from './topologies.js'

t.setTimeout(600_000)
const seed = process.env.SEED ?? 'short'
// Longer than in the full run, since a machine that runs tests may be busy.
const ttl = 2000

const schedules = {
  single: [...faultsOf('single').keys()],
  Sentinel: ['Sentinel failover', 'lost replies', 'overload', 'slow link'],
  Cluster: ['slot migration', 'Cluster failover', 'overload', 'slow link'],
  'Sentinel with replicas: 1': ['Sentinel failover', 'lost replies', 'overload', 'slow link'],
  'Cluster with replicas: 1': ['slot migration', 'Cluster failover', 'overload', 'slow link'],
  Redlock: ['minority lost', 'app frozen', 'overload', 'slow link', 'minority lost']
}

/** The cases without which some checks would have nothing to judge, and that did not occur. */
function casesMissed (history: Event[]): string[] {
  const calls = only(history, 'handle')
  const answered = (name: string, answer: boolean) => calls.filter(({ call, held }) => call === name && held === answer)
  const ids = groupBy(only(history, 'step'), ({ id }) => id)
  const cases = {
    'a restore in another process': answered('restore', true).some(({ lender, by }) => lender !== by),
    ...Object.fromEntries(['restore', 'extend', 'release'].flatMap((name) => [
      [`${name} of a valid lease`, answered(name, true).length > 0],
      [`${name} of an ended lease`, answered(name, false).length > 0]
    ])),
    'a revoked lease': only(history, 'revoked').length > 0,
    'a take during a block': only(history, 'tried').some(({ blockedUntil }) => blockedUntil !== undefined),
    'a wait for a quota with a priority': only(history, 'served')
      .some(({ priority, epoch }) => priority > 0 && epoch.served > epoch.queued),
    'a cleaned unit': only(history, 'cleaned').length > 0,
    'a priority served': only(history, 'delivered').some(({ change, priority }) => change === 'granted' && priority),
    'a history': only(history, 'kept')[0]?.ids.length > 0,
    'an effect by a retry': ids.some((steps) =>
      steps.some(({ step, run }) => step === 'effect' && run !== steps[0].run)),
    'two runs that call commit()': ids.some((steps) => steps.filter(({ step }) => step === 'committing').length > 1)
  }
  return Object.keys(cases).filter((name) => !cases[name])
}

for (const [topology, schedule] of Object.entries(schedules)) {
  t.test(`no promise is broken on ${topology}`, async (t) => {
    const { report, history, operations, strikes } = await runRound({ seed, topology, schedule, ttl })
    t.equal(report, '')
    t.ok(operations > 100 && strikes.length > 0, `${operations} operations under ${strikes.length} faults`)
    const refused = only(history, 'flood').reduce((sum, flood) => sum + flood.refused, 0)
    t.ok(refused > 0, `the overload made the store refuse ${refused} calls`)
    if (topology !== 'Redlock') t.same(casesMissed(history), [])
  })
}

for (const topology of ['Sentinel', 'Cluster']) {
  t.test(`a replica that is frozen or removed fails no call and loses no lease on ${topology}`, async (t) => {
    const schedule = ['replica frozen', 'replica removed', 'replica frozen']
    const { report, strikes } = await runRound({ seed, topology, schedule, ttl, faultTtls: 1, harmless: true })
    t.equal(report, '')
    t.ok(strikes.length > 0, `${strikes.length} faults struck`)
  })
}

t.test('a strict number of replicas does fail calls while its replica is frozen', async (t) => {
  const topology = 'Sentinel with replicas: 1'
  const { report } = await runRound({ seed, topology, schedule: ['replica frozen'], ttl, faultTtls: 1, harmless: true })
  t.match(report, /something failed that no fault explains/)
})

t.test('the checker catches a plain SET NX lock whose holder is paused', async (t) => {
  const schedule = Array(6).fill('app frozen')
  const { violations, report } = await runRound({
    seed,
    topology: 'single',
    deploy: naiveDeployment,
    schedule,
    ttl: 300,
    faultTtls: 4
  })
  t.ok(violations.some(({ why }) => why === 'more valid holders than allowed'))
  t.match(report, new RegExp(`seed "${seed}"[^]*"fault":"app frozen"`))
})
