import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { routeApiOf } from '../../core/title-queue/route-api.js'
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
    const calls = [queue.request(turn('new')), queue.list(), queue.line('A'), routeApiOf(queue).summary('A')]
    for (const call of calls) codes.add(await call.catch((error) => error.code))
    return dropped.length > 0
  })
  t.strictSame([...codes], ['FST_COORD_STORE_UNAVAILABLE'])
  // A timer can fire a moment before the deadline by Redis's clock, and the tick is then repeated.
  t.ok(sent.length <= 3 && sent.every((name) => name === 'tick'), `sent: ${sent.join()}`)
})

tap.test('a user whose checks are refused is not dropped, even while another instance serves', async (t) => {
  const idleTimeout = 1500
  const [app, other] = await backend.apps(t, 2, { titleQueue: { idleTimeout } })
  await requestAll(other.titleQueue, 'holder', 'u1')
  const { sent, end } = overload(app)
  const began = performance.now()
  while (performance.now() < began + 2.5 * idleTimeout) {
    await Promise.allSettled(Array.from({ length: 20 }, () => app.titleQueue.check(turn('u1'))))
    await sleep(10)
  }
  await t.rejects(app.titleQueue.check(turn('u1')), code('STORE_UNAVAILABLE'))
  // A grace is started at most three times in an idle timeout, and each can put off a deadline that needs a tick.
  const most = 3 * Math.ceil((performance.now() - began) / (idleTimeout / 3))
  t.ok(sent.length <= most, `${sent.length} calls`)
  end()
  t.same(await briefs(other.titleQueue, 'u1'), ['#1'])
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
  await nextTurn()
  t.equal(refused, 5000)
})
