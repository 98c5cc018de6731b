// backends: all
// An operator's change names the state that they saw, and fails if that has changed.
import { setTimeout as sleep } from 'node:timers/promises'
import { adminRoutes } from '../../index.js'
import { post } from '../routes/support.js'
import { aborted, code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { allowListings, itemsOf, loseOutcome } from './support.js'

const KEEP = { keep: '1h' }
const fail = (dedupe, id: string) => dedupe.run(id, () => Promise.reject(new Error('No answer')), KEEP).catch(() => {})
const serve = (app) => app.register(adminRoutes, { authorize: () => true, operator: ({ headers }) => headers.who ?? 7 })
const read = async (app, url: string) => (await app.inject(`/api/${url}`)).json()
const send = (app, url: string, body, who = 'ada') => post(app, `/api/${url}`, body, { who })

eachBackend(async (t, backend) => {
  await allowListings(backend)

  t.test('an attempt names one run, so a late forget or resolve spares the retry', async (t) => {
    const [{ dedupe: a }, { dedupe: b }] = await backend.apps(t, 2)
    await loseOutcome(a, 'k')
    const { attempt } = await a.inspect('k')
    t.equal((await itemsOf(b.list))[0].attempt, attempt)
    t.equal(await b.forget('k', { attempt, only: 'unknown' }), true)
    await loseOutcome(b, 'k')
    t.same([await a.forget('k', { attempt }), await a.resolve('k', { attempt, value: 1 })], [false, false])
    const retry = await a.inspect('k')
    t.same([retry.state, retry.attempt === attempt], ['unknown', false])
    const both = await Promise.all([a, b].map((one, value) => one.resolve('k', { attempt: retry.attempt, value })))
    t.equal(await a.run('k', () => 'again', KEEP), both.indexOf(true))
    t.same(both.toSorted(), [false, true])
  })

  t.test('an unknown outcome says why and since when, and its waiters get OUTCOME_UNKNOWN', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const began = Date.now()
    const running = a.dedupe.run('slow', ({ signal }) => aborted(signal), { ...KEEP, timeout: 400 })
    await until(() => b.dedupe.inspect('slow'))
    await Promise.all([a, b].map(({ dedupe }) => {
      return t.rejects(dedupe.run('slow', () => 1, { ...KEEP, onDuplicate: 'share' }), code('OUTCOME_UNKNOWN'))
    }))
    await running
    const { cause, since } = await b.dedupe.inspect('slow')
    t.equal(cause, 'timeout')
    t.ok(since >= began + 350 && since <= Date.now() + 5, 'it has been unknown since the time-out')

    const dying = await backend.app(t, { namespace: backend.namespace(a), closeTimeout: 0 })
    void dying.dedupe.run('dead', () => new Promise(() => {}), { ...KEEP, ttl: 300 })
    await until(() => b.dedupe.inspect('dead'))
    await dying.close()
    await until(async () => (await b.dedupe.inspect('dead')).cause === 'lapsed')
  })

  t.test('a kept throw or 5xx is found as failed, and is settled only by its attempt', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      const preHandler = app.dedupe.idempotent({ scope: ({ params }) => params.user, commit: 'manual' })
      app.post('/pay/:user/:status', { preHandler }, async ({ dedupe, params }, reply) => {
        await dedupe.commit()
        return reply.code(Number(params.status)).send()
      })
    })
    const { dedupe } = app
    const pay = (url: string) => app.inject({ method: 'POST', url, headers: { 'idempotency-key': 'k' } })
    await Promise.all([pay('/pay/ada/504'), pay('/pay/bob/402'), pay('/pay/adam/200'), fail(dedupe, 'job')])
    await until(async () => (await itemsOf(dedupe.list, { state: 'failed' })).filter(({ since }) => since).length === 2)
    t.equal((await itemsOf(dedupe.list, { state: 'kept' })).length, 4)
    const [{ attempt, route }, ...others] = await itemsOf(dedupe.list, { scope: 'ada' })
    t.same(others, [])
    const resolution = { route, scope: 'ada', response: { statusCode: 502, body: 'Refunded' } }
    t.equal(await dedupe.resolve('k', resolution), false)
    t.equal(await dedupe.forget('k', { route, scope: 'ada', attempt, only: 'unknown' }), false)
    t.equal(await dedupe.resolve('k', { ...resolution, attempt }), true)
    t.has(await pay('/pay/ada/504'), { statusCode: 502, body: 'Refunded' })

    for (const scope of ['ada', 'adam']) {
      const where = { route, scope, attempt: (await dedupe.inspect('k', { route, scope })).attempt }
      t.equal(await dedupe.resolve('k', { ...resolution, ...where }), false, 'a resolution or a success is final')
      t.equal(await dedupe.forget('k', { ...where, only: 'failed' }), false)
    }
    t.equal(await dedupe.forget('job', { only: 'failed' }), true)
    t.same(await itemsOf(dedupe.list, { state: ['failed', 'unknown'] }), [])
  })

  t.test('a search finds text anywhere in a key, in any letter case, and as plain text', async (t) => {
    const { locks, quotas, dedupe } = await backend.app(t)
    const keys = ['plan:Ada', 'plan:bob', 'a*[x]\\"', 'Jose\u0301 ÅNGSTRÖM']
    for (const key of keys) {
      await locks.acquire(key)
      await quotas.take(key, { limit: 1, window: '1h' })
      await dedupe.run(key, () => 1, KEEP)
    }
    for (const { list } of [locks, quotas, dedupe]) {
      const found = async (options) =>
        (await itemsOf(list, options)).map(({ key, id }) => keys.indexOf(key ?? id)).sort()
      for (const [search, expected] of [['aDA', [0]], ['*[X]\\"', [2]], ['josé å', [3]], ['ö', [3]], ['p*', []]]) {
        t.same(await found({ search }), expected, search)
      }
      t.same(await found({ prefix: 'plan:b', search: 'N:' }), [1])
    }
  })

  t.test('a version changes with settings and pauses, and not with turns or with other titles', async (t) => {
    const titleQueue = { units: { A: ['p1', 'p2'], B: ['p3'], C: false } }
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, { titleQueue })
    const versions = async () => {
      const { version, titles } = await a.list()
      return { queue: version, ...Object.fromEntries(titles.map((title) => [title.titleId, title.version])) }
    }
    async function changes (work, ...expected: string[]) {
      const before = await versions()
      await work(before)
      const after = await versions()
      t.same(Object.keys(after).filter((name) => after[name] !== before[name]), expected)
      return before
    }
    await changes(() => b.run({ userId: 'u', titleId: 'A' }, () => {}))
    const first = await changes(({ A }) => b.pause({ unit: 'p1', ifVersion: A }), 'A')
    await changes(({ A }) => b.configure('A', { capacity: 1, ifVersion: A }), 'A')
    await changes(({ A }) => b.configure('A', null, { ifVersion: A }), 'A')
    await changes(({ queue }) => b.pause({ ifVersion: queue }), 'queue')
    await changes(({ queue }) => b.resume({ ifVersion: queue }), 'queue')
    await changes(({ C }) => b.pause({ titleId: 'C', ifVersion: C }), 'C')
    await changes(({ C }) => b.resume({ titleId: 'C', ifVersion: C }), 'C')

    const listed = await a.list()
    for (const late of [
      () => a.resume({ unit: 'p1', ifVersion: first.A }),
      () => a.configure('A', { units: ['p9'], ifVersion: first.A }),
      () => a.configure('A', null, { ifVersion: first.A }),
      () => a.pause({ titleId: 'C', ifVersion: first.C }),
      () => a.pause({ ifVersion: first.queue })
    ]) await t.rejects(late, { ...code('CHANGED'), statusCode: 409 })
    t.strictSame(await a.list(), listed)
  })

  t.test('a title\'s history has its pauses and settings, also after a failure, and consumers get none', async (t) => {
    const cleanup = () => Promise.reject(new Error('No power'))
    const app = await backend.app(t, { titleQueue: { units: { A: ['p1'], B: ['p2'] }, history: '1h', cleanup } }, serve)
    const types = []
    app.titleQueue.consume('bot', ({ type }) => types.push(type))
    const { version } = (await read(app, 'queues/default/state?titleId=A')).title
    await app.titleQueue.run({ userId: 'u', titleId: 'A' }, () => {})
    await until(async () => (await app.titleQueue.list()).titles[0].units[0].paused)
    t.equal((await send(app, 'queues/default/resume', { unit: 'p1', ifVersion: version })).statusCode, 409)
    await send(app, 'queues/default/configure', { titleId: 'A', units: ['p1', 'p3'] })
    await send(app, 'queues/default/pause', { titleId: 'B', reason: 'elsewhere' }, 'bob')
    await app.titleQueue.pause({ reason: 'night' })
    const { changes } = await read(app, 'queues/default/history?titleId=A')
    t.strictSame(changes.map(({ id, at, ...change }) => change), [
      { type: 'paused', reason: 'night' },
      { type: 'configured', titleId: 'A', units: 2, by: 'ada' },
      { type: 'paused', titleId: 'A', unit: 'p1', reason: 'cleanup failed: No power' }
    ])
    t.same((await read(app, `queues/default/history?before=${changes[1].id}`)).changes, [changes[2]])
    t.has((await app.titleQueue.list()).titles[1], { pauseReason: 'elsewhere', pausedBy: 'bob' })
    await until(() => types.length === 3)
    t.same(types, ['queued', 'granted', 'ended'])
  })

  t.test('the kick of a waiter spares its hold and its user\'s next turn, and all turns are found', async (t) => {
    const app = await backend.app(t, {}, serve)
    const [ada, bob] = ['ada', 'bob'].map((userId) => ({ userId, titleId: 'A' }))
    const kick = async (requestedAt) => (await send(app, 'queues/default/kick', { ...bob, requestedAt })).json().status
    const requestedAt = async () => (await read(app, 'queues/default/turn?userId=bob&titleId=A')).turn.requestedAt
    for (const turn of [ada, bob]) await app.titleQueue.request(turn)
    const first = await requestedAt()
    await app.titleQueue.release(ada)
    t.equal(await kick(first), 'none')
    await app.titleQueue.release(bob)
    await sleep(3)
    for (const turn of [ada, bob]) await app.titleQueue.request(turn)
    t.same([await kick(first), await kick(await requestedAt())], ['none', 'cancelled'])
    t.same(await read(app, 'queues/default/turn?userId=bob&titleId=A'), { reason: 'kicked' })

    await Promise.all(Array.from({ length: 130 }, (_, i) => {
      return app.titleQueue.request({ userId: 'ci', titleId: `T${i}`, turnId: i % 2 ? i : undefined })
    }))
    const pages = await Promise.all([0, 100].map((from) => read(app, `queues/default/turns?userId=ci&offset=${from}`)))
    const titles = new Set(pages.flatMap(({ turns }) => turns.map(({ titleId }) => titleId)))
    t.same([pages[0].total, titles.size], [130, 130])
  })

  t.test('a reset, block or unblock fails once another has come between, but not after mere uses', async (t) => {
    const [a, b] = await backend.apps(t, 2, {}, serve)
    const limits = { burst: { limit: 9, window: 30 }, month: { algorithm: 'calendar', period: 'month', limit: 9 } }
    const seen = async () => ({ key: 'k', ifVersion: (await read(a, 'quota?key=k')).version })
    const status = async (url, body) => (await send(b, `quotas/${url}`, body)).statusCode
    await a.quotas.take('k', { limits })
    const first = await seen()
    await sleep(40)
    await a.quotas.take('k', { limits })
    t.equal(await status('reset', first), 200)
    await a.quotas.take('k', { limits })
    t.equal(await status('reset', first), 409)

    const free = await seen()
    t.equal(await status('block', { ...free, for: '1h' }), 200)
    const blocked = await seen()
    t.same([await status('block', { ...free, for: '1d' }), await status('reset', free)], [409, 409])
    const { until: later } = await a.quotas.block('k', { for: '2h' })
    t.equal(await status('unblock', blocked), 409)
    t.has(await read(a, 'quotas?blocked=true'), { items: [{ blockedUntil: later }] })
    t.equal(await status('unblock', await seen()), 200)
    t.same((await read(a, 'quotas?blocked=true')).items, [])
    t.equal((await a.quotas.peek('k', { limits })).limits.month.used, 1)
  })

  t.test('the last 1,000 changes are kept with who, when, the target and what was there before', async (t) => {
    const [a, b] = await backend.apps(t, 2, {}, serve)
    await Promise.all(Array.from({ length: 1000 }, (_, key) => post(a, '/api/quotas/block', { key, for: '1h' })))
    await a.quotas.take('Plan', { limit: 5, window: '1h', cost: 3 })
    await post(b, '/api/quotas/reset', { key: 'Plan' }, { who: 'bob', 'x-change-id': 'c-1' })
    await send(b, 'quotas/reset', { key: 'Plan' })
    const { actions, now } = await read(a, 'actions?limit=1000')
    const [{ id, at, ...newest }, second] = actions
    t.strictSame(newest, {
      operator: 'bob', action: 'quotas:reset', target: { key: 'Plan' }, before: { limits: [{ name: null, used: 3 }] },
      changeId: 'c-1'
    })
    t.ok(now - at < 10_000)
    t.same([actions.length, second.operator], [1000, '7'])
    t.same((await read(b, `actions?before=${actions.at(-1).id}`)).actions, [])
    t.same((await read(b, `actions?before=${id}&limit=1`)).actions, [second])
    t.same((await read(b, 'actions?search=plan')).actions, [actions[0]])
  })

  t.test('a leader\'s lease is marked, and can be left out of the long holds', async (t) => {
    const app = await backend.app(t, {}, serve)
    app.locks.lead('boss', ({ signal }) => aborted(signal), { owner: 'cron' })
    await app.locks.acquire('stuck')
    await until(async () => (await app.locks.inspect('boss')).holders.length === 1)
    t.has((await app.locks.inspect('boss')).holders, [{ leader: true, owner: 'cron' }])
    t.same((await read(app, 'locks?leaders=false')).items.map(({ key }) => key), ['stuck'])
  })
})
