import assert from 'node:assert/strict'
import { performance } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import tap from 'tap'
import { storeOf } from '../../plugins/store.js'
import { Backend } from '../support/backends.js'
import { usedBytes, usedBytesAfter } from '../support/memory.js'
import { topologies } from '../support/topologies.js'
import { seed } from '../support/seed.js'
import { count, seen } from './parity/audit.js'
import { HOUR, type Kind, sequencesOf, TITLES, whosOf } from './parity/calls.js'
import { Play } from './parity/play.js'

// The backends are driven directly, so that the sequence and no race decides when a task starts and ends. Each call
// runs on Redis first, and then in memory with the clock held at the millisecond that Redis reported. So holds, tasks
// and idle turns lapse at the same call on both, and deadlines are compared exactly, however busy the machine is.

const runs = Number(process.env.RUNS ?? 60)

/** Holds this process's clocks at `time` for the synchronous part of `work`. */
function asOf<Result> (time: number, work: () => Result): Result {
  const [monotonic, wall] = [performance.now, Date.now]
  performance.now = () => time + 0.5 - performance.timeOrigin
  Date.now = () => time
  try {
    return work()
  } finally {
    performance.now = monotonic
    Date.now = wall
  }
}

async function compare (redis: Play, memory: Play, call): Promise<void> {
  if ((call.type === 'prolong' || call.type === 'finish') && !redis.hasTask) return
  const onRedis = await redis.perform(call)
  const { answer, changes, news: [news] } = onRedis
  const time = news === undefined ? answer.title.now : Math.floor(Number(news.at) / 1000)
  const inMemory = await asOf(time, () => memory.perform(call))

  const [redisTimes, memoryTimes]: [number[], number[]] = [[], []]
  assert.deepEqual(redis.comparable(onRedis, call, redisTimes), memory.comparable(inMemory, call, memoryTimes))
  // Redis reads these from a serial, which can be a few microseconds ahead of its clock.
  assert(redisTimes.every((at, i) => Math.abs(at - Number(memoryTimes[i])) <= 1), 'a request time differs')

  for (const { reason, fence } of changes) count(reason === 'idle' && fence !== undefined ? 'idle holder' : reason)
  // Without `finish`, nothing but a task's deadline makes its turn fail.
  if (call.type !== 'finish' && changes.some(({ reason }) => reason === 'failed')) count('task lapsed')
  count(answer?.refused)
  if (answer?.unclaimed !== undefined) count('option unclaimed')
  for (const { standing } of answer?.titles ?? []) count(standing)
  for (const { stage, removed } of answer?.titles?.flatMap(({ units = [] }) => units) ?? []) {
    count(removed ? 'removed' : stage)
  }
}

async function play (redis: Play, memory: Play, kind: Kind, calls): Promise<void> {
  const whos = whosOf(kind)
  for (const [index, call] of calls.entries()) {
    if (call.type === 'sleep') await sleep(call.ms)
    else await compare(redis, memory, call)
    await compare(redis, memory, { type: 'list' })
    // Looking at a turn restarts its idle time, so most turns are left alone.
    const titleId = call.name?.titleId ?? TITLES[index % TITLES.length]
    await compare(redis, memory, { type: 'look', titleId, whos: whos.slice(0, 2) })
  }
  for (const titleId of TITLES) await compare(redis, memory, { type: 'look', titleId, whos })
  await memory.end()
}

/** Whatever the seed, this lets holds, a task and idle turns lapse. The two holds begin and end together. */
function lapses (kind: Kind) {
  const limits = { maxWaiters: 100, maxPerUser: 0, onlyNew: false }
  const request = (titleId: string, who: string, needsTask: boolean, idleTimeout: 0 | 15) => {
    const settings = {
      data: '', hold: 15, stretch: 0, capacity: 1, idleTimeout, needsTask, priority: 0, stopTimeout: 0
    }
    return { type: 'request', name: { titleId, who }, settings, limits }
  }
  const calls = [
    { type: 'pause' }, request('A', 'üw', false, 0), request('Ah', 'u12', false, 0), { type: 'resume' },
    { type: 'sleep', ms: 25 }, request('A', 'ü', true, 0), request('A', 'u12', true, 15), { type: 'sleep', ms: 25 },
    { type: 'start', ttl: 15, attempts: 1, pauseAfter: 0 }, { type: 'sleep', ms: 25 },
    { type: 'start', ttl: 15, attempts: 1, pauseAfter: 0 }, { type: 'sleep', ms: 25 }
  ]
  const rules = { cleanup: false, holderIdleTimeout: HOUR, cooldown: 30, history: HOUR, maxHistory: 6 }
  return { rules: kind === 'lab' ? rules : undefined, calls }
}

const MUST_OCCUR = {
  plain: ['expired', 'idle', 'task lapsed'],
  lab: [
    'unit cleaned', 'passed by priority', 'idle holder', 'cooldown', 'events handled', 'events kept for a consumer',
    'stopping', 'work stopped', 'stop timed out',
    'stuck', 'removed', 'configured', 'retiring', 'retired', 'unknown-title', 'option unclaimed'
  ]
}

const timeout = 600_000
tap.setTimeout(timeout)
const topology = await topologies.redis()
tap.teardown(topology.stop)

// The plain queue is last, since its test ends by moving the clock of every memory store.
for (const kind of ['lab', 'plain'] as const) {
  tap.test(`${kind}: memory and Redis act alike in any sequence (SEED=${seed})`, { timeout }, async (t) => {
    const memoryApp = await new Backend('memory', await topologies.memory()).app(t)
    const inMemory = storeOf(memoryApp, 'test').backends
    const onRedis = storeOf(await new Backend('redis', topology).app(t), 'test').backends
    seen.clear()

    const property = fc.asyncProperty(sequencesOf(kind), ({ rules, calls }) => {
      return play(new Play(onRedis, rules), new Play(inMemory, rules), kind, calls)
    })
    // Time passes differently in each run, so a failing sequence is not shrunk.
    const settings = { seed, numRuns: kind === 'lab' ? 2 * runs : runs, includeErrorInReport: true, endOnFailure: true }
    await t.resolves(fc.assert(property, { ...settings, examples: [[lapses(kind)]] }))
    for (const event of MUST_OCCUR[kind]) t.ok(seen.has(event), `${event}: ${seen.get(event)} times`)
    if (kind === 'lab') return
    t.same([usedBytes(memoryApp) > 0, usedBytesAfter(memoryApp, HOUR)], [true, 0], 'nothing is counted for good')
  })
}
