import tap from 'tap'
import { startWatchedApp } from '../support/apps.js'
import { until } from '../support/until.js'
import { briefs, granted, onRedis, requestAll, turn, unitStates } from './support.js'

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
    units: { A: ['p1'], idle: ['q1', 'q2'], B: false }, history: '1h', stopTimeout: 100,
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

tap.test('a long line is rebuilt in steps, while its users go on calling', async (t) => {
  const titleQueue = { maxWaiters: 1000 }
  const { app } = await startWatchedApp(t, { redis: redis.url, namespace: 'long', titleQueue })
  const users = Array.from({ length: 1001 }, (_, i) => `u${i}`)
  await Promise.all(users.map((user) => app.titleQueue.request(turn(user))))
  await lose('long', 'lines')
  t.same(await briefs(app.titleQueue, ...users), users.map((_, i) => i === 0 ? 'granted' : `#${i}`))
  await t.rejects(app.titleQueue.request(turn('one more')), { code: 'FST_COORD_QUEUE_FULL' })
})
