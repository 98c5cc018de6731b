// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import type { LineView, Pace, Seat, TitleState, WaitingView } from '../../core/title-queue/backend.js'
import { estimateWait } from '../../core/title-queue/estimates.js'
import { eachBackend } from '../support/backends.js'
import { granted, requestAll, Tasks, turn } from './support.js'

const view = (fields: Partial<WaitingView>): WaitingView => ({
  stage: 'waiting',
  serial: '1',
  position: 1,
  hold: 60_000,
  capacity: 1,
  needsTask: true,
  idleTimeout: 0,
  ...fields
})

const ready = (readyRank: number): LineView => ({ ...view({}), stage: 'ready', readyRank })

const holder = (until: number): Seat => ({ stage: 'granted', who: 'u', expiresAt: until })

function title (now: number, seats: Seat[], pace: Partial<Pace>): TitleState {
  const admitted = seats.filter((seat) => seat.stage !== 'granted').length
  return {
    now,
    version: '1',
    seats,
    seated: seats.length,
    admitted,
    pace: { taskMs: 5000, concurrency: 1, ready: 0, seated: 1, ...pace }
  }
}

tap.test('the estimate is the wait that fixed times give', async (t) => {
  const preparing: Seat = { stage: 'preparing', startedAt: 0, hold: 60_000 }
  t.equal(
    estimateWait(title(1000, [preparing], { started: [0] }), view({ position: 2 })),
    69_000,
    'behind a running task'
  )
  t.equal(
    estimateWait(title(2000, [], { started: [0], ready: 1 }), ready(0)),
    8000,
    'ready, behind another title\'s task'
  )
  t.equal(
    estimateWait(title(2000, [], { started: [0, 1000], concurrency: 2 }), ready(3)),
    14_000,
    'two slots'
  )
  t.equal(
    estimateWait(title(0, [holder(10_000), holder(40_000)], {}), view({ position: 4, capacity: 2 })),
    110_000,
    'two seats'
  )
  t.equal(
    estimateWait(title(0, [holder(1000)], { ready: 10, seated: 11 }), view({})),
    55_000,
    'a backlog of other titles'
  )
  t.equal(
    estimateWait(
      title(0, [holder(0)], { seated: 40, ready: 27, started: [0], backlogs: [[400, 40]] }),
      view({ position: 3 })
    ),
    545_000,
    'more titles than the slot keeps up with'
  )
})

eachBackend((t, backend) => {
  t.test('a status estimates from the holders and the measured task time', async (t) => {
    const tasks = new Tasks()
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { prepare: tasks.prepare, hold: '1h' } })
    const before = performance.now()
    await requestAll(queue, 'u1', 'u2', 'u3')
    const task = await tasks.next()
    await sleep(300)
    task.resolve()
    await granted(queue, turn('u1'))
    const longestTask = performance.now() - before
    const [second = NaN, third = NaN] = (await Promise.all([queue.check(turn('u2')), queue.check(turn('u3'))]))
      .map((status) => status.status === 'waiting' ? status.estimatedWaitMs : NaN)
    t.ok(Math.abs(second - 3_600_000) < 30_000)
    t.ok(
      third - second - 3_600_000 >= 290 && third - second - 3_600_000 <= longestTask + 2,
      'one more hold and one more task'
    )
  })

  t.test('the estimate follows the seat that a turn will get, among many', async (t) => {
    let minutes = 0
    const { titleQueue: queue } = await backend.app(t, {
      titleQueue: { capacity: 40, hold: () => `${Math.min(++minutes, 40)}m` }
    })
    const statuses = await Promise.all(Array.from({ length: 90 }, (_, i) => queue.request(turn(`u${i}`))))
    const estimates = statuses.flatMap((status) =>
      status.status === 'waiting' ? [Math.round(status.estimatedWaitMs / 60_000)] : []
    )
    t.same(estimates, Array.from({ length: 50 }, (_, i) => i + 1))
  })
})
