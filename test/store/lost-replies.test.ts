import tap, { type Test } from 'tap'
import type { TurnChange } from '../../index.js'
import { code, startApp } from '../support/apps.js'
import type { Options } from '../support/backends.js'
import { startProxy } from '../support/proxy.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { Tasks, turn } from '../title-queue/support.js'

tap.setTimeout(120_000)

/**
 * An app on a client of its own, which the suite does not reset. So the subscriber stays connected, and no reconnect
 * of it hides a lost reply.
 */
async function start (t: Test, repeat: 'refused' | 'unanswered', options: Options = {}) {
  const server = await startRedis()
  const proxy = await startProxy(server)
  const operator = server.client()
  const redis = server.client({ port: proxy.port, maxRetriesPerRequest: 0, retryStrategy: () => 100 })
  const duplicate = redis.duplicate.bind(redis)
  redis.duplicate = ((override: object) => duplicate({ ...override, port: server.port })) as typeof redis.duplicate
  t.teardown(() => proxy.stop().then(server.stop))
  const app = await startApp(t, { redis, storeTimeout: 1000, ...options })

  /** Lets the batch of `call` run, loses its reply, and fails its repeats until the caller has been told. */
  async function loseReplyOf (call: () => Promise<unknown>): Promise<void> {
    const lost = proxy.loseNextReply()
    const failed = t.rejects(call(), code('STORE_UNAVAILABLE'))
    await lost
    if (repeat === 'refused') await operator.acl('SETUSER', 'default', '-evalsha', '-eval')
    else redis.once('ready', () => proxy.blackHole())
    await failed
    await operator.acl('SETUSER', 'default', '+@all')
    proxy.dropConnections()
    proxy.restore()
  }

  // The catching up after the boot must be over, or its reply would be the one that is lost.
  await app.titleQueue.list()
  return { app, redis, loseReplyOf }
}

for (const repeat of ['refused', 'unanswered'] as const) {
  tap.test(`a batch ran, its reply was lost, and its repeat was ${repeat}`, async (t) => {
    t.test('a waiter whom it let in learns that long before its next sign of life', async (t) => {
      const { app, redis, loseReplyOf } = await start(t, repeat)
      const holder = await app.locks.acquire('k', { ttl: '1h' })
      let granted = false
      const waiter = app.locks.run('k', () => { granted = true }, { ttl: '1h' })
      await until(async () => (await app.locks.inspect('k')).waiting === 1)
      // The probe that follows a reconnect would bring a reply, and so hide a sender that waits for one.
      redis.removeAllListeners('ready')
      await loseReplyOf(() => holder.release())
      t.ok(await until(() => granted, 5000))
      await waiter
    })

    t.test('a task whose turn it ended is aborted long before its next renewal', async (t) => {
      const tasks = new Tasks()
      const { app, loseReplyOf } = await start(t, repeat, { titleQueue: { prepare: tasks.prepare, ttl: '1h' } })
      await app.titleQueue.request(turn('u1'))
      const task = await tasks.next()
      await loseReplyOf(() => app.titleQueue.kick(turn('u1')))
      t.ok(await until(() => task.signal.aborted, 5000).finally(task.resolve))
    })

    t.test('its changes reach onChange once, and what it took is given back', async (t) => {
      const changes: string[] = []
      const onChange = ({ type, reason }: TurnChange): unknown => changes.push(reason ?? type)
      const { app, loseReplyOf } = await start(t, repeat, { titleQueue: { onChange } })
      await loseReplyOf(() => app.titleQueue.request(turn('u1')))
      await until(() => changes.includes('cancelled'), 5000)
      t.same(changes, ['queued', 'granted', 'cancelled'])
    })
  })
}
