import { setTimeout as sleep } from 'node:timers/promises'
import t, { type Test } from 'tap'
import { titleRoutes } from '../../index.js'
import { duration } from '../../core/common/durations.js'
import { startApp } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { startPair } from '../support/sentinel.js'

/** Work that outlasts a timer which has overflowed, since that one fires after a millisecond. */
const pause = (): Promise<string> => sleep(20, 'done')

/** The warnings that the process emits until `t` ends. */
function warningsDuring (t: Test): Error[] {
  const warnings: Error[] = []
  const listener = (warning: Error): void => void warnings.push(warning)
  process.on('warning', listener)
  t.teardown(() => void process.off('warning', listener))
  return warnings
}

t.test('durations are read as people write them', async (t) => {
  const forms = [
    [500, 500], [0.2, 1], ['500', 500], ['500ms', 500], ['60s', 60_000], [' 5 Minutes ', 300_000],
    ['1.1s', 1100], ['.5h', 1_800_000], ['2 years', 63_115_200_000]
  ]
  for (const [given, ms] of forms) t.equal(duration()(given, 'ttl'), ms, String(given))
  t.equal(duration({ zero: true })('0s', 'wait'), 0)
  t.equal(duration({ infinite: true })(Infinity, 'wait'), Infinity)
})

t.test('anything doubtful is refused by name', async (t) => {
  const invalid = [
    '', 's', '1m30s', '1mh', '1,5s', '-5s', '5 parsecs', '1 month', '101y', 0, -1, NaN, Infinity, null, true, [5]
  ]
  for (const given of invalid) {
    t.throws(() => duration()(given, 'ttl'), { code: 'FST_COORD_INVALID_OPTION', message: /"ttl"/ }, String(given))
  }
})

t.test('a month is refused however it is written, and the message says what to write', async (t) => {
  for (const given of ['1M', ' 3 M', '1.5M', 'P1M']) {
    t.throws(() => duration()(given, 'ttl'), { message: /"ttl".*minutes or months.*"[\d.]+m".*"calendar"/ }, given)
  }
  for (const given of ['1mo', '1 mon', '2 Months', '1MO', '6mths']) {
    t.throws(() => duration()(given, 'ttl'), { message: /"ttl".*months differ.*"30d".*"calendar"/ }, given)
  }
  for (const given of ['1m', '1 Min', '1 MINUTE', '60000MS']) t.equal(duration()(given, 'ttl'), 60_000, given)
})

t.test('"1M" is refused at boot, in a call and as the answer of a callback', async (t) => {
  const refusal = { code: 'FST_COORD_INVALID_OPTION', message: /"1m"/ }
  await t.rejects(startApp(t, { redis: false, dedupe: { keep: '1M' } }), refusal)
  const app = await startApp(t, { redis: false, titleQueue: { hold: () => '1M' } })
  await t.rejects(app.locks.acquire('k', { ttl: '1M' }), refusal)
  await t.rejects(app.titleQueue.request({ userId: 'ada', titleId: 'A' }), refusal)
  t.throws(() => app.quotas.guard({ key: () => 'k', limit: 1, window: '1M' }), refusal)
})

for (const long of ['30d', '100y']) {
  for (const replicas of [undefined, 0, 1]) {
    const place = replicas === undefined ? 'in memory' : `on Redis with ${replicas} replicas`
    t.test(`every duration may be ${long}, which is more than a timer holds, ${place}`, async (t) => {
      const warnings = warningsDuring(t)
      const servers = replicas === undefined ? [] : replicas === 0 ? [await startRedis()] : await startPair()
      t.teardown(() => Promise.all(servers.map((server) => server.stop())))
      const routes = { maxWait: long, heartbeat: long, pollInterval: long, rateLimit: { timeWindow: long } }
      const app = await startApp(t, {
        redis: servers[0]?.url ?? false,
        replicas,
        storeTimeout: long,
        closeTimeout: long,
        locks: { ttl: long, wait: long, maxHold: long },
        dedupe: { ttl: long, wait: long, keep: long, timeout: long },
        titleQueue: { hold: long, maxHold: long, ttl: long, idleTimeout: long, prepareTimeout: long, prepare: pause }
      }, (app) => app.register(titleRoutes, { user: 'trusted', ...routes }))

      t.strictSame(await Promise.all([app.locks.run('k', pause), app.locks.run('k', pause)]), ['done', 'done'])
      const duplicates = [pause, () => 'again'].map((work) => app.dedupe.run('k', work, { onDuplicate: 'share' }))
      t.strictSame(await Promise.all(duplicates), ['done', 'done'])
      const take = async () => (await app.quotas.take('k', { limit: 1, window: long })).allowed
      t.strictSame([await take(), await take()], [true, false])
      await app.titleQueue.request({ userId: 'ada', titleId: 'A' })
      t.has((await app.inject(`/check-access?userId=ada&titleId=A&wait=${long}`)).json(), { status: 'granted' })
      await app.close()
      t.strictSame(warnings, [])
    })
  }
}
