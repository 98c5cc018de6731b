import assert from 'node:assert/strict'
import { buildInUse } from '../support/baselines.js'
import {
  type Bench, type Contender, contest, type Figures, highest, lowest, measure, profile, type Result, type Running,
  shortlist, show, stop
} from '../support/contest.js'
import { overDelayedLink } from '../support/delayed-link.js'
import { alone, type Line, versus } from '../support/lines.js'
import { nameOf, OURS, type Settings, withAndWithoutPipelining } from '../support/peers.js'
import { quantile } from '../support/statistics.js'
import { Worker } from '../support/worker.js'

const PEERS = withAndWithoutPipelining('redis-semaphore', '@sesamecare-oss/redlock', '@verrou/core')
const RETRY_INTERVALS = [1, 5, 10]
/** Well past the 10 s that a lease lasts unrenewed. It spans two of redis-semaphore's renewals and five of ours. */
const HOLD_MS = 16_800

interface Grant { asked: number, entered: number, left: number }

/** Gives our result, and the peers' with the fastest first. */
async function pairs (bench: Bench, callers: number): Promise<[Result, Result[]]> {
  const contender = (settings: Settings): Contender => ({
    name: nameOf(settings),
    async start () {
      const worker = await Worker.start('locks', { url: bench.url, ...settings })
      return { workers: [worker], sample: (ms) => worker.call('pairs', callers, ms) }
    }
  })
  const finalists = await shortlist(bench, PEERS.map(contender), { warmUp: 500, ms: 500 }, highest('rate'))
  const [ours, ...peers] = await contest(bench, contender(OURS), finalists, {
    warmUp: 2000,
    ms: 250,
    rounds: 6,
    restarts: 4
  })
  return [ours, highest('rate')(peers)]
}

export async function manyCallers (bench: Bench): Promise<Line[]> {
  return [versus('acquire + release, 64 callers: pairs/s', 'rate', ...await pairs(bench, 64), { atLeast: 2.3 })]
}

export async function oneCaller (bench: Bench): Promise<Line[]> {
  const results = await pairs(bench, 1)
  return [
    versus('acquire + release, one caller: pairs/s', 'rate', ...results, { atLeast: 0.63 }),
    versus('the same: µs of Redis\'s CPU for a pair', 'Redis µs', ...results, { atMost: 1.6 })
  ]
}

export const oneCallerFarAway = overDelayedLink(async (bench) => {
  return [versus('one caller, 3 ms away: pairs/s', 'rate', ...await pairs(bench, 1), { atLeast: 0.95 })]
})

async function contend (workers: Worker[], ms: number, pace = { hold: 2, pause: 5 }): Promise<Figures> {
  const until = Number(process.hrtime.bigint()) / 1e6 + ms
  const reports = await Promise.all(workers.map((worker) =>
    worker.call<{ grants: Grant[][], trips: number }>('contend', { key: 'contended', callers: 16, ...pace, until })))
  const callers = reports.flatMap(({ grants }) => grants)
  const grants = callers.flat().sort((a, b) => a.entered - b.entered)
  assert.ok(
    grants.every(({ entered }, index) => entered >= (grants[index - 1]?.left ?? 0)),
    'Two callers held the lock at once'
  )

  const sum = (values: number[]): number => values.reduce((total, value) => total + value)
  const shares = callers.map((own) => own.filter(({ entered }) => entered < until).length)
  return {
    operations: grants.length,
    rate: sum(shares) / ms * 1000,
    p99: quantile(grants.map(({ asked, entered }) => entered - asked), 0.99),
    'held ms': sum(grants.map(({ entered, left }) => left - entered)) / grants.length,
    trips: sum(reports.map(({ trips }) => trips)) / grants.length,
    fairness: sum(shares) ** 2 / shares.length / sum(shares.map((share) => share ** 2))
  }
}

async function oneKey (bench: Bench): Promise<[Result, ...Result[]]> {
  const contender = (settings: Settings): Contender => ({
    name: nameOf(settings),
    async start () {
      const start = (): Promise<Worker> => Worker.start('locks', { url: bench.url, countTrips: true, ...settings })
      const workers = await Promise.all([start(), start()])
      // At the row's own pace, a grant's code would run too seldom to be compiled.
      await contend(workers, 700, { hold: 0, pause: 0 })
      return { workers, sample: (ms) => contend(workers, ms) }
    }
  })
  const all = PEERS.flatMap((peer) => RETRY_INTERVALS.map((retry) => contender({ ...peer, retry })))
  const finalists = await shortlist(bench, all, { warmUp: 100, ms: 600 }, lowest('p99'), highest('rate'))
  return await contest(bench, contender(OURS), finalists, { warmUp: 500, ms: 2000, rounds: 3, restarts: 2 })
}

export async function contended (bench: Bench): Promise<Line[]> {
  const [ours, ...peers] = await oneKey(bench)
  return [
    versus('one key, 32 callers: p99 wait, ms', 'p99', ours, lowest('p99')(peers), { atMost: 0.2 }),
    versus('one key, 32 callers: grants/s', 'rate', ours, highest('rate')(peers)),
    versus('one key, 32 callers: ms that the 2 ms timer takes', 'held ms', ours, highest('rate')(peers)),
    alone('one key, 32 callers: round trips a grant', 'trips', ours, { atMost: 2.2 }),
    alone('one key, 32 callers: Jain fairness', 'fairness', ours, { atLeast: 0.99 })
  ]
}

export const contendedFarAway = overDelayedLink(async (bench) => {
  const [ours, ...peers] = await oneKey(bench)
  return [
    versus('one key, 32 callers, 3 ms away: p99 wait, ms', 'p99', ours, lowest('p99')(peers), { atMost: 0.2 }),
    versus('one key, 32 callers, 3 ms away: grants/s', 'rate', ours, highest('rate')(peers))
  ]
})

/** This row counts and does not time, so its contenders hold their leases side by side, once. */
export async function leases (bench: Bench): Promise<Line[]> {
  console.log(`Holding for ${HOLD_MS / 1000} s`)
  const hold = async (settings: Settings) => {
    const worker = await Worker.start('locks', { url: bench.url, countTrips: true, renew: true, ...settings })
    const running: Running = { workers: [worker], sample: (ms) => worker.call('hold', 10_000, ms) }
    const work = (): Promise<Figures> => measure(bench, running, HOLD_MS)
    // Redis's CPU is that of all three, so it is left out.
    const {
      operations,
      trips = NaN,
      lost = NaN,
      'Node µs': node = NaN
    } = await (settings === OURS ? profile(bench, running, work) : work())
    await stop(running)
    // Whoever loses leases has fewer to renew, which the table must not hide.
    return {
      name: nameOf(settings) + (lost > 0 ? `, ${lost} lost` : ''),
      samples: [{ operations, trips, lost, 'Node µs': node }]
    }
  }
  // A profile wants Redis to itself.
  const ours = hold(OURS)
  if (bench.profiling) await ours
  if (bench.baselines.length > 0) {
    const builds = bench.baselines.map(async ({ name, dist }) => ({ ...await buildInUse.run(dist, hold, OURS), name }))
    bench.onResults(await Promise.all([ours, ...builds]))
    return []
  }
  const results = await Promise.all([ours, ...withAndWithoutPipelining('redis-semaphore').map(hold)])
  show(results)
  const [own, ...peers] = results
  return [
    versus('10,000 leases renewed: round trips', 'trips', own, lowest('trips')(peers), { atMost: 0.1 }),
    versus('the same, against no pipelining', 'trips', own, peers),
    alone('10,000 leases renewed: leases lost', 'lost', own, { atMost: 0 })
  ]
}
