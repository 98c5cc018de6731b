import { setTimeout as sleep } from 'node:timers/promises'
import tap, { type Test } from 'tap'
import type { TitleQueueOptions } from '../../index.js'
import type { Options } from '../support/backends.js'
import { startProxy } from '../support/proxy.js'
import { ask } from '../support/redis.js'
import { until } from '../support/until.js'
import { briefs, onRedis, requestAll } from './support.js'

const { backend, redis } = await onRedis()

const IDLE_MS = 2500

/** An instance with a holder and a waiting user who never checks. It sends nothing that it does not have to. */
async function start (t: Test, options: Options = {}) {
  const dropped: string[] = []
  const titleQueue: TitleQueueOptions = {
    idleTimeout: IDLE_MS,
    onChange: ({ userId, reason }) => reason === 'idle' && dropped.push(userId)
  }
  const app = await backend.app(t, { titleQueue, ...options })
  const join = (more?: Options) => backend.app(t, { namespace: backend.namespace(app), titleQueue, ...more })
  await requestAll(app.titleQueue, 'holder', 'gone')

  /** Disturbs again and again, for several idle timeouts or until the user is dropped. */
  async function assertDroppedDespite (disturb: () => Promise<unknown>): Promise<void> {
    for (const end = Date.now() + 4 * IDLE_MS; dropped.length === 0 && Date.now() < end;) await disturb()
    t.same(dropped, ['gone'])
  }
  return { app, join, dropped, assertDroppedDespite }
}

async function proxyFor (t: Test) {
  const proxy = await startProxy(redis)
  t.teardown(() => proxy.stop())
  return proxy
}

for (const pauseMs of [500, 1500]) {
  tap.test(`a worker that boots every ${pauseMs} ms does not keep a user who has left`, async (t) => {
    const { join, assertDroppedDespite } = await start(t)
    await assertDroppedDespite(() => join().then((worker) => worker.close()).then(() => sleep(pauseMs)))
  })
}

tap.test('a subscriber that flaps does not keep a user who has left', async (t) => {
  const { assertDroppedDespite } = await start(t)
  await assertDroppedDespite(() => ask(redis, 'client', 'kill', 'type', 'pubsub').then(() => sleep(1500)))
})

tap.test('connections that are cut and come back at once do not keep a user who has left', async (t) => {
  const proxy = await proxyFor(t)
  const { assertDroppedDespite } = await start(t, { redis: proxy.url })
  await assertDroppedDespite(() => sleep(1500, proxy.dropConnections()))
})

tap.test('one instance that keeps losing Redis while another serves does not keep a user who has left', async (t) => {
  const proxy = await proxyFor(t)
  const { join, assertDroppedDespite } = await start(t)
  const flaky = await join({ redis: proxy.url, storeTimeout: 200 })
  await assertDroppedDespite(async () => {
    proxy.blackHole()
    await Promise.allSettled([flaky.titleQueue.list(), sleep(1200)])
    proxy.restore()
    await until(() => flaky.titleQueue.list().catch(() => false))
  })
})

tap.test('a restart of all instances gives a whole idle timeout, which later boots do not take away', async (t) => {
  const { app, join } = await start(t)
  await app.close()
  await sleep(IDLE_MS - 700)
  const [{ titleQueue: queue }] = await Promise.all([join(), join()])
  await sleep(1100)
  await join()
  await sleep(200)
  t.same(await briefs(queue, 'gone'), ['#1'])
})

tap.test('an outage of all instances gives a whole idle timeout, even if no call failed', async (t) => {
  const proxy = await proxyFor(t)
  const { app, join } = await start(t, { redis: proxy.url })
  await join({ redis: proxy.url })
  proxy.blackHole()
  proxy.dropConnections()
  await sleep(IDLE_MS - 900)
  proxy.restore()
  await sleep(1400)
  t.same(await briefs(app.titleQueue, 'gone'), ['#1'])
})
