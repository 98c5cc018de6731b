// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import Fastify from 'fastify'
import tap from 'tap'
import { createCoordination, createRedlock } from '../../core/index.js'
import coordination, { redlockPlugin } from '../../index.js'
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { ask, startRedis } from '../support/redis.js'
import { invalid, onPostgres, STEPPED } from './support.js'

const database = await onPostgres()

eachBackend((t, backend) => {
  t.test('a later holder waits until the earlier one\'s transaction has ended', async (t) => {
    const { postgres, inTransaction, leaveOpen, blocked, write, effects } = await database(t)
    const [a, b] = await backend.apps(t, 2, { postgres })
    const first = await a.locks.acquire(['k', 'a\0\'"{},'])
    const end = await leaveOpen((tx) => first.protect(tx).then(() => write(tx, 'first')))
    await first.release()
    const seen = b.locks.run('k', (lease) => inTransaction((tx) => lease.protect(tx).then(effects)))
    await blocked()
    await end()
    t.same(await seen, ['first'])
  })

  t.test('it waits for ttl at most, and not for another key or namespace', async (t) => {
    const { postgres, inTransaction, leaveOpen } = await database(t)
    const [app, other] = [await backend.app(t, { postgres }), await backend.app(t, { postgres })]
    const end = await app.locks.run('k', (lease) => leaveOpen((tx) => lease.protect(tx)))
    const attempt = ({ locks }, key) =>
      locks.run(key, (lease) => inTransaction((tx) => lease.protect(tx)), { ttl: 900 })
    await t.rejects(attempt(app, 'k'), code('LOCK_BUSY'))
    await t.resolves(Promise.all([attempt(app, 'other'), attempt(other, 'k')]))
    await end()
  })

  t.test('a lease that ends while it waits for the row is lost, and so is one that was released', async (t) => {
    const { postgres, inTransaction, leaveOpen, blocked } = await database(t)
    const { locks } = await backend.app(t, { postgres })
    const end = await locks.run('k', (lease) => leaveOpen((tx) => lease.protect(tx)))
    const lease = await locks.acquire('k')
    const refused = t.rejects(inTransaction((tx) => lease.protect(tx)), code('LOCK_LOST'))
    await blocked()
    await lease.release()
    await end()
    await refused
    await t.rejects(inTransaction((tx) => lease.protect(tx)), code('LOCK_LOST'))
  })

  t.test('a fence that a wrong clock left behind does not refuse a lease that the store confirms', async (t) => {
    const { postgres, pool, schema, inTransaction } = await database(t)
    const { locks } = await backend.app(t, { postgres })
    const attempt = () => locks.run('k', (lease) => inTransaction((tx) => lease.protect(tx).then(() => 'protected')))
    await attempt()
    await pool.query(`UPDATE ${schema}.coordination_fences SET fence = fence * 2`)
    t.same([await attempt(), await attempt()], ['protected', 'protected'])
  })

  t.test('a restored lease protects, and one that is not exclusive is refused', async (t) => {
    const { postgres, pool, inTransaction } = await database(t)
    const [a, b] = await backend.apps(t, 2, { postgres })
    const protect = (lease) => inTransaction((tx) => lease.protect(tx))
    const lease = await a.locks.acquire('k')
    for (const copy of [lease, await b.locks.restore(lease.handle), lease]) await t.resolves(protect(copy))
    const inStep = ({ step }) => inTransaction((tx) => step(tx, 'a', () => lease.protect(tx)))
    await t.rejects(a.dedupe.run('id', inStep, STEPPED), invalid(/before a step/))
    await t.rejects(lease.protect(pool), invalid(/need an open transaction/))
    for (const options of [{ permits: 2 }, { shared: true }]) {
      const shared = await a.locks.acquire('many', options)
      for (const one of [shared, await b.locks.restore(shared.handle), await a.locks.acquire(['x', 'y'], options)]) {
        await t.rejects(protect(one), invalid(/exclusive/))
      }
    }
    await t.rejects((await backend.app(t)).locks.run('k', protect), invalid(/protect\(\) needs option "postgres"/))
  })
})

