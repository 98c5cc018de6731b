import { setImmediate as nextPass, setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { deferred } from '../../core/common/promises.js'
import { MOST_WAITING } from '../../core/title-queue/redis/refused-checks.js'
import { behind } from '../../plugins/title-queue.js'
import { overload } from '../support/overload.js'
import { until } from '../support/until.js'
import { briefs, code, ended, onRedis, requestAll, turn } from './support.js'

const { backend } = await onRedis()

tap.test('refused requests and listings make no load, and do not keep a user who has left', async (t) => {
  const dropped: string[] = []
  const app = await backend.app(t, {
    titleQueue: { idleTimeout: 1500, onChange: ({ userId, reason }) => reason === 'idle' && dropped.push(userId) }
  })
  const queue = app.titleQueue
  await requestAll(queue, 'holder', 'gone')
  const { sent } = overload(app)
  const codes = new Set()
  await until(async () => {
    const calls = [queue.request(turn('new')), queue.list(), queue.line('A'), behind(queue).queue.controls.summary('A')]
    for (const call of calls) codes.add(await call.catch((error) => error.code))
    return dropped.length > 0
  })
  t.strictSame([...codes], ['FST_COORD_STORE_UNAVAILABLE'])
  // A timer can fire a moment before the deadline by Redis's clock, and the tick is then repeated.
  t.ok(sent.length <= 3 && sent.every((name) => name === 'tick'), `sent: ${sent.join()}`)
})

tap.test('checks, the guard, extensions and releases are served while new work is refused', async (t) => {
  const app = await backend.app(t, { titleQueue: { maxHold: '1h', holderIdleTimeout: '1h' } })
  const queue = app.titleQueue
  const users = Array.from({ length: 300 }, (_, i) => `u${i}`)
  await requestAll(queue, 'holder', ...users)
  await queue.request(turn('holder', 'B'))
  const { sent } = overload(app)
  await t.rejects(queue.request(turn('new')), code('STORE_UNAVAILABLE'))
  const other = queue.check(turn('holder', 'B'))
  const all = await briefs(queue, ...users, ...users, 'nobody')
  const places = users.map((_, i) => `#${i + 1}`)
  t.same(all, [...places, ...places, 'not-requested'])
  t.has(await other, { status: 'granted', titleId: 'B' })
  t.ok(sent.length <= 6, `they share calls: ${sent.length}`)

  await behind(queue).queue.assertHolder(turn('holder'))
  t.has(await queue.extend(turn('holder')), { status: 'granted' })
  const waiting = queue.check(turn('u0'), { wait: '15s' })
  t.equal(await queue.release(turn('holder')), 'released')
  t.has(await waiting, { status: 'granted' })
})

tap.test('a holder whose checks are served under overload is not dropped', async (t) => {
  const app = await backend.app(t, { titleQueue: { holderIdleTimeout: 1500, capacity: 2 } })
  const other = await backend.app(t, { namespace: backend.namespace(app) })
  await requestAll(app.titleQueue, 'checks', 'silent')
  overload(app)
  await until(async () => {
    await app.titleQueue.check(turn('checks'))
    return (await other.titleQueue.list()).titles[0].holders.every(({ userId }) => userId !== 'silent')
  })
  t.same(await briefs(app.titleQueue, 'checks', 'silent'), ['granted', 'idle'])
})

tap.test('a user whose checks are refused in a flood is not dropped, even while another instance serves', async (t) => {
  const idleTimeout = 1500
  const [app, other] = await backend.apps(t, 2, { titleQueue: { idleTimeout } })
  const reads = deferred()
  const { sent, end } = overload(app, reads.promise)
  // The first is being read, and the others wait.
  const flood = Array.from({ length: 1 + MOST_WAITING }, (_, i) => app.titleQueue.check(turn(`flood ${i}`)))
  await until(() => sent.includes('peek'))
  await requestAll(other.titleQueue, 'holder', 'u1')
  const began = performance.now()
  const codes = new Set()
  while (performance.now() < began + 2.5 * idleTimeout) {
    codes.add(await app.titleQueue.check(turn('u1')).catch((error) => error.code))
    await sleep(10)
  }
  t.strictSame([...codes], ['FST_COORD_STORE_UNAVAILABLE'])
  // A grace is started at most three times in an idle timeout, and each can put off a deadline that needs a tick.
  const ticks = sent.filter((name) => name === 'tick').length
  t.ok(ticks <= 3 * Math.ceil((performance.now() - began) / (idleTimeout / 3)), `${ticks} calls`)
  t.same(await briefs(other.titleQueue, 'u1'), ['#1'])
  end()
  reads.resolve()
  await Promise.all(flood)
  t.equal(await ended(other.titleQueue, turn('u1')), 'idle', 'but in the end')
})

tap.test('those who wait already are served while new work is refused', async (t) => {
  const app = await backend.app(t, { titleQueue: { prepare: () => {} } })
  const queue = app.titleQueue
  await requestAll(queue, 'holder')
  const running = queue.run(turn('u1'), () => 'ran')
  await until(async () => (await queue.line('A')).at(-1)?.userId === 'u1')
  overload(app)
  await queue.release(turn('holder'))
  t.equal(await running, 'ran')
})

tap.test('a crowd of runs that is refused learns of it at once', async (t) => {
  const app = await backend.app(t)
  overload(app)
  let refused = 0
  for (let i = 0; i < 5000; i++) app.titleQueue.run(turn(`u${i}`), () => {}).catch(() => refused++)
  await nextPass()
  t.equal(refused, 5000)
})
