import tap from 'tap'
import { startWatchedApp } from '../support/apps.js'
import { until } from '../support/until.js'
import { briefs, granted, onRedis, requestAll, Tasks, turn, unitStates } from './support.js'

const { redis } = await onRedis()
const client = redis.client()

async function lose (namespace: string, part: string): Promise<void> {
  const [key] = await client.keys(`${namespace}:*:title-queue:${part}:default`)
  await client.del(key)
}

/** A lab in which every part is in use: a holder, a line, a ready task, a title that a pause has stopped, and data. */
async function busyLab (t, namespace: string) {
  const cleaned = []
  const titleQueue = {
    units: { A: ['p1'], idle: ['q1', 'q2'], B: false }, history: '1h', stopTimeout: 100, ttl: 1000,
    cleanup: ({ unit }) => void cleaned.push(unit)
  }
  const watched = await startWatchedApp(t, { redis: redis.url, namespace, titleQueue })
  const queue = watched.app.titleQueue
  for (const user of ['u1', 'u2', 'u3']) await queue.request({ ...turn(user), data: user })
  await queue.request(turn('u1', 'idle'))
  await queue.pause()
  await queue.request(turn('u1', 'B'))
  await queue.release(turn('u1', 'idle'))
  return { ...watched, queue, cleaned }
}

tap.jobs = 10
for (const part of ['state', 'lines', 'idle', 'ready', 'records', 'deadlines', 'stalled', 'data', 'backlogs']) {
  tap.test(`without "${part}", the loss is reported, and everyone is served in order`, async (t) => {
    const { app, queue, cleaned, errors } = await busyLab(t, part)
    t.same((await app.coordination.health()).problems, [])
    await lose(part, part)
    t.match((await app.coordination.health()).problems, [/A key of title queue "default" was lost/])
    t.match(errors(), [/was lost in Redis/])
    t.same(await briefs(queue, 'u1', 'u2', 'u3'), ['granted', '#1', '#2'])

    await queue.resume()
    await queue.release(turn('u1'))
    t.has(await granted(queue, turn('u2')), { unit: 'p1' })
    t.ok(await granted(queue, turn('u1', 'B')))
    for (const user of ['u2', 'u3']) await queue.request(turn(user, 'idle'))
    for (const user of ['u2', 'u3']) await granted(queue, turn(user, 'idle'))
    t.same(cleaned.sort(), ['p1', 'q1'])
    const { titles } = await queue.list()
    t.same(titles.map(({ holders, waiting }) => [holders.length, waiting]), [[1, 1], [1, 0], [2, 0]])
    t.equal(errors().length, 1)
  })
}

tap.test('without "turns", the units that were taken are cleaned before anyone gets them', async (t) => {
  const { queue, cleaned, errors } = await busyLab(t, 'turns')
  await lose('turns', 'turns')
  t.same(await briefs(queue, 'u1', 'u2'), ['not-requested', 'not-requested'])
  t.same([await unitStates(queue), errors().length], [['p1 stopping'], 1])
  await queue.resume()
  await requestAll(queue, 'u4')
  t.has(await granted(queue, turn('u4')), { unit: 'p1' })
  t.ok(cleaned.includes('p1'))
  await until(async () => String(await unitStates(queue, 'idle')) === 'q1 free,q2 free')
  t.same(cleaned.sort(), ['p1', 'q1'])
})

async function queueOf (t, namespace: string, titleQueue) {
  return (await startWatchedApp(t, { redis: redis.url, namespace, titleQueue })).app.titleQueue
}

tap.test('without "state", an instance that has no cleanup of its own still hands out no dirty unit', async (t) => {
  const cleaned = []
  await queueOf(t, 'web', { units: { A: ['p1'] }, cleanup: ({ userId }) => void cleaned.push(userId) })
  const web = await queueOf(t, 'web', {})
  await requestAll(web, 'u1', 'u2')
  await lose('web', 'state')
  await web.release(turn('u1'))
  await granted(web, turn('u2'))
  t.same(cleaned, ['u1'])
})

tap.test('without "lines", a free unit is found beside one that is taken and paused', async (t) => {
  const queue = await queueOf(t, 'paused', { units: { A: ['p1', 'p2'] } })
  await requestAll(queue, 'u1')
  await queue.pause({ unit: 'p1' })
  await lose('paused', 'lines')
  await requestAll(queue, 'u2')
  t.has(await granted(queue, turn('u2')), { unit: 'p2' })
})

tap.test('without "turns", a unit that was removed while it was held can come back', async (t) => {
  const queue = await queueOf(t, 'removed', {})
  await queue.configure('A', { units: ['p1'] })
  await requestAll(queue, 'u1')
  await queue.configure('A', { units: [] })
  await lose('removed', 'turns')
  await requestAll(queue, 'u2')
  await queue.configure('A', { units: ['p1'] })
  t.has(await granted(queue, turn('u2')), { unit: 'p1' })
})

tap.test('without "turns", a unit waits for the task that was running on it', async (t) => {
  const tasks = new Tasks()
  const queue = await queueOf(t, 'task', { units: { A: ['p1'] }, prepare: tasks.prepare, ttl: '1m', concurrency: 2 })
  await requestAll(queue, 'u1')
  const task = await tasks.next()
  await lose('task', 'turns')
  await requestAll(queue, 'u2')
  await queue.check(turn('u2'), { wait: 2500 })
  t.same([await unitStates(queue), tasks.started.length], [['p1 stopping'], 1])
  task.resolve()
})

tap.test('without "records", a title keeps the units that configure gave it', async (t) => {
  const queue = await queueOf(t, 'configured', {})
  await queue.configure('A', { units: ['p1', 'p2'] })
  await requestAll(queue, 'u1')
  await lose('configured', 'records')
  await requestAll(queue, 'u2', 'u3')
  t.has(await granted(queue, turn('u2')), { unit: 'p2' })
  t.same([await briefs(queue, 'u3'), await unitStates(queue)], [['#1'], ['p1 held', 'p2 held']])
})

tap.test('a long line is rebuilt in steps, while its users go on calling', async (t) => {
  const titleQueue = { maxWaiters: 1000 }
  const { app } = await startWatchedApp(t, { redis: redis.url, namespace: 'long', titleQueue })
  const users = Array.from({ length: 1001 }, (_, i) => `u${i}`)
  await Promise.all(users.map((user) => app.titleQueue.request(turn(user))))
  await lose('long', 'lines')
  t.same(await briefs(app.titleQueue, ...users), users.map((_, i) => i === 0 ? 'granted' : `#${i}`))
  await t.rejects(app.titleQueue.request(turn('one more')), { code: 'FST_COORD_QUEUE_FULL' })
})
