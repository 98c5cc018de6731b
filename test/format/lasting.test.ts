// These tests open lasting.json of each release, whose keys stay live until 2076.
import tap, { type Test } from 'tap'
import { createCoordination } from '../../core/index.js'
import type { TitleQueue } from '../../index.js'
import { ignore } from '../../core/common/promises.js'
import { code } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { readFixture, RELEASES } from './fixtures.js'
import { AHEAD, boot, ERROR, IMAGE, LONG, LONG_VALUE, ODD_TURN, PAYMENT, POLL, UPLOAD, VALUE } from './scenario.js'
import { load, type StoredKey } from './snapshot.js'

const server = await startRedis()
tap.teardown(server.stop)
const redis = server.client()

/** Runs `test` once for each release, on a Redis that holds its fixture and nothing else. */
function afterUpgrade (name: string, test: (t: Test, upgraded) => Promise<void>, where?: typeof AHEAD): void {
  for (const commit of RELEASES) {
    tap.test(`${name} (${commit})`, async (t) => {
      const { facts, keys } = readFixture(commit, 'lasting')
      // A claim's time to live tells whether it has lapsed, so to a clock that is behind the capture, dead work would
      // still run.
      const behind = Math.max(0, facts.capturedAt - Date.now())
      const stored = keys.map((row: StoredKey) =>
        row.key.includes('}:dedupe:') ? { ...row, expiresAt: Number(row.expiresAt) - behind } : row
      )
      await redis.flushall()
      await load(redis, stored)
      const app = await boot(server, where)
      t.teardown(() => app.close())
      await test(t, { app, facts, stored })
    })
  }
}

/**
 * What is left of a queue's stored keys. Indexes that act only decades from now show here if the code has lost sight of
 * them.
 */
async function leftOf (stored: StoredKey[], queue: string) {
  const parts = stored
    .map(({ key }: StoredKey) => key)
    .filter((key: string) => /}:title-queue:(?!state)/.test(key) && key.endsWith(`:${queue}`))
  return (await redis.keys('*')).filter((key) => parts.includes(key))
}

const ranAgain = () => 'ran again'
const usersIn = async (queue: TitleQueue, titleId: string) => (await queue.line(titleId)).map(({ userId }) => userId)

afterUpgrade('a lone lock keeps its owner, fence and end, and its handle still works', async (t, { app, facts }) => {
  const { locks } = app
  const { handle, fence, expiresAt } = facts.lone
  const state = await locks.inspect('lone')
  t.has(state, { holders: [{ fence, owner: 'ana: café' }], waiting: 0 })
  t.ok(Math.abs(Number(state.holders[0]?.expiresAt) - expiresAt) < 5000)
  t.equal(await locks.tryAcquire('lone'), null)

  const lease = await locks.restore(handle)
  t.equal(lease?.fence, fence)
  await lease?.extend('60 years')
  const next = locks.acquire('lone')
  await until(async () => (await locks.inspect('lone')).waiting === 1)
  t.equal(await lease?.release(), true)
  t.ok((await next).fence > fence)
})

afterUpgrade('locks in all 16 tags, and with odd keys, are found', async (t, { app, facts, stored }) => {
  const { locks } = app
  t.equal(new Set(stored.map(({ key }: StoredKey) => /{(..)}:lock:/.exec(key)?.[1]).filter(Boolean)).size, 16)
  for (const { key, handle, fence } of facts.spread) {
    const lease = await locks.restore(handle)
    t.strictSame(
      [await locks.tryAcquire(key), lease?.key, lease?.fence, await lease?.release()],
      [null, key, fence, true]
    )
  }
})

afterUpgrade('a semaphore keeps its holders and their limit', async (t, { app, facts }) => {
  const { locks } = app
  const [first, second] = facts.pool
  t.has((await locks.inspect('pool')).holders, [
    { fence: first.fence, owner: 'first' },
    { fence: second.fence, owner: null }
  ])
  t.equal(await locks.tryAcquire('pool', { permits: 3 }), null)
  t.equal(await (await locks.restore(first.handle))?.release(), true)
  t.ok(Number((await locks.tryAcquire('pool', { permits: 2 }))?.fence) > second.fence)
})

