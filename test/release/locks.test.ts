import type { FastifyInstance } from 'fastify'
import { aborted, code } from '../support/apps.js'
import { until } from '../support/until.js'
import { bothWays, server, type Setup } from './support.js'

// No lease is renewed and no waiter asks again within a test, so only a message can have told the other side.
const SLOW = { locks: { ttl: '1h', wait: '1 minute' } }

const waiting = (app: FastifyInstance, count: number) =>
  until(async () => (await app.locks.inspect('key')).waiting === count)

bothWays('a lock keeps the other version out, and shows it the holder', async (t, fleet, a, b) => {
  const [holder, rival] = [await fleet.start(a, SLOW), await fleet.start(b, SLOW)]
  const lease = await holder.locks.acquire('key', { owner: 'zoë: {1}' })
  t.equal(await rival.locks.tryAcquire('key'), null)
  await t.rejects(rival.locks.acquire('key', { wait: 20 }), code('LOCK_BUSY'))
  await waiting(holder, 0)
  t.has(await rival.locks.inspect('key'), { holders: [{ fence: lease.fence, owner: 'zoë: {1}' }] })
  t.equal(await lease.release(), true)
  t.ok(await rival.locks.run('key', ({ fence }) => fence) > lease.fence)
})

bothWays('a lock is handed down a mixed line in arrival order, with rising fences', async (t, fleet, a, b) => {
  const apps = [await fleet.start(a, SLOW), await fleet.start(b, SLOW)]
  const first = await apps[0].locks.acquire('key')
  const served: number[] = []
  const runs: Promise<number>[] = []
  for (const [place, side] of [1, 0, 1, 1, 0, 0, 1].entries()) {
    runs.push(apps[side].locks.run('key', ({ fence }) => {
      served.push(place)
      return fence
    }))
    await waiting(apps[1 - side], place + 1)
  }
  await first.release()
  const fences = [first.fence, ...await Promise.all(runs)]
  t.strictSame(served, [0, 1, 2, 3, 4, 5, 6])
  t.strictSame(fences, [...new Set(fences)].sort((x, y) => x - y))
})

bothWays('both versions count the same permits, and readers wait behind a writer', async (t, fleet, a, b) => {
  const [one, other] = [await fleet.start(a, SLOW), await fleet.start(b, SLOW)]
  await one.locks.acquire('pool', { permits: 2 })
  await other.locks.acquire('pool', { permits: 2 })
  for (const app of [one, other]) t.equal(await app.locks.tryAcquire('pool', { permits: 3 }), null)

  const readers = [await one.locks.acquire('key', { shared: true }), await other.locks.acquire('key', { shared: true })]
  const writer = one.locks.acquire('key')
  await waiting(other, 1)
  t.equal(await other.locks.tryAcquire('key', { shared: true }), null)
  for (const reader of readers) await reader.release()
  t.ok((await writer).fence > readers[1].fence)
})

bothWays('a handle restores, extends and releases its lease, and the first holder is told', async (t, fleet, a, b) => {
  const [holder, other] = [await fleet.start(a, SLOW), await fleet.start(b, SLOW)]
  const lease = await holder.locks.acquire('key', { owner: 'ana' })
  const { handle, signal } = lease
  const next = holder.locks.acquire('key')
  await waiting(other, 1)

  const copy = await other.locks.restore(handle)
  t.strictSame([copy?.key, copy?.fence, copy?.handle], ['key', lease.fence, handle])
  await copy?.extend('3h')
  t.ok((await holder.locks.inspect('key')).holders[0].expiresAt > lease.expiresAt + 3_600_000)
  t.equal(await copy?.release(), true)
  t.has(await aborted(signal), code('LOCK_LOST'))

  const { fence } = await next
  t.equal(await other.locks.restore(handle), null)
  t.equal(await lease.release(), false)
  t.has(await other.locks.inspect('key'), { holders: [{ fence }] })
})

bothWays('a waiter gets the lock of a holder that died', async (t, fleet, a, b) => {
  const [{ app: holder, die }, rival] = [await fleet.startMortal(a), await fleet.start(b, SLOW)]
  const { fence, signal } = await holder.locks.acquire('key', { ttl: '1s' })
  const next = rival.locks.run('key', (lease) => ({ rose: lease.fence > fence, firstAborted: signal.aborted }))
  await die()
  t.strictSame(await next, { rose: true, firstAborted: true })
})

bothWays('a Redlock keeps the other version out, and its fences rise', async (t, fleet, a, b) => {
  const setup: Setup = (app, { redlockPlugin }) =>
    app.register(redlockPlugin, { servers: [server.url], namespace: fleet.namespace })
  const [holder, rival] = [await fleet.start(a, {}, setup), await fleet.start(b, {}, setup)]
  const lease = await holder.redlock.acquire('key')
  t.equal(await rival.redlock.tryAcquire('key'), null)
  await lease.release()
  t.ok(await rival.redlock.run('key', ({ fence }) => fence) > lease.fence)
})
