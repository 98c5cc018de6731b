// backends: all
import { once } from 'node:events'
import { type DedupeRunOptions, errorCodes } from '../../index.js'
import { eachBackend } from '../support/backends.js'
import { code, duplicatesWait, Gate, sleep, until } from './helpers.js'

const share: DedupeRunOptions = { onDuplicate: 'share' }
const never = (): never => { throw new Error('this work must not run') }

eachBackend((t, backend) => {
  t.test('a duplicate is refused while the work runs, and the ID is free after it', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const gate = new Gate()
    const first = a.dedupe.run(7, gate.pass)
    await gate.entered()
    await t.rejects(a.dedupe.run('7', never), code('DUPLICATE'))
    await t.rejects(b.dedupe.run('7', never), code('DUPLICATE'))
    t.equal(await b.dedupe.run('8', () => 'unrelated'), 'unrelated')
    gate.open()
    t.equal(await first, 1)
    t.equal(await b.dedupe.run(7, gate.pass), 2)
    t.same(await backend.keys(a), [])
  })

  for (const [size, text] of [['short', 'é\0"😀'], ['long', 'é'.repeat(50_000)]]) {
    t.test(`each duplicate gets its own copy of a ${size} value, and a newcomer gets none`, async (t) => {
      const [a, b] = await backend.apps(t, 2)
      const gate = new Gate()
      const value = { text, at: new Date(5), map: new Map([[1n, new Set(['x'])]]), bytes: Buffer.from([0, 255]) }
      const first = a.dedupe.run('id', () => gate.pass().then(() => value), share)
      await gate.entered()
      const duplicates = [b, b].map((app) => app.dedupe.run<typeof value>('id', never, share))
      await duplicatesWait(b, a, 2)
      duplicates.push(a.dedupe.run('id', never, share))
      gate.open()
      t.equal(await first, value)
      const copies = await Promise.all(duplicates)
      t.strictSame(copies, [value, value, value])
      t.equal(new Set([value, ...copies].map((copy) => copy.map)).size, 4)
      t.equal(await b.dedupe.run('id', () => 'anew', share), 'anew')
    })
  }

  t.test('an error is shared with its fields, and frees the ID under rerun', async (t) => {
    const [a, b] = await backend.apps(t, 2, { dedupe: { keep: '1h', rerun: true } })
    const gate = new Gate()
    const fields = { name: 'CardError', message: 'declined', code: 'E_CARD', statusCode: 402 }
    const first = t.rejects(
      a.dedupe.run('id', () => gate.pass().then(() => Promise.reject(Object.assign(new Error(), fields)))),
      fields
    )
    await gate.entered()
    const duplicate = t.rejects(b.dedupe.run('id', never, share), fields)
    await duplicatesWait(b, a, 1)
    gate.open()
    await Promise.all([first, duplicate])
    t.equal(await b.dedupe.run('id', () => 'second'), 'second')
    t.equal(await a.dedupe.run('id', never), 'second')
  })

  t.test('with keep alone an error is kept, until it is forgotten', async (t) => {
    const [a, b] = await backend.apps(t, 2, { dedupe: { keep: '1h' } })
    await t.rejects(a.dedupe.run('id', () => { throw new errorCodes.FST_COORD_TIMEOUT('late') }))
    t.type(await b.dedupe.run('id', never).catch((error: unknown) => error), errorCodes.FST_COORD_TIMEOUT)
    t.same([await b.dedupe.forget('id'), await b.dedupe.forget('id')], [true, false])
    t.equal(await a.dedupe.run('id', () => undefined), undefined)
    t.equal(await b.dedupe.run('id', never), undefined)
  })

  t.test('forget leaves running work alone', async (t) => {
    const [a, b] = await backend.apps(t, 2, { dedupe: { keep: '1h' } })
    await a.dedupe.run('id', async () => {
      t.equal(await b.dedupe.forget('id'), false)
      await t.rejects(b.dedupe.run('id', never), code('DUPLICATE'))
    })
  })

  t.test('a kept outcome ends with keep, and leaves nothing', async (t) => {
    const app = await backend.app(t)
    await app.dedupe.run('id', () => 'old', { keep: 50 })
    await until(async () => await app.dedupe.run('id', () => 'new') === 'new')
    t.same(await backend.keys(app), [])
  })

  t.test('a duplicate that arrives just as the work ends gets the kept outcome', async (t) => {
    const [a, b] = await backend.apps(t, 2, { dedupe: { keep: '1h' } })
    for (let id = 0; id < 50; id++) {
      const duplicates: Promise<string>[] = []
      await a.dedupe.run(id, () => {
        for (const app of [a, b]) {
          duplicates.push(
            new Promise(setImmediate).then(() => app.dedupe.run(id, never, share)),
            app.dedupe.run(id, never, share)
          )
        }
        return 'once'
      })
      t.same(await Promise.all(duplicates), ['once', 'once', 'once', 'once'])
    }
  })

  t.test('work that takes five times ttl is not run again', async (t) => {
    const [a, b] = await backend.apps(t, 2, { dedupe: { ttl: 500 } })
    const gate = new Gate()
    const first = a.dedupe.run('id', gate.pass)
    await gate.entered()
    const duplicate = b.dedupe.run('id', gate.pass, share)
    await sleep(2500)
    gate.open()
    t.same([await first, await duplicate, gate.runs], [1, 1, 1])
  })

  for (const rerun of [true, false]) {
    const told = rerun ? 'TIMEOUT' : 'OUTCOME_UNKNOWN'
    t.test(`at timeout work is aborted, waiters get ${told}, the ID is ${rerun ? 'free' : 'unknown'}`, async (t) => {
      const [a, b] = await backend.apps(t, 2, { dedupe: { keep: '1h', rerun } })
      const waiters: Promise<unknown>[] = []
      await a.dedupe.run('id', async ({ signal }) => {
        for (const app of [a, b]) waiters.push(t.rejects(app.dedupe.run('id', never, share), code(told)))
        await Promise.all([once(signal, 'abort'), ...waiters])
        t.match(signal.reason, code('TIMEOUT'))
        return 'too late'
      }, { timeout: 600 })
      if (rerun) t.equal(await b.dedupe.run('id', () => 'again'), 'again')
      else await t.rejects(b.dedupe.run('id', never), code('OUTCOME_UNKNOWN'))
    })
  }

  t.test('wait, maxWaiters and signal each end a wait, and free its place', async (t) => {
    const [a, b] = await backend.apps(t, 2, { dedupe: { maxWaiters: 1 } })
    await a.dedupe.run('id', async () => {
      await t.rejects(b.dedupe.run('id', never, { ...share, wait: 20 }), code('TIMEOUT'))
      const controller = new AbortController()
      const cancelled = t.rejects(b.dedupe.run('id', never, { ...share, signal: controller.signal }), {
        message: 'enough'
      })
      await duplicatesWait(b, a, 1)
      await t.rejects(b.dedupe.run('id', never, share), code('TOO_MANY_WAITERS'))
      controller.abort(new Error('enough'))
      await cancelled
      await duplicatesWait(b, a, 0)
    })
  })

  t.test('a caller that aborts while it is granted the ID passes it on', async (t) => {
    const app = await backend.app(t, { dedupe: { keep: '1h' } })
    const controller = new AbortController()
    const aborted = t.rejects(app.dedupe.run('id', never, { signal: controller.signal }), { name: 'AbortError' })
    const next = app.dedupe.run('id', () => 'next', share)
    controller.abort()
    await aborted
    t.equal(await next, 'next')
  })

  t.test('a value that is too large or cannot be copied reaches its caller, and is not made again', async (t) => {
    const [a, b] = await backend.apps(t, 2, { dedupe: { keep: '1h', rerun: true, maxBytes: 100 } })
    for (const [id, value] of Object.entries({ large: 'x'.repeat(101), function: { never } })) {
      t.equal(await a.dedupe.run(id, () => value), value)
      await t.rejects(b.dedupe.run(id, never), code('NOT_REPLAYABLE'))
    }
  })

  t.test('close waits for the work and keeps its outcome, and ends waits', async (t) => {
    const [a, b] = await backend.apps(t, 2, { dedupe: { keep: '1h' } })
    const gate = new Gate()
    const first = a.dedupe.run('id', gate.pass)
    await gate.entered()
    const waiter = t.rejects(a.dedupe.run('id', never, share), code('CLOSING'))
    const closed = a.close()
    await waiter
    gate.open()
    await closed
    t.equal(await first, 1)
    await t.rejects(a.dedupe.run('other', never), code('CLOSING'))
    if (b !== a) t.equal(await b.dedupe.run('id', never), 1)
  })

  t.test('bad input is named', async (t) => {
    const { dedupe } = await backend.app(t)
    await t.rejects(dedupe.run('', never), code('INVALID_ID'))
    await t.rejects(dedupe.run('id', never, { keep: 'soon' }), /"keep"/)
    await t.rejects(dedupe.run('id', never, { scope: 'public' } as DedupeRunOptions), /Unknown option "scope"/)
    await t.rejects(dedupe.forget('id', { route: '/pay' }), /"route"/)
    await t.rejects(dedupe.forget('id', { scope: 'ann' }), /needs "route"/)
    t.throws(() => dedupe.share(), /"scope"/)
    t.throws(() => dedupe.reject({ keep: '1h' }), /"scope"/)
    t.throws(() => dedupe.reject({ id: 'no header' }), /"id"/)
  })
})