afterUpgrade('readers let a reader in, and keep a writer out until the last has left', async (t, { app, facts }) => {
  const { locks } = app
  t.equal(await (await locks.tryAcquire('document', { shared: true }))?.release(), true)
  for (const { handle } of facts.readers) {
    t.equal(await locks.tryAcquire('document'), null)
    t.equal(await (await locks.restore(handle))?.release(), true)
  }
  t.ok(await locks.tryAcquire('document'))
})

afterUpgrade('a lock passes to the first stored waiter, ahead of a newcomer', async (t, { app, facts }) => {
  const { locks } = app
  t.has(await locks.inspect('line'), { holders: [{ fence: facts.line.fence }], waiting: 2 })
  locks.acquire('line').catch(ignore)
  await until(async () => (await locks.inspect('line')).waiting === 3)
  t.equal(await (await locks.restore(facts.line.handle))?.release(), true)
  const state = await locks.inspect('line')
  t.has(state, { holders: [{ owner: 'second' }], waiting: 2 })
  t.ok(Number(state.holders[0]?.fence) > facts.line.fence)
})

afterUpgrade('a Redlock vote still stands', async (t, { app }) => {
  const { redlock } = app
  t.equal(await redlock.tryAcquire('vote'), null)
  t.ok(await redlock.tryAcquire('another'))
})

afterUpgrade('fences go on from counters far ahead of the clock, under a keyPrefix', async (t, { app, facts }) => {
  const { locks, redlock } = app
  t.ok(facts.ahead.lock > Date.now() * 1000, 'the clock alone would not do')
  t.ok(await locks.run('key', ({ fence }) => fence) > facts.ahead.lock)
  t.ok(await redlock.run('key', ({ fence }) => fence) > facts.ahead.redlock)
}, AHEAD)

afterUpgrade('kept values and errors are replayed until they are forgotten', async (t, { app }) => {
  const { dedupe } = app
  const run = (id: string) => dedupe.run<unknown>(id, ranAgain, { keep: LONG })
  t.strictSame(await run('value'), VALUE)
  t.equal(await run('long "value" 🔑'), LONG_VALUE)
  await t.rejects(run('error'), ERROR)
  await t.rejects(run('function'), { ...code('NOT_REPLAYABLE'), message: /such as a function/ })
  t.equal(await dedupe.forget('value'), true)
  t.equal(await run('value'), 'ran again')
})

afterUpgrade('work that is running, died or timed out is not run again', async (t, { app }) => {
  const { dedupe } = app
  const run = (id: string) => dedupe.run(id, ranAgain, { keep: LONG })
  t.equal(await dedupe.forget('running'), false)
  await t.rejects(run('running'), code('DUPLICATE'))
  await t.rejects(run('died'), code('OUTCOME_UNKNOWN'))
  await t.rejects(run('timed-out'), code('OUTCOME_UNKNOWN'))
  t.equal(await dedupe.forget('died'), true)
  t.equal(await run('died'), 'ran again')
})

afterUpgrade('kept responses are replayed to the same request, and to no other', async (t, { app }) => {
  const payment = await app.inject(PAYMENT)
  t.strictSame([payment.statusCode, payment.body], [201, '{"paid":"12,50 €"}'])
  t.has(payment.headers, {
    'idempotent-replayed': 'true',
    location: '/receipts/1',
    'content-type': 'application/json; charset=utf-8'
  })
  const image = await app.inject(UPLOAD)
  t.strictSame([image.statusCode, image.rawPayload], [200, IMAGE])
  t.has(image.headers, { 'idempotent-replayed': 'true', 'content-type': 'image/png' })
  t.has((await app.inject({ ...PAYMENT, payload: { amount: 1 } })).json(), code('ID_REUSED'))
  t.equal(await app.dedupe.forget('pay-1', { route: 'POST /orders/:id/pay', scope: 'ana' }), true)
})

afterUpgrade('a quota counts on in its window, and takes refunds', async (t, { app, facts }) => {
  const { quotas } = app
  const take = (cost: number) => quotas.take('export:ana', { limit: 10, window: LONG, cost })
  t.has(await take(4), { allowed: false, remaining: 3 })
  const use = await take(2)
  t.has(use, { allowed: true, remaining: 1, resetAt: facts.quotaResetAt })
  await use.refund()
  const left = await quotas.peek('export:ana', { limit: 10 })
  t.strictSame(left, { remaining: 3, used: 7, resetAt: facts.quotaResetAt })
})

afterUpgrade('the title routes\' rate limit counts on', async (t, { app }) => {
  t.strictSame([(await app.inject(POLL)).statusCode, (await app.inject(POLL)).statusCode], [200, 429])
})