tap.test('protect beside a step is refused, and nothing of the step outlasts the rollback', async (t) => {
  const { postgres, inTransaction, write, effects } = await database(t)
  const { locks, dedupe, close } = await createCoordination({ redis: false, postgres })
  t.teardown(close)
  let writing
  await t.rejects(locks.run('k', (lease) => dedupe.run('id', ({ step }) => inTransaction((tx) => Promise.all([
    step(tx, 'a', () => writing = sleep(100).then(() => write(tx))), lease.protect(tx)
  ])), STEPPED)), invalid(/before a step/))
  t.same([await writing, await effects()], ['effect', []])
})

async function startServer (t) {
  const server = await startRedis()
  t.teardown(server.stop)
  return server
}

for (const kind of ['locks', 'Redlock']) {
  for (const clock of ['right', 'wrong']) {
    tap.test(`a holder who does not know that it was overtaken is refused (${kind}, ${clock} clock)`, async (t) => {
      const { postgres, inTransaction, pool, schema } = await database(t)
      const server = await startServer(t)
      const log = { warn () {}, error () {} }
      const suite = kind === 'locks'
        ? await createCoordination({ redis: server.url, postgres, log })
        : await createRedlock({ servers: [server.url], postgres, log })
      t.teardown(() => suite.close())
      const acquire = (keys) => (suite.locks ?? suite).acquire(keys, { ttl: '1h' })
      const protect = (lease) => inTransaction((tx) => lease.protect(tx))

      // A Redis whose clock is ahead gives such fences, and gives lower ones once it has been put right and flushed.
      if (clock === 'wrong') {
        await (await acquire('k')).release()
        for (const key of await ask(server, 'KEYS', '*fence')) await ask(server, 'SET', key, 2000 * Date.now())
      }
      const stale = await acquire(['other', 'k'])
      await protect(stale)
      await ask(server, 'FLUSHALL')
      const later = await acquire('k')
      t.equal(later.fence > stale.leases.get('k').fence, clock === 'right')
      await protect(later)
      t.equal(stale.signal.aborted, false)
      // Even an app that catches the refusal and commits changes nothing for the later holder.
      await inTransaction((tx) => t.rejects(stale.protect(tx), code('LOCK_LOST')))
      t.equal(stale.signal.aborted, true)
      await t.resolves(protect(later))
      const { rows } = await pool.query(`SELECT expires_at - now() BETWEEN '23 h' AND '24 h' AS day
        FROM ${schema}.coordination_fences`)
      t.same(rows, [{ day: true }, { day: true }])
    })
  }
}

tap.test('Redlock uses the store\'s database in either order, and has rows of its own', async (t) => {
  const { postgres, inTransaction, leaveOpen } = await database(t)
  const server = await startServer(t)
  for (const reversed of [false, true]) {
    const app = Fastify()
    t.teardown(() => app.close())
    const plugins = [[coordination, { redis: false, postgres }], [redlockPlugin, { servers: [server.url] }]]
    for (const [plugin, options] of reversed ? plugins.toReversed() : plugins) await app.register(plugin, options)
    const end = await app.locks.run('k', (lease) => leaveOpen((tx) => lease.protect(tx)))
    await t.resolves(app.redlock.run('k', (lease) => inTransaction((tx) => lease.protect(tx))))
    await end()
  }
})

tap.test('sets that name the same keys in other orders do not deadlock', async (t) => {
  const { postgres, inTransaction } = await database(t)
  const keys = Array.from({ length: 200 }, (_, index) => index)
  // Each has a store of its own, so all of them hold the keys at once.
  await t.resolves(Promise.all([keys, keys.toReversed(), keys.slice(100), keys.slice(0, 150)].map(async (own) => {
    const suite = await createCoordination({ redis: false, postgres })
    t.teardown(() => suite.close())
    for (let i = 0; i < 10; i++) await suite.locks.run(own, (set) => inTransaction((tx) => set.protect(tx)))
  })))
})
