// Redis's clock jumps an hour forward and then back, as it does when a wrong time is set and corrected.
import { execFileSync } from 'node:child_process'
import { renameSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { FAKETIME, provide } from '../../scripts/programs.js'
import { startWatchedApp } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { brief, ended, turn } from '../title-queue/support.js'

tap.setTimeout(600_000)
const library = execFileSync(provide(FAKETIME), ['-f', '+0', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim()

/** An app, and a function that runs `work` while its Redis is an hour ahead. */
async function start (t, options = {}) {
  const file = `${t.testdir({ offset: '+0' })}/offset`
  // The C library is named so that its allocator is used. That of Redis reads the clock before faketime is ready.
  const env = { LD_PRELOAD: `${library} libc.so.6`, FAKETIME_TIMESTAMP_FILE: file, FAKETIME_NO_CACHE: '1' }
  const server = await startRedis([], {}, { ...env, DONT_FAKE_MONOTONIC: '1' })
  t.teardown(server.stop)
  const setOffset = (offset: string): void => {
    writeFileSync(`${file}.next`, offset)
    renameSync(`${file}.next`, file)
  }
  async function whileAhead (work): Promise<void> {
    setOffset('+3600')
    t.ok((await server.client().time())[0] * 1000 - Date.now() > 3_000_000, 'the clock has jumped')
    await work()
    setOffset('+0')
  }
  return { ...await startWatchedApp(t, { redis: server.url, ...options }), whileAhead }
}

tap.test('limits and blocks are normal again after one window', async (t) => {
  const { app: { quotas }, whileAhead } = await start(t)
  const algorithms = ['fixed', 'sliding', 'bucket']
  const allowed = async (key: string, algorithm = key) => {
    const takes = Array.from({ length: 12 }, () => quotas.take(key, { algorithm, limit: 10, window: 1000 }))
    return (await Promise.all(takes)).filter((take) => take.allowed).length
  }
  const all = () => Promise.all([...algorithms.map((name) => allowed(name)), allowed('blocked', 'fixed')])
  await whileAhead(async () => {
    for (const key of ['blocked', 'blocked again']) await quotas.block(key, { for: 1000 })
    for (const algorithm of algorithms) await quotas.take(algorithm, { algorithm, limit: 10, window: 1000 })
    await sleep(50)
    await all()
  })
  const [fixed, sliding, , blocked] = await all()
  t.same([fixed, sliding, blocked], [0, 0, 0], 'what was used during the jump still counts')
  await quotas.block('blocked again', { for: '10m' })
  await sleep(1100)
  t.same([...await all(), await allowed('blocked again', 'fixed')], [10, 10, 10, 10, 0])
})

tap.test('holds end, absent users are dropped and cooldowns pass, in their usual time', async (t) => {
  const titleQueue = { hold: (titleId) => titleId === 'A' ? '3h' : 1500, idleTimeout: 1500, cooldown: 1000 }
  const { app: { titleQueue: queue }, whileAhead, problems } = await start(t, { titleQueue })
  const { expiresAt } = await queue.request(turn('holder'))
  await queue.request(turn('early'))
  await whileAhead(async () => {
    for (const id of [turn('late'), turn('short', 'B'), turn('done', 'C')]) await queue.request(id)
    await queue.release(turn('done', 'C'))
  })
  const reasons = await Promise.all([turn('early'), turn('late'), turn('short', 'B')].map((id) => ended(queue, id)))
  t.same(reasons, ['idle', 'idle', 'expired'])
  t.has(await queue.check(turn('holder')), { status: 'granted', expiresAt })
  t.equal(await until(() => queue.request(turn('done', 'C')).then(brief, () => false)), 'granted')
  t.same(await problems(), [])
})
