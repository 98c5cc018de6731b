import tap from 'tap'
import { code } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { readFixture } from './fixtures.js'
import { boot, LONG } from './scenario.js'
import { load } from './snapshot.js'

const { list, line, history, consumers, keys } = readFixture('3f0dea3', 'lab')

const server = await startRedis()
await load(server.client(), keys)
const app = await boot(server)
tap.teardown(() => app.close().finally(server.stop))
const cleaned = []
const queue = app.createTitleQueue('lab', { history: LONG, cleanup: (turn) => void cleaned.push(turn) })
const zoe = (turnId) => ({ userId: 'zoë', titleId: 'pixel', turnId })

tap.test('units, pauses, holds, lines, events and consumers are as they were', async (t) => {
  t.has(await queue.list(), list)
  t.strictSame(await queue.line('pixel'), line)
  t.strictSame(JSON.parse(JSON.stringify(await queue.history())), history)
  t.has(await queue.history({ userId: 'stuck' }), history.filter(({ userId }) => userId === 'stuck'))
  t.strictSame(await queue.consumers(), consumers)
  t.has(await queue.check(zoe('holds')), { unit: 'p3', idleTimeoutMs: 50 * 365.25 * 86_400_000 })
  await t.rejects(queue.request({ userId: 'stuck', titleId: 'pixel' }), code('COOLDOWN'))
})

tap.test('a cleanup that gave up runs again, and a consumer goes on where it was', async (t) => {
  await queue.resume({ unit: 'p1' })
  t.has(await queue.check(zoe('high'), { wait: '15s' }), { status: 'granted', unit: 'p1' })
  t.has(cleaned, [{ userId: 'stuck', unit: 'p1', reason: 'released', data: { userId: 'stuck' } }])
  const got = []
  queue.consume('bot', (event) => void got.push(event))
  t.has(await until(() => got[0]), history.findLast(({ type }) => type === 'ended'))
})
