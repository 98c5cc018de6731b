import tap from 'tap'
import { ignore } from '../../core/common/promises.js'
import { StoreInMemory } from '../../core/store/memory/memory-store.js'
import type { Task } from '../../core/title-queue/backend.js'
import { MemoryQueue } from '../../core/title-queue/memory/memory-queue.js'
import { statusOf, turnSnapshotOf } from '../../core/title-queue/status.js'

// Whole queues are played out on a clock that the test moves, so the real waits are exact however busy the machine is.

const STEP = 1000
const TASK = 5000

interface Play {
  /** How many ask for each title. */
  lines: number[]
  hold: number
  capacity: number
  concurrency: number
  /** Which tasks the queue has. */
  prepares?: boolean
  cleans?: boolean
}

let time = 0
performance.now = () => time

/** Everyone asks at once, and then checks after each task. Gives each estimate with the wait that followed it. */
async function play (settings: Play): Promise<{ estimate: number, real: number }[]> {
  const { lines, hold, capacity, concurrency, prepares = true, cleans = false } = settings
  const store = new StoreInMemory(console, { closeTimeout: 0, namespace: 'test' })
  const grants = new Map<string, number>()
  const queue = new MemoryQueue(store, 'test', {
    onNews: ignore,
    onGap: ignore,
    rules: cleans ? { cleanup: true } : undefined,
    onChange: ({ type, who }) => void (type === 'granted' && grants.set(who, time))
  })
  const turns = lines.flatMap((length, title) =>
    Array.from({ length }, (_, place) => ({ place, titleId: `t${title}`, who: `u${title}-${place}` }))
  )
  for (const turn of turns.sort((a, b) => a.place - b.place)) {
    await queue.request(
      turn,
      { data: '', hold, stretch: 0, capacity, idleTimeout: 0, needsTask: prepares, priority: 0 },
      { maxWaiters: 1000, maxPerUser: 0, onlyNew: true }
    )
  }

  const terms = { ttl: 2 * TASK, attempts: 1, pauseAfter: 0, concurrency, prepares, cleans }
  const running: { task: Task, fence: number, end: number }[] = []
  const estimates: { who: string, at: number, estimate: number }[] = []
  for (let fence = 1; grants.size < turns.length; time += STEP) {
    const ended = running.splice(0, running.filter(({ end }) => end <= time).length)
    for (const { task, fence } of ended) await queue.finish(task, fence, 'done')
    while (running.length < concurrency) {
      const task = await queue.start({ fence, ...terms })
      if (task === undefined) break
      running.push({ task, fence: fence++, end: time + TASK })
    }
    for (const { titleId, who } of ended.length > 0 ? turns : []) {
      const status = statusOf({ titleId, who }, turnSnapshotOf(await queue.look(titleId, [who]), 0, time), TASK)
      if (status.status === 'waiting') estimates.push({ who, at: time, estimate: status.estimatedWaitMs })
    }
  }
  store.destroy()
  return estimates.map(({ who, at, estimate }) => ({ estimate, real: Number(grants.get(who)) - at }))
}

const times = (count: number, length: number): number[] => Array.from({ length: count }, () => length)

const plays: Record<string, Play> = {
  'one line': { lines: [8], hold: 60_000, capacity: 1, concurrency: 1 },
  'three titles with three seats each': { lines: times(3, 12), hold: 60_000, capacity: 3, concurrency: 1 },
  'lines of different lengths': { lines: [12, 7, 3], hold: 60_000, capacity: 2, concurrency: 1 },
  'one title with more seats than the slot keeps up with': { lines: [30], hold: 10_000, capacity: 6, concurrency: 1 },
  'more titles than the slot keeps up with': { lines: times(8, 6), hold: 10_000, capacity: 1, concurrency: 1 },
  'more seats than the slot keeps up with': { lines: times(5, 10), hold: 20_000, capacity: 2, concurrency: 1 },
  'more seats than two slots keep up with': { lines: times(6, 10), hold: 10_000, capacity: 2, concurrency: 2 },
  'one long line among many that soon end': { lines: [12, ...times(10, 2)], hold: 10_000, capacity: 1, concurrency: 1 },
  'one line with both tasks': { lines: [8], hold: 60_000, capacity: 1, concurrency: 1, cleans: true },
  'cleanups alone': { lines: [16, 9], hold: 60_000, capacity: 3, concurrency: 6, prepares: false, cleans: true }
}

for (const [name, settings] of Object.entries(plays)) {
  tap.test(`with fixed times every estimate is within 10% of the wait: ${name}`, async (t) => {
    const waits = await play(settings)
    t.ok(waits.length > 0)
    t.same(waits.filter(({ estimate, real }) => Math.abs(estimate - real) > real / 10), [])
  })
}

tap.test('when cleanups go ahead of other seats\' tasks, an estimate is within 10% or one task', async (t) => {
  const waits = await play({ lines: times(3, 12), hold: 120_000, capacity: 3, concurrency: 3, cleans: true })
  t.same(waits.filter(({ estimate, real }) => Math.abs(estimate - real) > Math.max(real / 10, TASK)), [])
})

tap.test('when uneven lines overload the slot, an estimate is within 10% or half a task for each seat', async (t) => {
  for (const settings of [
    { lines: [12, 9, 7, 5, 3, 3, 2, 2, 1, 1], hold: 10_000, capacity: 1, concurrency: 1 },
    { lines: [12, 9, 7, 5, 3, 3, 2, 2, 1, 1, 4, 4, 4, 6, 6, 2, 2, 3, 5, 8], hold: 60_000, capacity: 1, concurrency: 1 },
    { lines: [20, 9, 14, 5, 3, 3], hold: 20_000, capacity: 2, concurrency: 1 }
  ]) {
    const allowance = settings.lines.length * settings.capacity * TASK / 2
    t.same(
      (await play(settings)).filter(({ estimate, real }) => Math.abs(estimate - real) > Math.max(real / 10, allowance)),
      []
    )
  }
})
