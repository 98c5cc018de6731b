// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { brief, briefs, code, ended, granted, requestAll, Tasks, turn } from './support.js'

/** A task that must not start is given this long to do so. Each test then shows that it starts once it may. */
const SETTLE_MS = 150

eachBackend((t, backend) => {
  t.test('tasks run one at a time across titles and instances, in the order in which turns became ready', async (t) => {
    const tasks = new Tasks()
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, { titleQueue: { prepare: tasks.prepare } })
    await a.request({ ...turn('u1'), data: { build: 7 } })
    await b.request(turn('u2'))
    await b.request(turn('u3', 'B'))
    const first = await tasks.next()
    t.has(first, { userId: 'u1', titleId: 'A', data: { build: 7 }, attempt: 1 })
    t.has(await b.check(turn('u1')), { position: 1, preparing: true, currentHolder: null })
    t.has(await b.check(turn('u2')), { position: 2, preparing: false })
    t.has((await a.list()).titles[0], { preparing: ['u1'], waiting: 2 })
    await sleep(SETTLE_MS)
    t.equal(tasks.started.length, 1)

    first.reject(new Error('the device refused'))
    for (const [user, title] of [['u3', 'B'], ['u2', 'A']] as const) {
      const task = await tasks.next()
      t.equal(task.userId, user)
      t.ok(task.fence > first.fence)
      task.resolve()
      await granted(a, turn(user, title))
    }
    t.same(await briefs(a, 'u1'), ['failed'])
  })

  t.test('concurrency is the number of tasks at once', async (t) => {
    const tasks = new Tasks()
    const [{ titleQueue: queue }] = await backend.apps(t, 2, {
      titleQueue: { prepare: tasks.prepare, concurrency: 2, capacity: 3 }
    })
    await requestAll(queue, 'u1', 'u2', 'u3')
    await until(() => tasks.started.length === 2)
    await sleep(SETTLE_MS)
    t.equal(tasks.started.length, 2)
    for (let i = 0; i < 3; i++) (await tasks.next()).resolve()
    for (const user of ['u1', 'u2', 'u3']) await granted(queue, turn(user))
  })

  t.test('a preparing user who leaves aborts the task, and no second task overlaps it', async (t) => {
    const tasks = new Tasks()
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, { titleQueue: { prepare: tasks.prepare } })
    await requestAll(a, 'u1', 'u2')
    const first = await tasks.next()
    t.equal(await b.release(turn('u1')), 'cancelled')
    await until(() => first.signal.aborted)
    t.has(first.signal.reason, { ...code('TURN_ENDED'), reason: 'cancelled' })
    await b.request(turn('u1'))
    await sleep(SETTLE_MS)
    t.equal(tasks.started.length, 1)

    first.resolve()
    ;(await tasks.next()).resolve()
    await granted(b, turn('u2'))
    t.same(await briefs(a, 'u1'), ['#1'], 'the old task did not grant the new turn')
  })

  t.test('the end of an old task says nothing about the same user\'s new one', async (t) => {
    const tasks = new Tasks()
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { prepare: tasks.prepare, concurrency: 2 } })
    await queue.request(turn('u1'))
    const old = await tasks.next()
    await Promise.all([queue.release(turn('u1')), queue.request(turn('u1'))])
    const fresh = await tasks.next()
    old.resolve()
    await sleep(SETTLE_MS)
    t.has(await queue.check(turn('u1')), { preparing: true })
    fresh.resolve()
    await granted(queue, turn('u1'))
  })

  t.test('a task that ignores its time-out fails, and keeps the slot for one more prepareTimeout', async (t) => {
    const tasks = new Tasks()
    const startedAt: number[] = []
    const { titleQueue: queue } = await backend.app(t, {
      titleQueue: {
        prepareTimeout: 300,
        prepare: (...args) => (startedAt.push(performance.now()) === 1 ? tasks.prepare(...args) : undefined)
      }
    })
    await requestAll(queue, 'u1', 'u2')
    t.equal(brief(await queue.check(turn('u1'), { wait: '15s' })), 'failed')
    t.has((await tasks.next()).signal.reason, code('TIMEOUT'))
    await granted(queue, turn('u2'))
    t.ok((startedAt[1] ?? 0) - (startedAt[0] ?? 0) >= 590)
  })

  t.test('a task may take many times its ttl, and its user is not idle meanwhile', async (t) => {
    const tasks = new Tasks()
    const [{ titleQueue: queue }] = await backend.apps(t, 2, {
      titleQueue: { prepare: tasks.prepare, ttl: 500, idleTimeout: 500 }
    })
    await queue.request(turn('u1'))
    const task = await tasks.next()
    await sleep(1600)
    task.resolve()
    await granted(queue, turn('u1'))
    t.same([tasks.started.length, task.signal.aborted], [1, false])
  })

  t.test('a turn gets its attempts, and failures in a row pause the queue', async (t) => {
    const tried: string[] = []
    const { titleQueue: queue } = await backend.app(t, {
      titleQueue: {
        attempts: 2,
        pauseAfterFailures: 2,
        prepare ({ userId, attempt }) {
          tried.push(`${userId}.${attempt}`)
          if (userId !== 'u3' || attempt === 1) throw new Error('the device is off')
        }
      }
    })
    await requestAll(queue, 'u1', 'u2', 'u3')
    t.equal(await ended(queue, turn('u2')), 'failed')
    await sleep(SETTLE_MS)
    t.same([(await queue.list()).paused, tried], [true, ['u1.1', 'u1.2', 'u2.1', 'u2.2']])
    await queue.resume()
    await granted(queue, turn('u3'))
    t.same(tried.slice(4), ['u3.1', 'u3.2'])
  })

  t.test('closing waits for the running task, and starts no other', async (t) => {
    const tasks = new Tasks()
    const changes: string[] = []
    const app = await backend.app(t, {
      titleQueue: { prepare: tasks.prepare, onChange: ({ type, userId }) => changes.push(`${userId} ${type}`) }
    })
    await app.titleQueue.request(turn('u1'))
    await app.titleQueue.request(turn('u2', 'B'))
    const task = await tasks.next()
    const closed = app.close()
    await sleep(SETTLE_MS)
    task.resolve()
    await closed
    t.same([changes.at(-1), tasks.started.length, task.signal.aborted], ['u1 granted', 1, false])
    await t.rejects(app.titleQueue.check(turn('u1')), code('CLOSING'))
  })

  t.test('a task that outlasts closeTimeout is aborted', async (t) => {
    const tasks = new Tasks()
    const app = await backend.app(t, { closeTimeout: 100, titleQueue: { prepare: tasks.prepare } })
    await app.titleQueue.request(turn('u1'))
    const task = await tasks.next()
    await app.close()
    t.has(task.signal.reason, code('CLOSING'))
  })

  t.test('an instance that only serves the API leaves the task to another, with the hold of its own', async (t) => {
    const api = await backend.app(t, { titleQueue: { prepare: 'remote', hold: '1h' } })
    t.equal(brief(await api.titleQueue.request(turn('u1'))), '#1')
    await backend.app(t, { namespace: backend.namespace(api), titleQueue: { prepare: () => {}, hold: '1s' } })
    t.ok((await granted(api.titleQueue, turn('u1'))).remainingMs > 3_000_000, 'a worker that boots later')
    await api.titleQueue.request(turn('u1', 'B'))
    t.ok(await granted(api.titleQueue, turn('u1', 'B')), 'a worker that is idle')
  })
})
