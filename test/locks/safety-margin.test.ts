import { mock } from 'node:test'
import t, { type Test } from 'tap'
import { createCoordination, createMemoryStore, type Locks } from '../../core/index.js'
import { code } from '../support/apps.js'

// The margin is a few milliseconds at the end of a lease, which only faked timers can step into every time.

const TTL = 10_000

async function startLocks (t: Test): Promise<Locks> {
  mock.timers.enable({ apis: ['setTimeout', 'Date'], now: Date.now() })
  const coordination = await createCoordination({ store: createMemoryStore() })
  t.teardown(() => coordination.close().finally(() => mock.timers.reset()))
  return coordination.locks
}

t.test('a holder gives up while the store still keeps its rivals out', async (t) => {
  const locks = await startLocks(t)
  const { signal } = await locks.acquire('k', { ttl: TTL, renew: false })
  mock.timers.tick(TTL - 200)
  t.equal(signal.aborted, false, 'it can use nearly all of its ttl')
  mock.timers.tick(100)
  t.match(signal.reason, code('LOCK_LOST'))
  t.equal(await locks.tryAcquire('k'), null)
  mock.timers.tick(100)
  t.ok(await locks.tryAcquire('k'))
})

t.test('a holder gives up just as early after an extension', async (t) => {
  const locks = await startLocks(t)
  const lease = await locks.acquire('k', { ttl: TTL, renew: false })
  mock.timers.tick(TTL / 2)
  await lease.extend()
  mock.timers.tick(TTL - 200)
  t.equal(lease.signal.aborted, false)
  mock.timers.tick(100)
  t.match(lease.signal.reason, code('LOCK_LOST'))
  t.equal(await locks.tryAcquire('k'), null)
})

t.test('a grant that arrives just before it would lapse is given a whole ttl before the caller gets it', async (t) => {
  const locks = await startLocks(t)
  const acquiring = locks.acquire('k', { ttl: TTL, renew: false })
  mock.timers.tick(TTL - 100)
  const lease = await acquiring
  t.equal(lease.signal.aborted, false)
  t.equal(lease.expiresAt, Date.now() + TTL)
})
