// backends: all
import { hostname } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { toCursor } from '../../core/store/pages.js'
import manifest from '../../package.json' with { type: 'json' }
import { code, startApp } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { ask, HOST, startRedis } from '../support/redis.js'
import { RELEASED_COMMANDS } from '../support/restricted.js'
import { until } from '../support/until.js'
import { allowListings, itemsOf, loseOutcome, pagesOf } from './support.js'

const keysOf = (items) => items.map(({ key, id }) => key ?? id).sort()
const ODD = ['a*', 'a?', 'a[b]', 'a\\', 'a\\*', 'ab', 'a"', 'A', ' a', 'é\n', '{a}:b', 'limits:a']

eachBackend(async (t, backend) => {
  await allowListings(backend)

  t.test('a quota key is listed although one of its two kinds of limit ends during the listing', async (t) => {
    const { quotas } = await backend.app(t)
    const keys = Array.from({ length: 100 }, (_, index) => `k${index}`).sort()
    await Promise.all(keys.map((key) => quotas.take(key, { limit: 5, window: '1h' })))
    await Promise.all(keys.map((key) => quotas.take(key, { algorithm: 'sliding', limit: 5, window: 500 })))
    const { items, cursor } = await quotas.list({ limit: 50 })
    await sleep(700)
    t.strictSame([...new Set(keysOf([...items, ...await itemsOf(quotas.list, { cursor })]))], keys)
  })

  t.test('instances are listed with their names and versions, until they close', async (t) => {
    const a = await backend.app(t, { instanceName: 'web 1' })
    const b = await backend.app(t, { namespace: backend.namespace(a) })
    const { version } = manifest
    const listed = await a.coordination.instances()
    t.has(listed, [{ name: 'web 1', version }, { name: `${hostname()}:${process.pid}`, version }])
    t.ok(listed.every(({ startedAt, seenAt }) => Math.abs(seenAt - startedAt) < 60_000))
    await b.close()
    t.ok(await until(async () => (await a.coordination.instances()).length === 1))
  })

  t.test('a lock is listed with who holds it, since when, and how many wait', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const before = Date.now()
    const { fence } = await b.locks.acquire('key', { owner: 'export' })
    a.locks.acquire('key').catch(() => {})
    await until(async () => (await a.locks.inspect('key')).waiting === 1)
    const [lock, ...others] = await itemsOf(a.locks.list)
    const [, { id }] = await a.coordination.instances()
    t.has([lock, others.length], [{ key: 'key', waiting: 1, holders: [{ fence, owner: 'export', instance: id }] }, 0])
    t.ok(lock.holders[0].since >= before - 5 && lock.holders[0].since <= Date.now() + 5)
    t.strictSame(Object.keys(lock.holders[0]).sort(), ['expiresAt', 'fence', 'instance', 'owner', 'since'])
  })

  t.test('a prefix is plain text, in every listing, and no other namespace shows', async (t) => {
    const [app, stranger] = [await backend.app(t), await backend.app(t)]
    for (const key of ODD) {
      for (const { locks, quotas, dedupe } of [app, stranger]) {
        await locks.acquire(key)
        await quotas.take(key, { limit: 1, window: '1h' })
        await dedupe.run(key, () => 1, { keep: '1h' })
      }
    }
    for (const list of [app.locks.list, app.quotas.list, app.dedupe.list]) {
      for (const prefix of ['', 'a', '*', 'b', '[', ...ODD]) {
        t.same(keysOf(await itemsOf(list, { prefix })), ODD.filter((key) => key.startsWith(prefix)).sort(), prefix)
      }
    }
  })

  t.test('pages keep to their limit, give every key, and say how far they have got', async (t) => {
    const { quotas } = await backend.app(t)
    const keys = Array.from({ length: 400 }, (_, i) => `key ${i}`).sort()
    await Promise.all(keys.map((key) => quotas.take(key, { limit: 1, window: '1h' })))
    for (const limit of [1, 7, 100, 1000]) {
      const pages = await pagesOf(quotas.list, { limit })
      const progress = pages.map((page) => page.progress)
      t.same([...new Set(keysOf(pages.flatMap(({ items }) => items)))], keys)
      t.ok(pages.every(({ items }) => items.length <= limit))
      t.same([progress.toSorted((a, b) => a - b), progress.at(-1), progress.at(-2) !== 0], [progress, 1, true])
    }
    for (const [name, value] of [['cursor', 'x'], ['cursor', 5], ['limit', 1001], ['prefix', 5], ['match', '*']]) {
      await t.rejects(quotas.list({ [name]: value }), { ...code('INVALID_OPTION'), message: new RegExp(name) })
    }
  })

  t.test('a quota key is listed once, with every limit', async (t) => {
    const { quotas } = await backend.app(t)
    const limits = {
      'the month': { algorithm: 'calendar', limit: 2 ** 50, period: 'month', cost: 2 ** 49 + 1 },
      burst: { algorithm: 'bucket', limit: 1, window: '1h', burst: 9, cost: 2 },
      minute: { algorithm: 'sliding', limit: 5, window: '1h' }
    }
    const named = await quotas.take('key', { limits })
    const plain = await quotas.take('key', { limit: 7, window: '1h', cost: 3 })
    const [{ limits: listed }, ...others] = await itemsOf(quotas.list)
    t.strictSame([listed.map(({ resetAt, ...rest }) => rest), others], [[
      { name: 'burst', algorithm: 'bucket', used: 2, limit: 1 },
      { name: 'the month', algorithm: 'calendar', used: 2 ** 49 + 1, limit: 2 ** 50 },
      { name: null, algorithm: 'fixed', used: 3, limit: 7 },
      { name: 'minute', algorithm: 'sliding', used: 1, limit: 5 }
    ], []])
    t.ok(listed.every(({ name, resetAt }) => Math.abs(resetAt - (named.limits[name] ?? plain).resetAt) <= 2))
  })

  t.test('IDs are listed by state, with their route and scope and nothing of their outcome', async (t) => {
    const app = await backend.app(t, {}, (scope) => {
      const preHandler = scope.dedupe.idempotent({ scope: () => 'ada' })
      scope.post('/pay/:id', { preHandler }, (_request, reply) => reply.code(201).send('secret'.repeat(5000)))
    })
    await app.inject({ method: 'POST', url: '/pay/1', headers: { 'idempotency-key': 'paid' } })
    await loseOutcome(app.dedupe, 'timed out')
    await loseOutcome(app.dedupe, 'committed', { commit: 'start' })
    await app.dedupe.run('running', async () => {
      const kept = { id: 'paid', route: 'POST /pay/:id', scope: 'ada', state: 'kept', statusCode: 201 }
      const [{ expiresAt, attempt, ...listed }] = await itemsOf(app.dedupe.list, { state: 'kept' })
      t.strictSame(listed, kept)
      t.ok(Math.abs(expiresAt - Date.now() - 86_400_000) < 60_000)
      t.same(keysOf(await itemsOf(app.dedupe.list, { state: 'unknown' })), ['committed', 'timed out'])
      t.same(keysOf(await itemsOf(app.dedupe.list, { state: 'running' })), ['running'])
      t.same(await itemsOf(app.dedupe.list, { prefix: 'ada' }), [], 'a prefix is that of the ID alone')
      t.has(await app.dedupe.inspect('paid', { route: kept.route, scope: 'ada' }), { state: 'kept', statusCode: 201 })
      t.has(await app.dedupe.inspect('running'), { state: 'running', statusCode: undefined })
      t.equal(await app.dedupe.inspect('paid'), null)
    })
  })
})

tap.test('under the released ACL rule, a listing names the command that it lacks', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  await ask(server, 'ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '&*', ...RELEASED_COMMANDS)
  const app = await startApp(t, { redis: { host: HOST, port: server.port, username: 'app', password: 'secret' } })
  await t.rejects(app.locks.list(), { ...code('STORE_UNAVAILABLE'), message: /\+scan/ })
  await t.rejects(app.dedupe.inspect('id'), { ...code('STORE_UNAVAILABLE'), message: /\+getrange/ })
  t.equal((await app.coordination.instances()).length, 1)
})

tap.test('a cursor that Redis cannot have given is refused', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const app = await startApp(t, { redis: server.url })
  for (const change of [{ at: 'abc' }, { at: '9'.repeat(30) }, { node: -1 }, { node: 0.5 }]) {
    const cursor = toCursor({ node: 0, at: '0', after: '', endsAt: '', searched: 0, total: 0, ...change })
    await t.rejects(app.locks.list({ cursor }), code('INVALID_OPTION'), JSON.stringify(change))
  }
})
