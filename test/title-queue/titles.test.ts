// backends: all
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { brief, code, granted, lab, turn, unitStates } from './support.js'

const both = { units: { pixel: ['p1'], iPhone: ['i1'] }, cleanup: undefined }
const onlyPixel = { units: { pixel: ['p1'] } }
const unknown = code('UNKNOWN_TITLE')
const titlesOf = async (queue) => (await queue.list()).titles.map(({ titleId }) => titleId)

eachBackend((t, backend) => {
  for (const [limit, options] of [['a units object', onlyPixel], ['titles', { titles: ['pixel'] }]]) {
    t.test(`under ${limit}, every method refuses a misspelt title`, async (t) => {
      const hold = (titleId) => ({ pixel: '1m' })[titleId]
      const { titleQueue: queue } = await backend.app(t, { titleQueue: { ...options, hold, history: '1h' } })
      const typo = turn('u1', 'pixle')
      for (const call of [
        () => queue.request(typo),
        () => queue.run(typo, () => {}),
        () => queue.check(typo),
        () => queue.check(typo, { wait: '1m' }),
        () => queue.watch(typo)[Symbol.asyncIterator]().next(),
        () => queue.extend(typo),
        () => queue.release(typo),
        () => queue.kick(typo),
        () => queue.line('pixle'),
        () => queue.history({ titleId: 'pixle' }),
        () => queue.pause({ titleId: 'pixle' }),
        () => queue.resume({ titleId: 'pixle' }),
        () => queue.configure('pixle', null)
      ]) await t.rejects(call(), { ...unknown, message: /"pixle"/ }, String(call))
      t.same(await titlesOf(queue), ['pixel'])
    })

    t.test(`a title that is taken out of ${limit} is gone, also for an instance that allows any`, async (t) => {
      const { join } = await lab(t, backend, both)
      const [next, bare] = [await join(options), await join({})]
      for (const queue of [next, bare]) {
        t.same(await titlesOf(queue), ['pixel'])
        await t.rejects(queue.request(turn('u1', 'iPhone')), unknown)
      }
    })
  }

  t.test('a retired title serves the turns that it has, and goes with its last cleanup', async (t) => {
    const { queue, join, cleanups } = await lab(t, backend, { units: both.units, maxHold: '1h', history: '1h' })
    const [holder, waiter] = [turn('u1', 'IPHONE'), turn('u2', 'iphone')]
    for (const each of [holder, waiter]) await queue.request(each)
    const next = await join(onlyPixel)
    await t.rejects(next.request(turn('u3', 'iPhone')), unknown)
    t.has((await next.list()).titles, [{ titleId: 'iPhone', retired: true, waiting: 1 }, { retired: undefined }])
    t.has(await next.extend(holder), { unit: 'i1' })
    t.has(await next.request(waiter), { position: 1 })
    t.has(await next.line('iPhone'), [{ userId: 'u2' }])

    t.equal(await next.release(holder), 'released')
    ;(await cleanups.next()).resolve()
    t.has(await granted(next, waiter), { unit: 'i1' })
    await next.release(waiter)
    const last = await cleanups.next()
    t.same(await titlesOf(next), ['iPhone', 'pixel'])
    last.resolve()
    await until(async () => (await titlesOf(next)).length === 1)
    t.same([brief(await next.check(waiter)), await next.release(waiter)], ['released', 'none'])
    t.equal((await next.history({ titleId: 'iPhone' })).length, 6)
    t.same(await next.history({ titleId: 'iPhone', userId: 'u3' }), [])
    await t.rejects(next.check(turn('u3', 'iPhone')), unknown)
  })

  t.test('a holder keeps a title that has left the titles of a queue with no settings', async (t) => {
    const { queue, join } = await lab(t, backend, { titles: ['A', 'B'], units: undefined, cleanup: undefined })
    await queue.request(turn('u1', 'b'))
    const next = await join({ titles: ['A'] })
    await t.rejects(next.request(turn('u2', 'B')), unknown)
    t.same([brief(await next.check(turn('u1', 'b'))), await next.release(turn('u1', 'b'))], ['granted', 'released'])
    t.same(await titlesOf(next), ['A'])
  })

  for (const configured of [false, true]) {
    const name = `a renamed title gets the units${configured ? ' that configure gave' : ''}, and the old line is ended`
    t.test(name, async (t) => {
      const { queue, join } = await lab(t, backend, { units: { old: ['p1'] }, cleanup: undefined })
      if (configured) await queue.configure('old', { units: ['p1'] })
      await Promise.all(Array.from({ length: 200 }, (_, i) => queue.request(turn(`u${i}`, 'old'))))
      const next = await join({ units: { renamed: ['p1'] } })
      t.has(await next.check(turn('u199', 'old'), { wait: '15s' }), { reason: 'cancelled' })
      t.has(await next.request(turn('new', 'renamed')), { status: 'waiting' })
      await next.release(turn('u0', 'old'))
      t.has(await next.check(turn('new', 'renamed')), { unit: 'p1' })
      t.same(await titlesOf(next), ['renamed'])
    })
  }

  t.test('an instance that still has a retired title serves it, and does not bring it back', async (t) => {
    const { queue, join } = await lab(t, backend, both)
    const next = await join(onlyPixel)
    t.equal(await queue.run(turn('u1', 'iPhone'), ({ unit }) => unit), 'i1')
    t.same([await unitStates(queue, 'iPhone'), await titlesOf(next)], [['i1 free'], ['pixel']])
  })

  t.test('a title that returns to the options has its pauses and what configure set', async (t) => {
    const { queue, join } = await lab(t, backend, both)
    await queue.configure('iPhone', { units: ['i1', 'i2'] })
    await queue.pause({ unit: 'i1' })
    t.same(await titlesOf(await join(onlyPixel)), ['pixel'])
    await join(both)
    const bare = await join({})
    t.same(await unitStates(bare, 'iPhone'), ['i1 free, paused', 'i2 free'])
    t.has(await bare.request(turn('u1', 'iPhone')), { unit: 'i2' })
  })

  t.test('a title that configure made is known everywhere, and stays until it is taken back', async (t) => {
    const { queue, other, join } = await lab(t, backend, both)
    await queue.configure('tablet', { units: ['t1'] })
    await queue.configure('licence', { capacity: 2 })
    t.equal(await other.run(turn('u1', 'tablet'), ({ unit }) => unit), 't1')
    const next = await join(onlyPixel)
    t.same(await titlesOf(next), ['licence', 'pixel', 'tablet'])
    t.has(await next.check(turn('u2', 'tablet')), { reason: 'not-requested' })
    await t.rejects((await join({ titles: ['pixel'] })).request(turn('u2', 'tablet')), unknown)

    await next.configure('tablet', null)
    await t.rejects(other.request(turn('u2', 'tablet')), unknown)
    t.same(await titlesOf(next), ['licence', 'pixel'])
  })

  t.test('configure does not make a title that the options have, but makes a retired one anew', async (t) => {
    const { queue, join } = await lab(t, backend, { ...both, titles: ['pixel', 'iPhone', 'licence'] })
    await queue.configure('licence', { capacity: 2 })
    const next = await join(onlyPixel)
    t.same(await titlesOf(next), ['pixel'])
    await next.configure('iPhone', { units: ['i9'] })
    t.has(await (await join(onlyPixel)).request(turn('u1', 'iPhone')), { unit: 'i9' })
  })

  t.test('a title that stays among the titles loses the units that the object no longer gives it', async (t) => {
    const { join } = await lab(t, backend, both)
    const next = await join({ ...onlyPixel, titles: ['pixel', 'iPhone'] })
    t.has(await next.request(turn('u1', 'iPhone')), { status: 'granted', unit: undefined })
  })

  t.test('a queue that is created while the app runs retires before its first answer', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    await a.createTitleQueue('late', both).list()
    t.same(await titlesOf(b.createTitleQueue('late', onlyPixel)), ['pixel'])
  })
})
