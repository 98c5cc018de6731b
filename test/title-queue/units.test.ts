// backends: all
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { briefs, code, ended, granted, lab, requestAll, turn, unitStates } from './support.js'

const three = { units: { A: ['p1', 'p2', 'p3'], B: ['q1'] }, cleanup: undefined }
const invalid = (message: RegExp) => ({ ...code('INVALID_OPTION'), message })

eachBackend((t, backend) => {
  t.test('a turn gets the unit that has been free longest, and the units are the capacity', async (t) => {
    const units = { ...three.units, 'without units': false }
    const { queue, other } = await lab(t, backend, { ...three, units, capacity: 1 })
    await requestAll(queue, 'u1', 'u2', 'u3', 'u4')
    t.same(await briefs(other, 'u1', 'u2', 'u3', 'u4'), ['granted', 'granted', 'granted', '#1'])
    for (const user of ['u3', 'u1', 'u2']) await other.release(turn(user))
    t.has(await queue.check(turn('u4')), { unit: 'p3' })
    t.has(await queue.request(turn('u5')), { unit: 'p1' })
    t.equal(await other.run(turn('u6'), ({ unit }) => unit), 'p2')
    t.same(await unitStates(queue), ['p1 held', 'p2 free', 'p3 held'])
    t.has(await queue.request(turn('u1', ' b ')), { titleId: 'B', unit: 'q1' })
    t.notOk('unit' in await queue.request(turn('u1', 'without units')))
  })

  t.test('prepare and onChange are told the unit', async (t) => {
    const changes = []
    const { queue, tasks } = await lab(t, backend, { ...three, prepares: true, onChange: (c) => changes.push(c) })
    await queue.request(turn('u1'))
    const task = await tasks.next()
    t.has(task, { userId: 'u1', unit: 'p1' })
    t.same(await unitStates(queue), ['p1 preparing', 'p2 free', 'p3 free'])
    task.resolve()
    t.has(await until(() => changes.find(({ type }) => type === 'granted')), { unit: 'p1' })
  })

  t.test('a paused unit keeps its holder and goes to nobody new, while the others go on', async (t) => {
    const { queue, other } = await lab(t, backend, three)
    await requestAll(queue, 'u1')
    await other.pause({ unit: 'p1', reason: 'cracked screen' })
    await other.pause({ titleId: 'A', unit: ' p2 ' })
    await requestAll(queue, 'u2', 'u3')
    t.same(await briefs(queue, 'u1', 'u2', 'u3'), ['granted', 'granted', '#1'])
    await queue.release(turn('u1'))
    t.same(await briefs(queue, 'u3'), ['#1'])
    t.has((await queue.list()).titles[0], { capacity: 1, units: [{ paused: true, pauseReason: 'cracked screen' }] })
    const waiting = granted(queue, turn('u3'))
    await other.resume({ unit: 'p1' })
    t.has(await waiting, { unit: 'p1' })
  })

  t.test('a turn that was ready on a unit which is then paused gets another', async (t) => {
    const { queue, tasks } = await lab(t, backend, { ...three, prepares: true })
    await requestAll(queue, 'u1', 'u2')
    const first = await tasks.next()
    await queue.pause({ unit: 'p2' })
    first.resolve()
    t.has(await tasks.next(), { userId: 'u2', unit: 'p3', attempt: 1 })
  })

  t.test('a paused title evicts nobody, and other titles go on', async (t) => {
    const { queue, other } = await lab(t, backend, three)
    await requestAll(queue, 'u1')
    await other.pause({ titleId: 'a', reason: 'update' })
    await requestAll(queue, 'u2')
    t.same(await briefs(queue, 'u1', 'u2'), ['granted', '#1'])
    t.has(await queue.request(turn('u2', 'B')), { status: 'granted' })
    await queue.resume()
    t.has(await queue.list(), { paused: false, titles: [{ titleId: 'A', paused: true, pauseReason: 'update' }] })
    await queue.resume({ titleId: 'A' })
    t.same(await briefs(other, 'u2'), ['granted'])
  })

  t.test('failures count for each unit, and pause only the one that keeps failing', async (t) => {
    const prepare = ({ unit }) => {
      if (unit === 'p1') throw new Error('No answer')
    }
    const { queue } = await lab(t, backend, { ...three, units: { A: ['p1', 'p2'] }, prepare, pauseAfterFailures: 2 })
    const results = []
    for (let i = 0; i < 6; i++) results.push(await queue.run(turn(`u${i}`), ({ unit }) => unit).catch((e) => e.reason))
    t.same(results, ['failed', 'p2', 'failed', 'p2', 'p2', 'p2'])
    t.has(await queue.list(), { paused: false, titles: [{ units: [{ pauseReason: 'prepare failed: No answer' }] }] })
  })

  t.test('configure admits at once, evicts nobody, and wins over the options until null', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    await requestAll(a.titleQueue, 'u1', 'u2', 'u3', 'u4')
    const waiting = granted(a.titleQueue, turn('u3'))
    await b.titleQueue.configure('A', { capacity: 3 })
    await waiting
    await b.titleQueue.configure('A', { capacity: 2 })
    await a.titleQueue.release(turn('u1'))
    t.same(await briefs(a.titleQueue, 'u2', 'u3', 'u4'), ['granted', 'granted', '#1'])
    const later = await backend.app(t, { namespace: backend.namespace(a), titleQueue: { capacity: 5 } })
    t.has(await later.titleQueue.request(turn('u5')), { position: 2 })
    await later.titleQueue.configure('A', null)
    await a.titleQueue.release(turn('u4'))
    t.same(await briefs(a.titleQueue, 'u5'), ['granted'])
  })

  t.test('a unit that is removed while held stays with its holder, is cleaned, and is then gone', async (t) => {
    const { queue, other, cleanups } = await lab(t, backend)
    await requestAll(queue, 'u1', 'u2', 'u3')
    await other.configure('A', { units: ['p2'] })
    t.has([await queue.check(turn('u1')), await queue.check(turn('u2'))], [{ unit: 'p1' }, { unit: 'p2' }])
    t.same(await unitStates(queue), ['p1 held, removed', 'p2 held'])
    await queue.release(turn('u1'))
    const cleanup = await cleanups.next()
    t.has(cleanup, { unit: 'p1', userId: 'u1' })
    cleanup.resolve()
    await until(async () => (await unitStates(queue)).length === 1)
    t.same(await briefs(queue, 'u3'), ['#1'])
    await other.configure('A', null)
    t.has(await queue.check(turn('u3')), { unit: 'p1' })
  })

  t.test('a unit that moves to another title while held is cleaned before that title gets it', async (t) => {
    const { join, queue, cleanups } = await lab(t, backend)
    await requestAll(queue, 'u1')
    const next = await join({ units: { A: [], B: ['p1'] } })
    t.has(await next.request(turn('u2', 'B')), { status: 'waiting' })
    await queue.release(turn('u1'))
    const cleanup = await cleanups.next()
    t.has(await next.check(turn('u2', 'B')), { status: 'waiting' })
    cleanup.resolve()
    t.has(await granted(next, turn('u2', 'B')), { unit: 'p1' })
  })

  t.test('a unit that was lent to another title comes back, whichever title is reset first', async (t) => {
    for (const order of [['A', 'B'], ['B', 'A']]) {
      const { queue } = await lab(t, backend, { units: { A: ['p1'], B: ['q1'] } })
      await queue.configure('A', { units: [] })
      await queue.configure('B', { units: ['q1', 'p1'] })
      for (const titleId of order) await queue.configure(titleId, null)
      t.same([await unitStates(queue), await unitStates(queue, 'B')], [['p1 free'], ['q1 free']])
    }
  })

  t.test('an instance with older options does not bring back units that newer ones took away', async (t) => {
    const { queue, join } = await lab(t, backend, { units: { A: ['p1'], B: ['q1'] } })
    await (await join({ units: { A: false, B: ['q1', 'p1', 'q2'] } })).list()
    t.notOk('unit' in await queue.request(turn('u1')))
    t.same(await unitStates(queue, 'B'), ['p1 free', 'q1 free', 'q2 free'])
  })

  t.test('without a cleanup too, a unit waits until an aborted prepare has stopped', async (t) => {
    const units = { A: ['p1'], B: ['q1'] }
    const { queue, tasks } = await lab(t, backend, { units, cleanup: undefined, prepares: true, concurrency: 3 })
    await requestAll(queue, 'u1', 'u2')
    const first = await tasks.next()
    await queue.release(turn('u1'))
    // An earlier turn that was ready would start before this one.
    await queue.request(turn('witness', 'B'))
    t.has(await tasks.next(), { userId: 'witness' })
    first.resolve()
    t.has(await tasks.next(), { userId: 'u2', unit: 'p1' })
  })

  t.test('no unit is handed out while a hold from before the units may be on any of them', async (t) => {
    const { queue, join } = await lab(t, backend, { units: undefined, cleanup: undefined })
    await requestAll(queue, 'earlier')
    const later = await join({ units: { A: ['p1', 'p2'] } })
    await requestAll(later, 'u1', 'u2')
    t.same(await briefs(later, 'u1', 'u2'), ['#1', '#2'])
    await later.release(turn('earlier'))
    t.same(await unitStates(later), ['p1 held', 'p2 held'])
  })

  t.test('a function gives the units at each request', async (t) => {
    const phones = { A: ['p1'], B: ['p2'] }
    const { queue } = await lab(t, backend, { units: (titleId) => phones[titleId], cleanup: undefined })
    await requestAll(queue, 'u1', 'u2')
    await queue.run(turn('u1', 'B'), () => {})
    phones.A.push('p2')
    await t.rejects(queue.request(turn('u3')), invalid(/"p2" is listed under both "B" and "A"/))
    phones.B = []
    await queue.request(turn('u3'))
    t.has(await queue.check(turn('u2')), { unit: 'p2' })
  })

  t.test('an instance without the options is bound by the stored units and cleanup', async (t) => {
    const { join, cleanups } = await lab(t, backend)
    const bare = await join({ capacity: 5 })
    await requestAll(bare, 'u1', 'u2')
    await bare.kick(turn('u1'))
    t.equal(await ended(bare, turn('u1')), 'kicked')
    t.same(await briefs(bare, 'u2'), ['#1'])
    ;(await cleanups.next()).resolve()
    t.has(await granted(bare, turn('u2')), { unit: 'p1' })
  })

  t.test('an unknown unit or title, or a unit of another title, is named and changes nothing', async (t) => {
    const { queue } = await lab(t, backend, { ...three, titles: ['A', 'B'] })
    const before = await queue.list()
    await t.rejects(queue.pause({ unit: 'p9' }), invalid(/no unit "p9"/))
    await t.rejects(queue.resume({ unit: 'p9' }), invalid(/no unit "p9"/))
    await t.rejects(queue.pause({ titleId: 'B', unit: 'p1' }), invalid(/no unit "p1" in title "B"/))
    await t.rejects(queue.pause({ unit: undefined }), invalid(/"unit"/))
    await t.rejects(queue.pause({ titleId: 'C' }), { ...code('UNKNOWN_TITLE'), message: /"C"/ })
    await t.rejects(queue.configure('C', { capacity: 1 }), { ...code('UNKNOWN_TITLE'), message: /"C"/ })
    await t.rejects(queue.configure('B', { units: ['q1', 'p1'] }), invalid(/"p1" is listed under both "A" and "B"/))
    await t.rejects(queue.configure('B', { units: ['q1', ' q1'] }), invalid(/"q1" twice/))
    await t.rejects(queue.configure('B', { capacity: 0 }), invalid(/"capacity"/))
    await t.rejects(queue.configure('B', {}), invalid(/"capacity" or "units"/))
    t.strictSame(await queue.list(), before)
  })
})
