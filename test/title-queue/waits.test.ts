// backends: all
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type { TitleQueue, TurnStatus } from '../../index.js'
import { behind } from '../../plugins/title-queue.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { brief, briefs, code, granted, requestAll, turn } from './support.js'

async function collect (statuses: AsyncIterable<TurnStatus>, into: string[]): Promise<void> {
  for await (const status of statuses) into.push(brief(status))
}

const lineLength = (queue: TitleQueue, length: number): Promise<boolean> =>
  until(async () => (await queue.line('A')).length === length)

eachBackend((t, backend) => {
  t.test('a check that waits hears of a grant made on another instance', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2)
    await requestAll(a, 'u1', 'u2')
    t.equal(brief(await b.check(turn('u2'), { wait: 50 })), '#1')
    const waiting = b.check(turn('u2'), { wait: Infinity, signal: AbortSignal.timeout(10_000) })
    await sleep(50)
    await a.release(turn('u1'))
    t.equal(brief(await waiting), 'granted')
  })

  t.test('a signal ends a wait with its reason, and the place is kept', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    await requestAll(queue, 'u1', 'u2')
    const controller = new AbortController()
    const { signal } = controller
    const seen: string[] = []
    const waits = Promise.allSettled([
      queue.check(turn('u2'), { wait: '1h', signal }),
      collect(queue.watch(turn('u2'), { signal }), seen)
    ])
    await until(() => seen.length > 0)
    controller.abort('enough')
    t.same(await waits, Array(2).fill({ status: 'rejected', reason: 'enough' }))
    t.same(await briefs(queue, 'u2'), ['#1'])
  })

  t.test('watch gives each change once, and ends with the turn', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2)
    await requestAll(a, 'u1', 'u2', 'u3', 'u4')
    const seen: string[] = []
    const watching = collect(b.watch(turn('u3')), seen)
    for (const [count, leaver] of [[1, 'u4'], [1, 'u2'], [2, 'u1'], [3, 'u3']] as const) {
      await until(() => seen.length === count)
      await a.release(turn(leaver))
    }
    await watching
    t.same(seen, ['#2', '#1', 'granted', 'released'])
  })

  t.test('a slow consumer gets only the latest status', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    await requestAll(queue, 'u1', 'u2', 'u3', 'u4', 'u5')
    const statuses = queue.watch(turn('u5'))[Symbol.asyncIterator]()
    t.has((await statuses.next()).value, { position: 4 })
    const witness: string[] = []
    void collect(queue.watch(turn('u5')), witness)
    for (const user of ['u1', 'u2', 'u3']) await queue.release(turn(user))
    await until(() => witness.at(-1) === '#1')
    t.has((await statuses.next()).value, { position: 1 })
    await statuses.return?.()
  })

  t.test('many watchers each know their place, wherever others leave', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2)
    let line = Array.from({ length: 300 }, (_, i) => `u${i}`)
    await a.request(turn('holder'))
    await Promise.all(line.map((user) => a.request(turn(user))))
    const seen = new Map(line.filter((_, i) => i % 5 !== 0).map((user) => [user, [] as string[]]))
    for (const [user, statuses] of seen) void collect(b.watch(turn(user)), statuses)

    for (const leavers of [[], ['u0'], ['u150'], ['u151', 'u299'], ['u20', 'u21', 'u77', 'u205', 'u206']]) {
      await Promise.all(leavers.map((user) => a.release(turn(user))))
      line = line.filter((user) => !leavers.includes(user))
      const expected = (user: string): string => line.includes(user) ? `#${line.indexOf(user) + 1}` : 'cancelled'
      t.ok(
        await until(() => [...seen].every(([user, statuses]) => statuses.at(-1) === expected(user))),
        `after ${leavers.join() || 'nobody'} left`
      )
    }
  })

  t.test('run waits without going idle, calls, and releases even after an error', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, { titleQueue: { idleTimeout: 500 } })
    await a.request(turn('u1'))
    const running = b.run(turn('u2'), async ({ fence }) => fence === (await granted(a, turn('u2'))).fence)
    await sleep(1300)
    await t.rejects(a.run(turn('u2'), () => {}), code('TOO_MANY_TURNS'))
    await a.release(turn('u1'))
    t.equal(await running, true)
    await t.rejects(b.run(turn('u3'), () => { throw new Error('mine') }), { message: 'mine' })
    t.same(await briefs(a, 'u2', 'u3'), ['released', 'released'])
  })

  t.test('a run that gives up leaves the line', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    await queue.request(turn('u1'))
    await t.rejects(queue.run(turn('u2'), () => t.fail(), { wait: 50 }), code('TIMEOUT'))
    const controller = new AbortController()
    const running = queue.run(turn('u3'), () => t.fail(), { signal: controller.signal })
    controller.abort(new Error('at once'))
    await t.rejects(running, { message: 'at once' })
    await lineLength(queue, 0)
    t.same(await briefs(queue, 'u2', 'u3'), ['cancelled', 'cancelled'])
  })

  t.test('a run whose turn ends first is told why', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, {
      titleQueue: { hold: (id) => (id === 'short' ? 400 : '1m') }
    })
    const endedAs = (reason: string): object => ({ ...code('TURN_ENDED'), reason })
    await t.rejects(a.run(turn('u1', 'short'), ({ signal }) => sleep(15_000, 0, { signal })), endedAs('expired'))
    t.equal(brief(await a.check(turn('u1', 'short'))), 'expired')
    await t.rejects(
      a.run(turn('u1'), ({ signal }) => Promise.all([once(signal, 'abort'), b.kick(turn('u1'))])),
      endedAs('kicked')
    )

    await a.request(turn('u1'))
    const waiting = t.rejects(a.run(turn('u2'), () => t.fail()), endedAs('kicked'))
    await lineLength(b, 1)
    await b.kick(turn('u2'))
    await waiting
  })

  t.test('a run does not release a later turn of the same user', async (t) => {
    const { titleQueue: queue } = await backend.app(t)
    await t.rejects(
      queue.run(turn('u1'), () => Promise.all([queue.kick(turn('u1')), queue.request(turn('u1'))])),
      code('TURN_ENDED')
    )
    t.same(await briefs(queue, 'u1'), ['granted'])
  })

  t.test('a run lasts as long as its hold is extended', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, {
      titleQueue: { hold: 700, maxHold: '1m' }
    })
    t.equal(await a.run(turn('u1'), () => b.extend(turn('u1'), '30s').then(() => sleep(900, 'done'))), 'done')
  })

  t.test('closing answers long polls, ends watches and refuses runs that wait', async (t) => {
    const app = await backend.app(t)
    const queue = app.titleQueue
    await requestAll(queue, 'u1', 'u2')
    const seen: string[] = []
    const polling = queue.check(turn('u2'), { wait: '1h' })
    const watching = collect(queue.watch(turn('u2')), seen)
    const running = t.rejects(queue.run(turn('u3'), () => t.fail()), code('CLOSING'))
    await lineLength(queue, 2)
    await app.close()
    await Promise.all([watching, running])
    t.same([brief(await polling), seen], ['#1', ['#1']])
    const next = await backend.app(t, { namespace: backend.namespace(app) })
    t.same(await briefs(next.titleQueue, 'u1', 'u2', 'u3'), ['granted', '#1', 'cancelled'])
  })

  t.test('an activity listener hears of changes on any instance', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2)
    let heard = 0
    t.teardown(behind(b).queue.controls.onActivity(() => heard++))
    for (const change of [() => a.request(turn('u1')), () => a.request(turn('u2')), () => a.pause()]) {
      heard = 0
      await change()
      t.ok(await until(() => heard > 0))
    }
  })
})
