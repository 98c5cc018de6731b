// line.json has queues of format 1, with a hold, a line, a task whose instance has died and a task that is running.
import tap from 'tap'
import { ignore } from '../../core/common/promises.js'
import { storeOf } from '../../plugins/store.js'
import { startApp } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { Tasks } from '../title-queue/support.js'
import { readFixture, RELEASES } from './fixtures.js'
import { load } from './snapshot.js'

const WAIT = { wait: '20s' }
const turn = (userId: string, titleId = 'pixel') => ({ userId, titleId })

for (const commit of RELEASES) {
  const { terms, hold: { fence, expiresAt }, line, fence: taskFence, keys } = readFixture(commit, 'line')

  async function open (t) {
    const server = await startRedis()
    t.teardown(server.stop)
    await load(t.context.client = server.client(), keys)
    return startApp(t, { redis: server.url, closeTimeout: 0 })
  }

  tap.test(`a queue keeps its hold and its order under the same options (${commit})`, async (t) => {
    const queue = (await open(t)).createTitleQueue('died', { ...terms, prepare () {} })
    t.has(await queue.check(turn('holds')), { status: 'granted', fence, expiresAt })
    for (const userId of ['prepares', 'waits', 'last']) {
      t.has(await queue.check(turn(userId), WAIT), { status: 'granted' })
      t.has(await queue.check(turn('last')), { status: userId === 'last' ? 'granted' : 'waiting' })
      await queue.release(turn(userId))
    }
  })

  tap.test(`a release cannot decode a queue that has migrated, and so cannot damage it (${commit})`, async (t) => {
    await (await open(t)).createTitleQueue('died', { ...terms, prepare () {} }).release(turn('last'))
    const { client } = t.context
    const state = await client.get((await client.keys('*:title-queue:state:died'))[0])
    t.ok(JSON.parse(state.slice(state.indexOf('{'))).waiting > 0)
    // These are the two ways in which the releases read it, before anything else.
    for (const text of [state, state.slice('format 2 '.length)]) t.throws(() => JSON.parse(text))
  })

  tap.test(`a queue carries on as a lab, and loses nothing (${commit})`, async (t) => {
    const [tasks, cleanups] = [new Tasks(), new Tasks()]
    const queue = (await open(t)).createTitleQueue('died', {
      ...terms,
      prepare: tasks.prepare,
      concurrency: 3,
      units: { pixel: ['p1', 'p2'], tv: false },
      cleanup: cleanups.prepare,
      history: '1h'
    })
    t.strictSame(await queue.line('pixel'), line)
    t.has(await queue.check(turn('holds')), { status: 'granted', fence, expiresAt })
    t.has(await queue.extend(turn('holds'), 1000), { fence, expiresAt: expiresAt + 1000 })
    t.has(await queue.request(turn('urgent'), { priority: 1 }), { position: 1 })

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

  tap.test(`a task that was running ends in its grant (${commit})`, async (t) => {
    const app = await open(t)
    const queue = app.createTitleQueue('running', { ...terms, prepare: 'remote', history: '1h' })
    t.has(await queue.check(turn('ana')), { status: 'waiting', preparing: true })
    const worker = storeOf(app, 'test').backends.titleQueue('running', { onNews: ignore, onGap: ignore })
    await worker.finish({ titleId: 'pixel', who: 'ana' }, taskFence, 'done')
    t.has(await queue.check(turn('ana')), { status: 'granted' })
    t.has(await queue.history(), [{ userId: 'ana', type: 'granted' }])
  })
}
