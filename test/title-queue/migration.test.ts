import tap from 'tap'
import { startApp } from '../support/apps.js'
import { startProxy } from '../support/proxy.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { Tasks } from './support.js'

const server = await startRedis()
tap.teardown(server.stop)

const TERMS = { hold: '1h', maxHold: '3h', idleTimeout: false, ttl: '1s', capacity: 2 } as const
const WAIT = { wait: '20s' }

const turn = (userId: string, titleId = 'pixel') => ({ userId, titleId })

tap.test('a queue of format 1 carries on under the new options, and loses nothing', async (t) => {
  const proxy = await startProxy(server)
  t.teardown(() => proxy.stop())
  const old = new Tasks()
  const { titleQueue: earlier } = await startApp(t, {
    redis: proxy.url,
    storeTimeout: '2s',
    closeTimeout: 0,
    titleQueue: { ...TERMS, prepare: old.prepare }
  })
  await earlier.request(turn('holds'))
  ;(await old.next()).resolve()
  const { fence, expiresAt } = await earlier.check(turn('holds'), WAIT)
  for (const userId of ['prepares', 'waits', 'kicked', 'last']) {
    await earlier.request({ ...turn(userId), data: { userId } })
  }
  await old.next()
  await earlier.request(turn('ready', 'tv'))
  await earlier.request(turn('idles'), { idleTimeout: '3s' })
  await earlier.kick(turn('kicked'))
  const line = await earlier.line('pixel')
  await proxy.stop()

  const [tasks, cleanups] = [new Tasks(), new Tasks()]
  const { titleQueue: queue } = await startApp(t, {
    redis: server.url,
    closeTimeout: 0,
    titleQueue: {
      ...TERMS, prepare: tasks.prepare, concurrency: 3,
      units: { pixel: ['p1', 'p2'] }, cleanup: cleanups.prepare, history: '1h'
    }
  })
  t.strictSame(await queue.line('pixel'), line)
  t.has(await queue.check(turn('holds')), { status: 'granted', fence, expiresAt })
  t.has(await queue.extend(turn('holds'), 1000), { fence, expiresAt: expiresAt + 1000 })
  t.has(await queue.check(turn('kicked')), { reason: 'kicked' })
  t.has(await queue.request(turn('urgent'), { priority: 1 }), { position: 2 }, 'behind the running task')

  // The task that died with its instance leaves a seat to be cleaned, and its turn then gets a unit.
  const ready = await tasks.next()
  t.has(ready, { userId: 'ready', titleId: 'tv' })
  ready.resolve()
  const afterTask = await cleanups.next()
  t.has(afterTask, { userId: 'prepares', unit: undefined })
  afterTask.resolve()
  await until(async () => (await queue.line('pixel')).every(({ userId }) => userId !== 'idles'))
  await queue.release(turn('holds'))
  const afterHold = await cleanups.next()
  t.has(afterHold, { userId: 'holds', reason: 'released' })
  afterHold.resolve()

  for (const userId of ['urgent', 'prepares', 'waits', 'last']) {
    const task = await tasks.next()
    t.has(task, { userId, data: userId === 'urgent' ? undefined : { userId } })
    task.resolve()
    const grant = await queue.check(turn(userId), WAIT)
    t.ok(grant.fence > fence && /^p[12]$/.test(grant.unit))
    await queue.release(turn(userId))
    ;(await cleanups.next()).resolve()
  }
  t.has(await queue.history({ userId: 'idles' }), [{ reason: 'idle' }])
})

tap.test('a task that is running in format 1 ends in its grant after the migration', async (t) => {
  const store = { redis: server.url, namespace: 'running' }
  const tasks = new Tasks()
  const before = await startApp(t, { ...store, titleQueue: { ...TERMS, prepare: tasks.prepare } })
  await before.titleQueue.request(turn('ana'))
  const task = await tasks.next()
  const after = await startApp(t, { ...store, titleQueue: { ...TERMS, prepare: 'remote', history: '1h' } })
  await after.titleQueue.list()
  task.resolve()
  t.has(await after.titleQueue.check(turn('ana'), WAIT), { status: 'granted' })
  t.has(await after.titleQueue.history(), [{ userId: 'ana', type: 'granted' }])
})
