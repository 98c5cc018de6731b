// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import type { TurnChange } from '../../index.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { brief, briefs, code, ended, granted, requestAll, turn } from './support.js'

eachBackend((t, backend) => {
  t.test('users get a title in the order in which they asked, on any instance', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2)
    const first = await a.request(turn('u1'))
    t.match(first, { status: 'granted', titleId: 'A', remainingMs: 60_000 })
    t.match(await b.request(turn('u2')), {
      status: 'waiting',
      titleId: 'A',
      currentHolder: 'u1',
      position: 1,
      preparing: false
    })
    await a.request(turn('u3'))
    t.equal(brief(await b.request(turn('u3', 'B'))), 'granted', 'another title is not blocked')
    t.equal(await b.release(turn('u1')), 'released')
    t.same(await briefs(a, 'u1', 'u2', 'u3'), ['released', 'granted', '#1'])
    t.ok(first.status === 'granted' && (await granted(b, turn('u2'))).fence > first.fence)
  })

  t.test('asking twice, or while holding, is one turn', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    const hold = await queue.request(turn('u1'))
    await requestAll(queue, 'u2', 'u3', 'u2', 'u1')
    t.same((await queue.line('A')).map(({ userId }) => userId), ['u2', 'u3'])
    t.has(
      await granted(queue, turn('u1')),
      hold.status === 'granted' ? { fence: hold.fence, expiresAt: hold.expiresAt } : hold
    )
  })

  t.test('someone who never asked has no turn, and cannot end another\'s', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    await requestAll(queue, 'u1', 'u2', 'u3')
    t.strictSame(await queue.check(turn('x'), { wait: '1h' }), {
      status: 'none',
      titleId: 'A',
      reason: 'not-requested'
    })
    t.equal(await queue.release(turn('x')), 'none')
    t.equal(await queue.release(turn('u2')), 'cancelled')
    t.same(await briefs(queue, 'u1', 'u2', 'u3'), ['granted', 'cancelled', '#1'])
  })

  t.test('a release with a fence ends only that grant', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    await requestAll(queue, 'u1', 'u2')
    const { fence } = await granted(queue, turn('u1'))
    t.equal(await queue.release({ ...turn('u1'), fence }), 'released')
    await queue.request(turn('u1'))
    t.equal(await queue.release({ ...turn('u1'), fence }), 'none', 'not the new place in line')
    await queue.release(turn('u2'))
    t.equal(await queue.release({ ...turn('u1'), fence }), 'none', 'nor the new hold')
    t.same(await briefs(queue, 'u1'), ['granted'])
  })

  t.test('a hold that expires passes on with no call, and a kicked holder is told', async (t) => {
    const changes: string[] = []
    const { titleQueue: queue } = await backend.app(t, {
      titleQueue: {
        hold: () => (changes.length === 0 ? 200 : '1m'),
        onChange: ({ type, userId }) => changes.push(`${userId} ${type}`)
      }
    })
    await requestAll(queue, 'u1', 'u2')
    await until(() => changes.includes('u2 granted'))
    t.equal(await queue.kick(turn('u2')), 'released')
    t.same(await briefs(queue, 'u1', 'u2'), ['expired', 'kicked'])
  })

  t.test('a user who stops checking is dropped, and the line moves on', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { idleTimeout: 600 } })
    await requestAll(queue, 'holder', 'gone', 'polls')
    await queue.request(turn('patient'), { idleTimeout: false })
    await queue.request(turn('waits'))
    const waiting = queue.check(turn('waits'), { wait: 2000 })
    for (const end = Date.now() + 2000; Date.now() < end; await sleep(50)) await queue.check(turn('polls'))
    t.equal(brief(await waiting), '#3')
    t.same(await briefs(queue, 'holder', 'gone', 'polls', 'patient'), ['granted', 'idle', '#1', '#2'])
    t.equal(await ended(queue, turn('waits')), 'idle', 'once the wait is over')
  })

  t.test('IDs of any characters stay apart, and equal ones are one', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    const pairs = [
      ['a:b', 'c'], ['a', 'b:c'], ['a\0', 'b'], ['a', '\0b'], ['{x}', '{x}'], ['__proto__', '__proto__'],
      ['🎮', '🎮ÿ'], ['<script>', '"\\/'], ['a', 'cw']
    ] as const
    for (const [userId, titleId] of pairs) t.equal(brief(await queue.request({ userId, titleId })), 'granted')
    const { titles } = await queue.list()
    t.same(titles.map(({ titleId, holders }) => [holders[0]?.userId, titleId]).sort(), [...pairs].sort())

    await queue.request({ userId: 7, titleId: ' cafe\u0301 ' })
    t.match(await queue.check({ userId: ' 7', titleId: 'caf\u00e9' }), { status: 'granted', titleId: 'caf\u00e9' })
  })

  t.test('a title takes as many holders as its capacity', async (t) => {
    const { titleQueue: queue } = await backend.app(t, {
      titleQueue: { capacity: (titleId) => (titleId === 'A' ? 2 : 1) }
    })
    await requestAll(queue, 'u1', 'u2', 'u3', 'u4')
    await queue.release(turn('u2'))
    t.same(await briefs(queue, 'u1', 'u3', 'u4'), ['granted', 'granted', '#1'])
  })

  t.test('limits refuse a new turn, but not a repeat', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { maxWaiters: 2, maxPerUser: 2 } })
    await requestAll(queue, 'u1', 'u10')
    await queue.request(turn('u1', 'B'))
    await t.rejects(queue.request(turn('u1', 'C')), code('TOO_MANY_TURNS'))
    await queue.request(turn('u3'))
    await t.rejects(queue.request(turn('u4')), code('QUEUE_FULL'))
    t.equal(brief(await queue.request(turn('u3'))), '#2')
    await queue.release(turn('u1'))
    t.equal(brief(await queue.request(turn('u1', 'C'))), 'granted')
  })

  t.test('known titles match in any case and keep their own spelling', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { titles: ['Halo', 'Straße'] } })
    t.match(await queue.request(turn('u1', 'HALO')), { status: 'granted', titleId: 'Halo' })
    t.match(await queue.check(turn('u1', 'STRASSE')), { status: 'none', titleId: 'Straße' })
    await t.rejects(queue.request(turn('u1', 'Doom')), { ...code('UNKNOWN_TITLE'), statusCode: 404 })
    t.same((await queue.list()).titles.map(({ titleId }) => titleId), ['Halo', 'Straße'])
  })

  t.test('a hold stretches as far as maxHold', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { hold: '1m', maxHold: '150s' } })
    await requestAll(queue, 'u1', 'u2')
    const { expiresAt, fence } = await granted(queue, turn('u1'))
    t.has(await queue.extend(turn('u1'), '10s'), { fence, expiresAt: expiresAt + 10_000 })
    t.has(await queue.extend(turn('u1')), { expiresAt: expiresAt + 70_000 })
    t.has(await queue.extend(turn('u1')), { expiresAt: expiresAt + 90_000 })
    await t.rejects(queue.extend(turn('u2')), code('NOT_HOLDER'))
  })

  t.test('a paused queue grants nothing, and resuming moves every line however long', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, { titleQueue: { capacity: 200 } })
    await a.pause()
    const turns = Array.from({ length: 450 }, (_, i) => turn(`u${i}`, i < 201 ? 'A' : `title ${i}`))
    await Promise.all(turns.map((id) => b.request(id)))
    const holders = async (): Promise<number> => (await b.list()).titles.flatMap((title) => title.holders).length
    t.same([(await b.list()).paused, await holders()], [true, 0])
    await a.resume()
    await until(async () => await holders() === 449)
    t.same(await briefs(b, 'u199', 'u200'), ['granted', '#1'])
  })

  t.test('list and line show the queue', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    await queue.request(turn('x', '0'))
    await requestAll(queue, 'u1', 'u2', 'u3', 'u4')
    const { fence, expiresAt } = await granted(queue, turn('u1'))
    t.has((await queue.list()).titles[1], { titleId: 'A', holders: [{ userId: 'u1', fence, expiresAt }], waiting: 3 })
    const page = await queue.line('A', { offset: 1, limit: 1 })
    t.same(page.map(({ userId, position }) => [userId, position]), [['u3', 2]])
    t.ok(Math.abs((page[0]?.requestedAt ?? 0) - Date.now()) < 30_000)
    t.same([await queue.line('A', { offset: 3 }), await queue.line('B')], [[], []])
  })

  t.test('onChange hears each change once across instances, and its errors harm nothing', async (t) => {
    const changes: TurnChange[] = []
    const onChange = (change: TurnChange): never => {
      changes.push(change)
      throw new Error('a broken listener')
    }
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, { titleQueue: { onChange } })
    const data = { nested: [1, null, {}], big: 2 ** 53 - 1 }
    await a.request({ ...turn('u1'), data })
    const { fence, expiresAt } = await granted(a, turn('u1'))
    await b.kick(turn('u1'))
    const base = { userId: 'u1', titleId: 'A', data }
    t.strictSame(changes, [
      { type: 'queued', ...base },
      { type: 'granted', ...base, fence, expiresAt },
      { type: 'ended', ...base, fence, reason: 'kicked' }
    ])
  })

  t.test('queues with different names share nothing', async (t) => {
    const app = await backend.app(t)
    const devices = app.createTitleQueue('devices', { hold: '5s' })
    await app.titleQueue.request(turn('u1'))
    t.match(await devices.request(turn('u2')), { status: 'granted', remainingMs: 5000 })
    t.throws(() => app.createTitleQueue('devices'), code('INVALID_OPTION'))
  })

  t.test('the guard lets only the holder in', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      const preHandler = app.titleQueue.guard<{ Params: { user: string } }>({
        turn: (request) => turn(request.params.user)
      })
      app.get('/:user', { preHandler }, async () => 'in')
    })
    await requestAll(app.titleQueue, 'u1', 'u2')
    const answers = await Promise.all(['/u1', '/u2', '/u3'].map((url) => app.inject(url)))
    t.same(answers.map(({ statusCode }) => statusCode), [200, 403, 403])
    t.has(answers[1]?.json(), code('NOT_HOLDER'))
  })

  t.test('a queue that is never used leaves no key for good', async (t) => {
    const app = await backend.app(t)
    const lasting = async () => {
      const keys = (await backend.keys(app)).filter((key) => key.includes(':title-queue:'))
      return (await Promise.all(keys.map((key) => backend.lifeOf(key)))).filter((life) => !(life > 0 && life < 1e8))
    }
    t.same(await lasting(), [])
    await app.titleQueue.request(turn('u1'))
    t.not((await lasting()).length, 0, 'whereas a queue that is in use has some')
  })

  t.test('an emptied queue leaves only keys that expire', async (t) => {
    const app = await backend.app(t, { titleQueue: { prepare: () => {} } })
    for (const user of ['u1', 'u2', 'u3']) await app.titleQueue.request({ ...turn(user), data: { user } })
    await granted(app.titleQueue, turn('u1'))
    for (const user of ['u3', 'u2', 'u1']) await app.titleQueue.release(turn(user))
    t.same(await app.titleQueue.list(), { version: 0, paused: false, titles: [] })
    const keys = (await backend.keys(app)).filter((key) => key.includes(':title-queue:'))
    const parts = backend.kind === 'memory' ? ['reasons'] : ['endings', 'reasons', 'state']
    t.same(keys.map((key) => key.split(':').at(-2)), parts)
    for (const key of keys) t.ok(await backend.lifeOf(key) > 0, key)
  })

  t.test('bad input is refused by name', async (t) => {
    const app = await backend.app(t)
    const queue = app.titleQueue
    await t.rejects(queue.request(turn('  ')), { ...code('INVALID_ID'), message: /userId/ })
    await t.rejects(queue.check(turn('u', 'x'.repeat(513))), { ...code('INVALID_ID'), message: /titleId/ })
    await t.rejects(queue.request({ ...turn('u'), data: { text: 'x'.repeat(4096) } }), {
      statusCode: 400,
      message: /data .* 4096 bytes/
    })
    await t.rejects(queue.request({ ...turn('u'), data: { n: 1n } }), { statusCode: 400, message: /data must be JSON/ })
    await t.rejects(queue.release({ ...turn('u'), fence: NaN }), { message: /fence/ })
    await t.rejects(queue.check(turn('u'), { wait: 'soon' }), { ...code('INVALID_OPTION'), message: /"wait"/ })
    await t.rejects(app.createTitleQueue('q', { capacity: () => 0 }).request(turn('u')), { message: /capacity\("A"\)/ })
    for (const options of [
      { hold: 0 },
      { maxHold: '1s' },
      { titles: ['a', 'A'] },
      { prepare: 'local' },
      { atempts: 2 }
    ]) {
      t.throws(() => app.createTitleQueue('bad', options as object), {
        ...code('INVALID_OPTION'),
        message: new RegExp(`"${Object.keys(options).join()}"`)
      })
    }
    t.same((await queue.list()).titles, [])
  })
})
