// backends: all
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { brief, briefs, code, requestAll, Tasks, turn } from './support.js'

const titleQueue = { hold: '1m' } as const
const users = async (queue) => (await queue.line('A')).map(({ userId }) => userId)

eachBackend((t, backend) => {
  t.test('higher priorities go first, then arrival, and asking again keeps the higher one', async (t) => {
    const [a, b] = await backend.apps(t, 2, { titleQueue })
    const asked = [['holder', -5], ['low', -1000], ['plain', 0], ['high', 1], ['top', 1000], ['high2', 1], ['late', 0]]
    for (const [i, [userId, priority]] of asked.entries()) {
      await [a, b][i % 2].titleQueue.request(turn(userId), { priority })
    }
    t.same(await users(a.titleQueue), ['top', 'high', 'high2', 'plain', 'late', 'low'])
    t.has(await a.titleQueue.request(turn('top')), { position: 1 })
    t.has(await b.titleQueue.request(turn('plain'), { priority: 1 }), { position: 2 })
    t.has(await a.titleQueue.line('A', { offset: 4 }), [{ userId: 'late', priority: undefined }, { priority: -1000 }])
    const { position, estimatedWaitMs } = await a.titleQueue.check(turn('high2'))
    t.same([position, Math.ceil(estimatedWaitMs / 60_000)], [4, 4])

    const served = []
    for (let holder = 'holder'; holder; holder = (await a.titleQueue.list()).titles[0]?.holders[0].userId) {
      served.push(holder)
      await b.titleQueue.release(turn(holder))
    }
    t.same(served, ['holder', 'top', 'plain', 'high', 'high2', 'late', 'low'])
  })

  t.test('a priority never displaces a turn that is ready or preparing', async (t) => {
    const tasks = new Tasks()
    const options = { capacity: 2, prepare: tasks.prepare }
    const app = await backend.app(t, { closeTimeout: 0, titleQueue: options })
    await requestAll(app.titleQueue, 'u1', 'u2', 'u3')
    await tasks.next()
    await app.titleQueue.request(turn('urgent'), { priority: 9 })
    await app.titleQueue.request(turn('u2'), { priority: 10 })
    t.same(await briefs(app.titleQueue, 'u1', 'u2', 'urgent', 'u3'), ['#1', '#2', '#3', '#4'])
  })

  t.test('every watcher of a long line sees its true position after turns have pushed in', async (t) => {
    const [a, b] = await backend.apps(t, 2, { titleQueue })
    const stop = new AbortController()
    const seen = new Map()
    const follow = async (userId) => {
      const statuses = a.titleQueue.watch(turn(userId), { signal: stop.signal })
      for await (const status of statuses) seen.set(userId, brief(status))
    }
    await requestAll(a.titleQueue, 'holder')
    for (let i = 0; i < 300; i++) await b.titleQueue.request(turn(`u${i}`), { priority: i % 3 - 1 })
    const watching = Array.from({ length: 300 }, (_, i) => follow(`u${i}`).catch(() => {}))
    const agree = () => until(async () => {
      const line = await b.titleQueue.line('A', { limit: 1000 })
      return line.every(({ userId, position }) => !userId.startsWith('u') || seen.get(userId) === `#${position}`)
    })
    await agree()
    // Each pair of moves leaves the two ends of the line where they were.
    const pairs = [
      [() => b.titleQueue.request(turn('new'), { priority: 1 }), () => b.titleQueue.release(turn('u150'))],
      [() => b.titleQueue.request(turn('u99'), { priority: 0 }), () => b.titleQueue.release(turn('u202'))],
      [() => b.titleQueue.request(turn('u3'), { priority: 1 }), () => b.titleQueue.request(turn('x'), { priority: -1 })]
    ]
    for (const pair of pairs) {
      await Promise.all(pair.map((move) => move()))
      await t.resolves(agree())
    }
    stop.abort()
    await Promise.all(watching)
  })

  t.test('runs are served by priority', async (t) => {
    const [a, b] = await backend.apps(t, 2, { titleQueue })
    await requestAll(a.titleQueue, 'holder')
    const served = []
    const runs = [0, -3, 7, 2].map((priority) => {
      return b.titleQueue.run(turn(`u${priority}`), () => served.push(priority), { priority })
    })
    await until(async () => (await users(a.titleQueue)).length === 4)
    await a.titleQueue.release(turn('holder'))
    await Promise.all(runs)
    t.same(served, [7, 2, 0, -3])
  })

  t.test('turns of one user are told apart by turnId, and count towards maxPerUser', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { ...titleQueue, maxPerUser: 3 } })
    const job = (turnId, userId = 'ci') => ({ ...turn(userId), turnId })
    t.has(await queue.request(job(12)), { status: 'granted', turnId: '12' })
    t.has(await queue.request(job('2', 'ci1')), { position: 1, currentHolder: 'ci' })
    t.has(await queue.request(job(undefined)), { position: 2, turnId: undefined })
    t.has(await queue.request(job(' 2:é ')), { position: 3, turnId: '2:é' })
    t.has(await queue.request(job('12')), { status: 'granted' })
    await t.rejects(queue.request(job('4')), code('TOO_MANY_TURNS'))
    await t.rejects(queue.extend(job('2:é')), { ...code('NOT_HOLDER'), cause: { message: /with turn "2:é"/ } })
    await t.rejects(queue.check(job(' ')), { ...code('INVALID_ID'), message: /turnId/ })
    t.has((await queue.list()).titles[0].holders, [{ userId: 'ci', turnId: '12' }])
    t.same([await queue.kick(job('2:é')), await queue.release(job(12))], ['cancelled', 'released'])
    t.has(await queue.check(job('2:é')), { reason: 'kicked' })
    t.has(await queue.line('A'), [{ userId: 'ci', turnId: undefined, position: 1 }])
  })
})
