// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { aborted } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { briefs, ended, granted, lab, requestAll, Tasks, turn, unitStates } from './support.js'

eachBackend((t, backend) => {
  t.test('a seat stays taken until the cleanup after its hold has succeeded', async (t) => {
    const { queue, other, cleanups } = await lab(t, backend)
    await queue.request({ ...turn('u1'), turnId: 'job', data: { build: 7 } })
    await requestAll(queue, 'u2')
    t.equal(await other.release({ ...turn('u1'), turnId: 'job' }), 'released')
    const cleanup = await cleanups.next()
    const expected = { userId: 'u1', titleId: 'A', turnId: 'job', unit: 'p1', reason: 'released', attempt: 1 }
    t.has(cleanup, { ...expected, data: { build: 7 } })
    t.same([await briefs(queue, 'u2'), await unitStates(queue)], [['#1'], ['p1 cleaning']])
    cleanup.resolve()
    t.has(await granted(other, turn('u2')), { unit: 'p1' })
  })

  t.test('a cleanup follows however a used seat was left, and no turn that only waited', async (t) => {
    const reasons = []
    const prepare = ({ userId }) => userId === 'fails' && Promise.reject(new Error('No'))
    const cleanup = ({ userId, reason }) => void reasons.push(`${userId} ${reason}`)
    const hold = (titleId) => titleId === 'B' ? 30 : '1m'
    const { queue } = await lab(t, backend, { units: undefined, prepare, cleanup, hold })
    await requestAll(queue, 'kicked', 'leaves', 'fails', 'last')
    await queue.release(turn('leaves'))
    await granted(queue, turn('kicked'))
    await queue.kick(turn('kicked'))
    await granted(queue, turn('last'))
    await queue.request(turn('stays', 'B'))
    await until(() => reasons.length >= 3)
    t.same(reasons, ['kicked kicked', 'fails failed', 'stays expired'])
  })

  t.test('a cleanup waits until an aborted prepare has really stopped', async (t) => {
    const options = { units: { A: ['p1'], B: ['q1'] }, prepares: true, concurrency: 3 }
    const { queue, other, tasks, cleanups } = await lab(t, backend, options)
    await requestAll(queue, 'u1', 'u2')
    const task = await tasks.next()
    await other.release(turn('u1'))
    await aborted(task.signal)
    // A cleanup or an earlier turn that was ready would start before this one.
    await queue.request(turn('witness', 'B'))
    t.has(await tasks.next(), { userId: 'witness' })
    t.equal(cleanups.started.length, 0)
    task.resolve()
    t.has(await cleanups.next(), { userId: 'u1', reason: 'cancelled', attempt: 1 })
  })

  t.test('it also waits for a prepare that began before the queue had a cleanup', async (t) => {
    const options = { units: undefined, cleanup: undefined, prepares: true, concurrency: 2 }
    const { queue, join, tasks, cleanups } = await lab(t, backend, options)
    await requestAll(queue, 'u1')
    const task = await tasks.next()
    await (await join({ cleanup: cleanups.prepare, concurrency: 2 })).release(turn('u1'))
    await aborted(task.signal)
    // Cleanups start in the order in which they became ready, so that of u1 would come before this one.
    await queue.request(turn('witness', 'B'))
    ;(await tasks.next()).resolve()
    await granted(queue, turn('witness', 'B'))
    await queue.release(turn('witness', 'B'))
    const first = await cleanups.next()
    t.has(first, { userId: 'witness' })
    first.resolve()
    task.resolve()
    t.has(await cleanups.next(), { userId: 'u1' })
  })

  t.test('a prepare that times out ends its turn at once, and is cleaned once it has stopped', async (t) => {
    const { queue, tasks, cleanups } = await lab(t, backend, { prepares: true, concurrency: 3, prepareTimeout: 1500 })
    await requestAll(queue, 'u1')
    const task = await tasks.next()
    t.equal(await ended(queue, turn('u1')), 'failed')
    t.equal(cleanups.started.length, 0)
    task.resolve()
    t.has(await cleanups.next(), { reason: 'failed' })
  })

  t.test('cleanups share the slots with prepare, and go first', async (t) => {
    const tasks = new Tasks()
    const units = { A: ['p1', 'p2', 'p3'] }
    const { queue } = await lab(t, backend, { units, prepare: tasks.prepare, cleanup: tasks.prepare })
    await requestAll(queue, 'u1', 'u2', 'u3')
    ;(await tasks.next()).resolve()
    const second = await tasks.next()
    await queue.release(turn('u1'))
    await sleep(50)
    t.equal(tasks.started.length, 2)
    second.resolve()
    const third = await tasks.next()
    t.has(third, { userId: 'u1', reason: 'released' })
    third.resolve()
    t.has(await tasks.next(), { userId: 'u3', reason: undefined })
  })

  const targets = [['unit', { unit: 'p1' }, { A: ['p1'], B: false }], ['title', { titleId: 'A' }]]
  for (const [what, target, units] of targets) {
    t.test(`a cleanup that keeps failing pauses its ${what}, and runs again first when that is resumed`, async (t) => {
      const { queue, other, cleanups } = await lab(t, backend, { units, attempts: 2 })
      await requestAll(queue, 'u1', 'u2')
      await queue.release(turn('u1'))
      for (let attempt = 1; attempt <= 2; attempt++) {
        const cleanup = await cleanups.next()
        t.has(cleanup, { attempt })
        cleanup.reject(new Error('Wipe failed'))
      }
      const shown = async () => (await queue.list()).titles.map((title) => title.units?.[0] ?? title)[0]
      await until(async () => (await shown()).paused)
      t.has(await shown(), { pauseReason: 'cleanup failed: Wipe failed' })
      t.has(await queue.request(turn('u1', 'B')), { status: 'granted' })

      await other.resume(target)
      const again = await cleanups.next()
      t.has(again, { userId: 'u1', reason: 'released', attempt: 1 })
      t.same(await briefs(queue, 'u2'), ['#1'])
      again.resolve()
      t.ok(await granted(queue, turn('u2')))
    })
  }

  t.test('a broken unit leaves the listing when it is removed, and is still dirty under its next title', async (t) => {
    const { queue, cleanups } = await lab(t, backend)
    await queue.run(turn('u1'), () => {})
    ;(await cleanups.next()).reject(new Error('No answer'))
    await until(async () => (await unitStates(queue))[0].endsWith('paused'))
    await queue.configure('A', { units: [] })
    t.has((await queue.list()).titles, [{ units: undefined, cleanups: undefined }])
    await queue.configure('B', { units: ['p1'] })
    t.same(await unitStates(queue, 'B'), ['p1 dirty, paused'])
    await queue.resume({ unit: 'p1' })
    ;(await cleanups.next()).resolve()
    t.equal(await queue.run(turn('u2', 'B'), ({ unit }) => unit), 'p1')
  })

  t.test('a cleanup whose instance is gone runs again on another', async (t) => {
    const cleanups = new Tasks()
    const titleQueue = { units: { A: ['p1'] }, cleanup: cleanups.prepare, ttl: 600 }
    const first = await backend.app(t, { closeTimeout: 50, titleQueue })
    await requestAll(first.titleQueue, 'u1', 'u2')
    await first.titleQueue.release(turn('u1'))
    const lost = await cleanups.next()
    const heir = await backend.app(t, { namespace: backend.namespace(first), titleQueue })
    await first.close()
    const again = await cleanups.next()
    t.has(again, { unit: 'p1', attempt: 2 })
    t.ok(lost.signal.aborted && again.fence > lost.fence)
    again.resolve()
    t.ok(await granted(heir.titleQueue, turn('u2')))
  })

  t.test('a remote cleanup waits for a worker, and turning it off frees the seat', async (t) => {
    const { apps, queue } = await lab(t, backend, { cleanup: 'remote' })
    const join = (titleQueue) => backend.app(t, { namespace: backend.namespace(apps[0]), titleQueue })
    await requestAll(queue, 'u1', 'u2', 'u3')
    await queue.release(turn('u1'))
    t.same(await unitStates(queue), ['p1 dirty'])
    const worker = await join({ cleanup: () => {} })
    await granted(queue, turn('u2'))
    await worker.close()
    await queue.release(turn('u2'))
    t.same(await briefs(queue, 'u3'), ['#1'])
    await join({ cleanup: false })
    t.has(await granted(queue, turn('u3')), { unit: 'p1' })
  })

  t.test('taskEstimate stands in for both tasks until one has been measured', async (t) => {
    const { queue } = await lab(t, backend, { cleanup: 'remote', prepare: 'remote', hold: '1m', taskEstimate: '10s' })
    t.has(await queue.request(turn('u1')), { estimatedWaitMs: 10_000 })
    t.has(await queue.request(turn('u2')), { estimatedWaitMs: 90_000 })
    const plain = await backend.app(t, { titleQueue: { prepare: 'remote', taskEstimate: '10s' } })
    t.has(await plain.titleQueue.request(turn('u1')), { estimatedWaitMs: 10_000 })
  })
})