afterUpgrade('titles keep their holders, and pass down the line in order', async (t, { app, facts, stored }) => {
  const { titleQueue: queue } = app
  const turn = (userId: string) => ({ userId, titleId: 'halo' })
  const [ana, odd] = facts.titles.holders
  t.has(await queue.check(ODD_TURN), { status: 'granted', fence: odd.fence, expiresAt: odd.expiresAt })
  t.has(await queue.check(turn('ana')), { status: 'granted', fence: ana.fence, expiresAt: ana.expiresAt })
  t.has(await queue.extend(turn('ana'), 1000), { fence: ana.fence, expiresAt: ana.expiresAt + 1000 })
  t.strictSame(await queue.line('halo'), facts.titles.line)
  t.has(await queue.request(turn('bob')), { status: 'waiting', position: 2, currentHolder: 'ana' })
  t.has(await queue.request(turn('new')), { status: 'waiting', position: 4 })

  let last = 0
  for (const userId of ['ana', 'zed', 'bob', 'cy', 'new']) {
    const status = await queue.check(turn(userId))
    const fence = status.status === 'granted' ? status.fence : 0
    t.ok(fence > last, `${userId} is granted`)
    t.equal(await queue.release({ ...turn(userId), fence }), 'released')
    last = fence
  }
  t.equal(await queue.release(ODD_TURN), 'released')
  t.strictSame(await queue.list(), { version: 0, paused: false, titles: [] })
  t.strictSame(await leftOf(stored, 'default'), [])
})

afterUpgrade('ready turns are prepared in order, while a running task keeps its slot', async (t, { app, stored }) => {
  const prepared: unknown[] = []
  const prepare = (turn: unknown) => void prepared.push(turn)
  const busy = app.createTitleQueue('busy', { prepare })
  t.has((await busy.list()).titles, [
    { titleId: 'phone', preparing: [], waiting: 1 },
    { titleId: 'tv', preparing: ['ana'], waiting: 1 }
  ])

  const remote = app.createTitleQueue('remote', { prepare })
  const turns = [
    { userId: 'zed', titleId: 'tv' },
    { userId: 'ana', titleId: 'phone' },
    { userId: 'bob', titleId: 'tv' }
  ]
  for (const turn of turns) {
    t.has(await remote.check(turn, { wait: '15s' }), { status: 'granted' })
    await remote.release(turn)
  }
  t.strictSame(
    prepared,
    turns.map((turn) => ({ ...turn, data: { build: `${turn.userId} é`, flags: [1, null] }, attempt: 1 }))
  )
  t.strictSame(await leftOf(stored, 'remote'), [])
  t.equal(await busy.kick({ userId: 'ana', titleId: 'tv' }), 'cancelled')
})

afterUpgrade('a paused queue stays paused, and resumes with the capacity that its turns had', async (t, { app }) => {
  const queue = app.createTitleQueue('paused: é', {})
  t.has(await queue.list(), { paused: true, titles: [{ titleId: 'seat', waiting: 3 }] })
  t.strictSame(await usersIn(queue, 'seat'), ['zed', 'ana', 'bob'])
  await queue.resume()
  t.strictSame((await queue.list()).titles[0]?.holders.map(({ userId }) => userId), ['zed', 'ana'])
  t.strictSame(await usersIn(queue, 'seat'), ['bob'])
})

afterUpgrade('a stored queue carries on under units, a cleanup and a history', async (t, { app, facts }) => {
  const cleaned = []
  const worker = await createCoordination({
    redis: server.url,
    titleQueue: { units: { halo: ['h1'] }, cleanup: (turn) => void cleaned.push(turn), history: '1h' }
  })
  t.teardown(worker.close)
  const turn = (userId: string) => ({ userId, titleId: 'halo' })
  const [{ fence, expiresAt }] = facts.titles.holders
  t.strictSame(await worker.titleQueue.line('halo'), facts.titles.line)
  t.has(await worker.titleQueue.check(turn('ana')), { status: 'granted', fence, expiresAt })

  await app.titleQueue.release(turn('ana'))
  t.has(await worker.titleQueue.check(turn('zed'), { wait: '20s' }), { status: 'granted', unit: 'h1' })
  t.has(cleaned, [{ userId: 'ana', reason: 'released' }])
  t.has(await worker.titleQueue.history({ userId: 'zed' }), [{ type: 'granted' }])
})
