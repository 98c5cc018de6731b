// backends: all
import tap from 'tap'
import coordination from '../../index.js'
import { aborted, code, loggingApp, startApp, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'

const waiters = (app, count: number) => until(async () => (await app.locks.inspect('key')).waiting === count)

eachBackend((t, backend) => {
  t.test('a LOCK_BUSY names three of a semaphore\'s holders, and counts the rest', async (t) => {
    const { locks } = await backend.app(t)
    for (let count = 0; count < 8; count++) await locks.acquire('key', { permits: 8 })
    const { cause } = await locks.acquire('key', { permits: 8, wait: 0 }).catch((error) => error)
    t.match(String(cause), /(with fence \d+; and .*){3}5 more$/)
  })

  t.test('the holder\'s signal aborts, and then the first in line gets in, long before the ttl', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const lease = await a.locks.acquire('key')
    const next = b.locks.run('key', ({ fence }) => [lease.signal.aborted, fence > lease.fence])
    await waiters(b, 1)
    t.equal(await b.locks.revoke('key', { fence: lease.fence + 1 }), false)
    t.equal(await b.locks.revoke('other', { fence: lease.fence }), false)
    t.equal(await b.locks.revoke('key', { fence: lease.fence }), true)
    t.same(await next, [true, true])
    t.has(lease.signal.reason, code('LOCK_LOST'))
    t.same([await lease.release(), await backend.keys(a)], [false, []])
  })

  t.test('a lock that nobody waits for is free once its holder has confirmed', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const running = a.locks.run('key', async ({ fence, signal }) => {
      await b.locks.revoke('key', { fence })
      await aborted(signal)
    })
    await t.rejects(running, code('LOCK_LOST'))
    t.ok(await b.locks.tryAcquire('key'))
  })

  t.test('of several holders, only the one with that fence is revoked', async (t) => {
    const { locks } = await backend.app(t, { locks: { ttl: '1h', permits: 2 } })
    const [first, second] = [await locks.acquire('key'), await locks.acquire('key')]
    const next = locks.acquire('key')
    await locks.revoke('key', { fence: second.fence })
    await next
    t.same([first.signal.aborted, second.signal.aborted], [false, true])
    t.equal(await locks.tryAcquire('key'), null)
  })

  for (const permits of [1, 2]) {
    t.test(`a lease whose handle was read lapses, and no copy renews or frees it (${permits} permits)`, async (t) => {
      const [a, b] = await backend.apps(t, 2)
      const lease = await a.locks.acquire('key', { ttl: 2500, permits, owner: 'job' })
      const { fence, handle } = lease
      const copy = await b.locks.restore(handle)
      t.same([await b.locks.revoke('key', { fence }), await b.locks.revoke('key', { fence })], [true, false])
      const [{ expiresAt, ...holder }] = (await b.locks.inspect('key')).holders
      t.has(holder, { fence, owner: 'job', revoked: true })
      await Promise.all([aborted(lease.signal), aborted(copy.signal)])

      const [key, ticket] = JSON.parse(Buffer.from(handle, 'base64url').toString())
      const forged = Buffer.from(JSON.stringify([key, `${ticket.slice(0, 10)}!${ticket.slice(11)}`]))
      t.same([await b.locks.restore(handle), await b.locks.restore(forged.toString('base64url'))], [null, null])
      t.same([await lease.release(), await copy.release()], [false, false])
      await b.locks.run('key', () => t.ok(Date.now() >= expiresAt - 5, 'the next holder waited for the lapse'))
    })
  }

  t.test('a bad fence is named', async (t) => {
    const { locks } = await backend.app(t)
    for (const grant of [undefined, {}, { fence: 1.5 }, { fence: 'x' }]) {
      await t.rejects(locks.revoke('key', grant), { ...code('INVALID_OPTION'), message: /"fence"/ })
    }
  })
})

tap.test('a holder that cannot be reached keeps the next one out until it has given up by itself', async (t) => {
  const { victim, rival, proxy } = await startRivals(t, { locks: { ttl: 1500 }, storeTimeout: 500 })
  const lease = await victim.locks.acquire('key')
  proxy.blackHole()
  await rival.locks.revoke('key', { fence: lease.fence })
  t.equal(await rival.locks.tryAcquire('key'), null)
  t.equal(await rival.locks.run('key', () => lease.signal.aborted), true)
})

tap.test('a holder that misses the message finds out at its next renewal, and confirms', async (t) => {
  const { victim, rival, proxy } = await startRivals(t, { locks: { ttl: 6000 } })
  const lease = await victim.locks.acquire('key')
  proxy.loseMessages()
  await rival.locks.revoke('key', { fence: lease.fence })
  const [{ expiresAt }] = (await rival.locks.inspect('key')).holders
  t.same(await rival.locks.run('key', () => [lease.signal.aborted, Date.now() < expiresAt]), [true, true])
})

tap.test('a LOCK_BUSY says who held the key in the log, and not to the client', async (t) => {
  const { app, logs } = loggingApp(t)
  await app.register(coordination, { redis: false })
  app.get('/', { preHandler: app.locks.guard({ key: () => ['free', 'key'] }) }, () => 'ran')
  const { fence } = await app.locks.acquire('key', { owner: 'export' })
  const [{ id }] = await app.coordination.instances()
  const response = await app.inject('/')
  t.has(response.json(), code('LOCK_BUSY'))
  t.notMatch(response.body, /export/)
  const holder = new RegExp(`"key" is held by "export" on instance ${id} since 20.*, with fence ${fence}`)
  t.match(logs.find(({ err }) => err).err.message, holder)
  t.match(await app.locks.acquire('key', { wait: 5 }).catch(({ cause }) => cause.message), holder)
})

tap.test('a set that is revoked at any step of its making is never held beside the next holder', async (t) => {
  const { locks } = await startApp(t, { redis: false })
  const both = []
  for (let steps = 0; steps < 80; steps++) {
    const [a, b] = [`a${steps}`, `b${steps}`]
    const taking = locks.acquire([a, b], { renew: false }).catch(() => null)
    let holder
    while (holder === undefined) [holder] = (await locks.inspect(a)).holders
    for (let step = 0; step < steps; step++) await null
    await locks.revoke(a, { fence: holder.fence })
    const set = await taking
    await locks.acquire(a)
    if (set?.signal.aborted === false) both.push(steps)
  }
  t.strictSame(both, [])
})
