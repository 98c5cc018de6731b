import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import tap, { type Test } from 'tap'
import { deferred } from '../../core/common/promises.js'
import type { TitleQueue, TitleQueueOptions } from '../../index.js'
import type { Options } from '../support/backends.js'
import { type AppProcess, startProcess } from '../support/processes.js'
import { type RedisProxy, startProxy } from '../support/proxy.js'
import { HOST, startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import type { Report, Scenario } from './instance.js'
import { brief, briefs, code, ended, granted, onRedis, requestAll, Tasks, turn } from './support.js'

const { backend, redis } = await onRedis()

/** One instance behind a proxy, and one that reaches Redis directly and runs no tasks. */
async function pair (
  t: Test,
  titleQueue: TitleQueueOptions = {},
  options: Options = {}
): Promise<{ proxy: RedisProxy, far: TitleQueue, near: TitleQueue }> {
  const proxy = await startProxy(redis)
  const far = await backend.app(t, { redis: proxy.url, storeTimeout: 500, titleQueue, ...options })
  const near = await backend.app(t, {
    namespace: backend.namespace(far),
    titleQueue: { ...titleQueue, prepare: titleQueue.prepare && 'remote' }
  })
  t.teardown(() => proxy.stop())
  return { proxy, far: far.titleQueue, near: near.titleQueue }
}

const recovered = (queue: TitleQueue): Promise<unknown> => until(() => queue.list().catch(() => false))

async function worker (t: Test, namespace: string, scenario: Scenario): Promise<AppProcess> {
  return startProcess(t, new URL('instance.ts', import.meta.url), {
    REDIS_URL: redis.url,
    NAMESPACE: namespace,
    SCENARIO: JSON.stringify(scenario)
  })
}

const reported = (app: AppProcess, event: string): Promise<Report> =>
  app.message<Report>((report) => report.event === event)

tap.test('a silent Redis fails calls, a request that failed leaves no turn, and all works afterwards', async (t) => {
  const { proxy, far } = await pair(t)
  await far.request(turn('u1'))
  proxy.blackHole()
  await Promise.all(
    [
      far.request(turn('u2')),
      far.check(turn('u1')),
      far.check(turn('u1'), { wait: '1h' }),
      far.run(turn('u3'), () => t.fail())
    ].map((call) => t.rejects(call, code('STORE_UNAVAILABLE')))
  )
  proxy.restore()
  await recovered(far)
  t.same(await briefs(far, 'u1', 'u2', 'u3'), ['granted', 'not-requested', 'not-requested'])
})

tap.test('a request that ran but was reported as failed is taken back, unless it was repeated', async (t) => {
  const { proxy, far, near } = await pair(t, {}, { storeTimeout: 1500 })
  await far.request(turn('u1'))
  const lost = proxy.loseNextReply()
  const requests = [far.request(turn('u2')), far.request(turn('u3'))].map((call) =>
    t.rejects(call, code('STORE_UNAVAILABLE'))
  )
  await lost
  proxy.blackHole()
  await Promise.all(requests)
  t.equal(brief(await near.request(turn('u3'))), '#2')
  proxy.restore()
  t.equal(await ended(near, turn('u2')), 'cancelled')
  await recovered(far)
  t.same(await briefs(near, 'u3'), ['#1'])
})

tap.test('a request whose reply is lost is still one turn, and its caller\'s', async (t) => {
  const { proxy, far } = await pair(t, {}, { storeTimeout: '10s' })
  void proxy.loseNextReply()
  t.equal(await far.run(turn('u1'), () => 'ran'), 'ran')
})

tap.test('a waiter whose messages are lost wakes when the hold that blocks it ends', async (t) => {
  const { proxy, far, near } = await pair(t, { hold: (id) => id === 'A' ? 700 : '1m' })
  proxy.loseMessages()
  await near.request(turn('u1'))
  const waiting = far.run(turn('u2'), () => 'ran', { wait: '10s' })
  t.equal(await waiting, 'ran')
  t.ok(proxy.lostMessages > 0)
})

tap.test('an idle worker that misses the news of a ready turn is told again', async (t) => {
  const tasks = new Tasks()
  const { proxy, near } = await pair(t, { prepare: tasks.prepare, ttl: 500 })
  // The catching up after the boot must be over, or that would find the turn.
  await sleep(400)
  proxy.loseMessages()
  await near.request(turn('u1'))
  await until(() => proxy.lostMessages > 0)
  proxy.restore()
  // Calls that change nothing must not put the reminder off.
  await until(() => near.list().then(() => tasks.started.length > 0), 5000)
  tasks.started[0]?.resolve()
  t.ok(await granted(near, turn('u1')))
})

tap.test('a waiter catches up after a reconnect', async (t) => {
  const { proxy, far, near } = await pair(t, {}, { storeTimeout: '10s' })
  await requestAll(near, 'u1', 'u2')
  const statuses = far.watch(turn('u2'), { signal: AbortSignal.timeout(10_000) })[Symbol.asyncIterator]()
  await statuses.next()
  // The news of the requests must have been acted on, or that would find the grant.
  await sleep(400)
  proxy.loseMessages()
  await near.release(turn('u1'))
  await until(() => proxy.lostMessages > 0)
  proxy.restore()
  proxy.dropConnections()
  t.has((await statuses.next()).value, { status: 'granted' })
  await statuses.return?.()
})

/** Lines up runs behind a holder, and kicks the one in the middle unheard. Gives how that run ends. */
async function kickUnheard ({ proxy, far, near }: Awaited<ReturnType<typeof pair>>, runs: number) {
  await near.request(turn('holder'))
  const ends = Array.from({ length: runs }, (_, i) => {
    return far.run(turn(`u${i}`), () => {}, { wait: '20s' }).catch((error) => error.reason ?? error.code)
  })
  await until(async () => (await far.line('A')).length === runs)
  proxy.loseMessages()
  await near.kick(turn(`u${runs / 2}`))
  await until(() => proxy.lostMessages > 0)
  proxy.restore()
  return { end: ends[runs / 2] }
}

tap.test('a run in the middle of a line learns of a kick that it missed after a reconnect', async (t) => {
  const both = await pair(t, {}, { storeTimeout: '10s' })
  const { end } = await kickUnheard(both, 40)
  both.proxy.dropConnections()
  t.equal(await end, 'kicked')
})

tap.test('a run learns of a kick that it missed once the line has moved as often as it has runs', async (t) => {
  const both = await pair(t, {}, { storeTimeout: '10s' })
  const { end } = await kickUnheard(both, 10)
  for (let i = 0; i < 10; i++) await both.near.request(turn('other')).then(() => both.near.release(turn('other')))
  t.equal(await end, 'kicked')
})

tap.test('a run behind its own instance\'s holder finds a grant that it missed when that hold would end', async (t) => {
  const { proxy, far, near } = await pair(t, { hold: '4s', stopTimeout: 0 })
  await near.request(turn('holder'))
  const work = deferred()
  const started: string[] = []
  const runs = ['u0', 'u1', 'u2', 'u3'].map((user) => far.run(turn(user), () => {
    started.push(user)
    return work.promise
  }).catch((error) => error.reason))
  await until(async () => (await far.line('A')).length === runs.length)
  // The catching up after the boot must be over, or that would look at every run.
  await sleep(400)
  await near.release(turn('holder'))
  await until(() => started.length === 1)
  await sleep(2000)
  proxy.loseMessages()
  await near.kick(turn('u0'))
  await until(() => started.length === 2)
  t.strictSame(started, ['u0', 'u1'])
  work.resolve()
  await Promise.all(runs)
})

tap.test('a task whose turn ended unheard is aborted at its next renewal', async (t) => {
  const tasks = new Tasks()
  const { proxy, far, near } = await pair(t, { prepare: tasks.prepare, ttl: '1s' })
  await far.request(turn('u1'))
  const task = await tasks.next()
  proxy.loseMessages()
  await near.kick(turn('u1'))
  t.ok(await until(() => task.signal.aborted))
  task.resolve()
})

tap.test('when Redis goes silent, a run gives up by the end of its hold and a task within its ttl', async (t) => {
  const tasks = new Tasks()
  const { proxy, far } = await pair(t, { prepare: tasks.prepare, ttl: '1s', hold: 1500 })
  const running = far.run(turn('u1'), async ({ signal }) => {
    await far.request(turn('u2', 'B'))
    const task = await tasks.next()
    proxy.blackHole()
    await once(signal, 'abort')
    await until(() => task.signal.aborted)
    t.has(task.signal.reason, code('LOCK_LOST'))
    task.resolve()
  })
  ;(await tasks.next()).resolve()
  await t.rejects(running, { ...code('TURN_ENDED'), reason: 'expired' })
})

tap.test('nobody is dropped as idle for the time in which they could not check', async (t) => {
  const proxy = await startProxy(redis)
  const { titleQueue: queue } = await backend.app(t, {
    redis: proxy.url,
    storeTimeout: 200,
    titleQueue: { idleTimeout: 1000 }
  })
  t.teardown(() => proxy.stop())
  await requestAll(queue, 'u1', 'u2')
  proxy.blackHole()
  await sleep(1300)
  proxy.restore()
  await recovered(queue)
  t.equal((await queue.line('A')).length, 1)
  t.equal(await ended(queue, turn('u2')), 'idle', 'but in the end')
})

tap.test('holds, places and order outlive all instances, and the queue moves on by itself', async (t) => {
  const first = await backend.app(t, { titleQueue: { idleTimeout: 1000, hold: (id) => id === 'A' ? '1m' : 500 } })
  await requestAll(first.titleQueue, 'u1', 'u2', 'u3')
  const { fence, expiresAt } = await granted(first.titleQueue, turn('u1'))
  for (const user of ['u4', 'u5']) await first.titleQueue.request(turn(user, 'B'))
  await first.close()
  await sleep(1200)

  const changes: string[] = []
  const { titleQueue: queue } = await backend.app(t, {
    namespace: backend.namespace(first),
    titleQueue: { onChange: ({ userId, type, reason }) => changes.push(`${userId} ${reason ?? type}`) }
  })
  await until(() => changes.length >= 2)
  t.same(changes.slice(0, 2), ['u4 expired', 'u5 granted'])
  t.same(await briefs(queue, 'u2', 'u3'), ['#1', '#2'])
  t.has(await queue.check(turn('u1')), { fence, expiresAt })
})

tap.test('a task whose instance is killed runs once more elsewhere, and no more than that', async (t) => {
  const api = await backend.app(t, { titleQueue: { prepare: 'remote' } })
  await api.titleQueue.request(turn('u1'))
  for (let deaths = 0; deaths < 2; deaths++) {
    const doomed = await worker(t, backend.namespace(api), { options: { ttl: 800 }, taskMs: 60_000 })
    await reported(doomed, 'u1 task')
    await doomed.kill()
  }
  t.equal(await ended(api.titleQueue, turn('u1')), 'failed')
})

tap.test('an instance that was frozen during its task cannot grant', async (t) => {
  const api = await backend.app(t, { titleQueue: { prepare: 'remote' } })
  const namespace = backend.namespace(api)
  const frozen = await worker(t, namespace, { options: { ttl: 800 }, taskMs: 700 })
  await api.titleQueue.request(turn('u1'))
  await reported(frozen, 'u1 task')
  frozen.freeze()

  const tasks = new Tasks()
  await backend.app(t, { namespace, titleQueue: { prepare: tasks.prepare } })
  const task = await tasks.next()
  t.equal(task.attempt, 2)
  frozen.thaw()
  await reported(frozen, 'u1 task over')
  await sleep(300)
  t.has(await api.titleQueue.check(turn('u1')), { status: 'waiting', preparing: true })
  task.resolve()
  await granted(api.titleQueue, turn('u1'))
})

tap.test('a full Redis takes no new turn, while checks, waits, extensions and releases go on', async (t) => {
  const { titleQueue: queue } = await backend.app(t, { titleQueue: { idleTimeout: 600, maxHold: '1h' } })
  const client = redis.client()
  await requestAll(queue, 'u1', 'u2', 'u3')
  await client.config('SET', 'maxmemory', '1')
  t.teardown(() => client.config('SET', 'maxmemory', '0'))
  await t.rejects(queue.request(turn('u4')), code('STORE_UNAVAILABLE'))
  const waiting = queue.check(turn('u3'), { wait: 1200 })
  for (let i = 0; i < 24; i++) await sleep(50).then(() => queue.check(turn('u2')))
  await waiting
  t.ok((await queue.extend(turn('u1'), '10m')).remainingMs > 600_000)
  await queue.release(turn('u1'))
  t.same(await briefs(queue, 'u2', 'u3', 'u4'), ['granted', '#1', 'not-requested'])
})

tap.test('with replicas, neither a turn nor a grant is reported until they have it', async (t) => {
  const primary = await startRedis(['--repl-diskless-sync-delay', '0'])
  const replica = await startRedis(['--replicaof', HOST, String(primary.port)])
  const client = primary.client()
  await until(async () => await client.set('probe', 1) === 'OK' && await client.wait(1, 100) === 1)
  const { titleQueue: queue } = await backend.app(t, { redis: primary.url, replicas: 1, storeTimeout: 2000 })
  t.teardown(() => Promise.all([primary.stop(), replica.stop()]))
  await requestAll(queue, 'u1', 'u2')
  t.same(await briefs(queue, 'u1', 'u2'), ['granted', '#1'])

  replica.freeze()
  await t.rejects(queue.check(turn('u1')), code('STORE_UNAVAILABLE'))
  await t.rejects(queue.request(turn('u3')), code('STORE_UNAVAILABLE'))
  replica.thaw()
  await recovered(queue)
  t.equal(await ended(queue, turn('u3')), 'cancelled')
  t.same(await briefs(queue, 'u1', 'u2'), ['granted', '#1'])
})
