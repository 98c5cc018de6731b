import Fastify from 'fastify'
import tap from 'tap'
import coordination, { redlockPlugin } from '../../index.js'
import { ignore } from '../../core/common/promises.js'
import { telemetry } from '../../core/common/telemetry.js'
import { code } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { startSdk } from './sdk.js'

tap.setTimeout(120_000)

tap.test('an SDK that starts between register and ready is picked up', { timeout: 120_000 }, async (t) => {
  const server = await startRedis()
  const app = Fastify()
  t.teardown(() => app.close().finally(() => server.stop()))
  await app.register(coordination, { redis: server.url })
  await app.register(redlockPlugin, { servers: [server.url] })
  t.equal(telemetry, undefined, 'until then there is nothing to report to')
  const { collect, childrenOf } = startSdk()
  await app.ready()

  await t.test('Redlock reports as locks do', async (t) => {
    const spans = await childrenOf(() =>
      app.redlock.run('a', () => t.rejects(app.redlock.acquire('a', { wait: '1s' }), code('LOCK_BUSY')))
    )
    t.strictSame(spans, ['wait redlock'])
    t.strictSame((await collect()).counts, {
      'wait.duration redlock granted': 1,
      'wait.duration redlock busy': 1,
      'hold.duration redlock': 1
    })
  })

  await t.test('each operation that the store fails is counted', async (t) => {
    await server.kill()
    await Promise.all(['a', 'b'].map((key) => app.quotas.take(key, { limit: 1, window: '1m' }).catch(ignore)))
    t.strictSame((await collect()).counts, { 'store.errors': 2 })
  })
})
