// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { aborted, code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'

const waiting = (app, key, count) => until(async () => (await app.locks.inspect(key)).waiting === count)

eachBackend((t, backend) => {
  t.test('a held key is busy for everyone, its holder included, until it is released', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const lease = await a.locks.acquire('k', { owner: 'first: "one"' })
    t.equal(await b.locks.tryAcquire('k'), null)
    await t.rejects(a.locks.acquire('k', { wait: 0 }), code('LOCK_BUSY'))
    await t.rejects(b.locks.acquire('k', { wait: '30ms' }), { ...code('LOCK_BUSY'), statusCode: 409 })
    t.match(await b.locks.inspect('k'), { holders: [{ fence: lease.fence, owner: 'first: "one"' }], waiting: 0 })
    t.equal(await lease.release(), true)
    t.equal(await lease.release(), false)
    t.same(await b.locks.inspect('k'), { holders: [], waiting: 0 })
    t.same(await backend.keys(a), [])
  })

  t.test('tryAcquire refuses a wait, which it would ignore', async (t) => {
    const { locks } = await backend.app(t, { locks: { wait: '1h' } })
    await t.rejects(locks.tryAcquire('k', { wait: '5s' }), { ...code('INVALID_OPTION'), message: /"wait"/ })
    t.ok(await locks.tryAcquire('k', { wait: 0 }))
    t.equal(await locks.tryAcquire('k'), null, 'the plugin\'s wait is for the other methods')
  })

  t.test('fences are safe integers that rise with every grant', async (t) => {
    const apps = await backend.apps(t, 2)
    const fences = []
    await Promise.all(
      Array.from({ length: 200 }, (_, i) => apps[i % 2].locks.run('k', (lease) => fences.push(lease.fence)))
    )
    t.ok(fences.every((fence, i) => Number.isSafeInteger(fence) && fence > (fences[i - 1] ?? 0)))
    t.equal(fences.length, 200)
  })

  t.test('waiters are served in arrival order across instances', async (t) => {
    const apps = await backend.apps(t, 3)
    const first = await apps[0].locks.acquire('k')
    const served = []
    const runs = []
    for (let i = 0; i < 12; i++) {
      runs.push(apps[(i * 2) % 3].locks.run('k', () => served.push(i)))
      await waiting(apps[0], 'k', i + 1)
    }
    await first.release()
    await Promise.all(runs)
    t.same(served, [...runs.keys()])
    t.same(await backend.keys(apps[0]), [])
  })

  t.test('run releases after a result and after an error', async (t) => {
    const app = await backend.app(t)
    t.equal(await app.locks.run(7, async (lease) => lease.key), '7')
    await t.rejects(app.locks.run('7', () => { throw new Error('mine') }), { message: 'mine' })
    t.equal(await app.locks.run('7', (lease) => lease.release()), true, 'fn may release by itself')
    t.ok(await app.locks.tryAcquire('7'))
  })

  t.test('a semaphore admits its permits and no more', async (t) => {
    const apps = await backend.apps(t, 2)
    let inside = 0
    let most = 0
    await Promise.all(Array.from({ length: 30 }, (_, i) => apps[i % 2].locks.run('pool', async () => {
      most = Math.max(most, ++inside)
      await until(() => most >= 3)
      await sleep(2)
      inside--
    }, { permits: 3 })))
    t.equal(most, 3)
  })

  t.test('a holder\'s own permits bind those who come later', async (t) => {
    const app = await backend.app(t)
    const strict = await app.locks.acquire('k', { permits: 2 })
    t.ok(await app.locks.tryAcquire('k', { permits: 5 }))
    t.equal(await app.locks.tryAcquire('k', { shared: true }), null)
    await strict.release()
    t.ok(await app.locks.tryAcquire('k', { shared: true }))
    t.equal(await app.locks.tryAcquire('k', { permits: 2 }), null)
  })

  t.test('readers share, and never starve a writer', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const readers = [await a.locks.acquire('k', { shared: true }), await b.locks.acquire('k', { shared: true })]
    const writer = a.locks.acquire('k')
    await waiting(a, 'k', 1)
    t.equal(await b.locks.tryAcquire('k', { shared: true }), null, 'tryAcquire does not jump the line')
    const late = Promise.all(Array.from({ length: 250 }, () => b.locks.acquire('k', { shared: true })))
    await waiting(a, 'k', 251)
    await Promise.all(readers.map((reader) => reader.release()))
    const lease = await writer
    t.match(await a.locks.inspect('k'), { holders: { length: 1 }, waiting: 250 })
    await lease.release()
    t.ok((await late).every((reader) => reader.fence > lease.fence))
    t.equal((await a.locks.inspect('k')).holders.length, 250)
  })

  t.test('readers behind a writer that gives up get in', async (t) => {
    const app = await backend.app(t)
    await app.locks.acquire('k', { shared: true })
    const writer = t.rejects(app.locks.acquire('k', { wait: 200 }), code('LOCK_BUSY'))
    const reader = app.locks.acquire('k', { shared: true, ttl: '1h' })
    await writer
    t.ok(await reader)
  })

  t.test('a lease that was waited for has its whole ttl', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const first = await a.locks.acquire('k')
    const next = b.locks.acquire('k', { ttl: '1s', renew: false })
    await sleep(900)
    const releasedAt = Date.now()
    await first.release()
    const lease = await next
    const [holder] = (await a.locks.inspect('k')).holders
    t.ok(holder.expiresAt >= releasedAt + 990, 'in the store')
    t.ok(lease.expiresAt >= releasedAt + 900 && lease.expiresAt <= holder.expiresAt + 10, 'and for its holder')
  })

  t.test('work that takes five times the ttl keeps everyone out', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    await a.locks.run('k', async (lease) => {
      await t.rejects(b.locks.acquire('k', { wait: 2500 }), code('LOCK_BUSY'))
      t.equal(lease.signal.aborted, false)
    }, { ttl: 500 })
  })

  t.test('a live waiter keeps its place for twenty times its ttl', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const first = await a.locks.acquire('k')
    const served = []
    const patient = b.locks.run('k', () => served.push('patient'), { ttl: 300, wait: Infinity })
    await waiting(a, 'k', 1)
    const later = a.locks.run('k', () => served.push('later'))
    await sleep(6000)
    await first.release()
    await Promise.all([patient, later])
    t.same(served, ['patient', 'later'])
  })

  t.test('a lease that is not renewed lapses, and the next waiter gets in by itself', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const first = await a.locks.acquire('k', { ttl: 300, renew: false })
    const { signal } = first
    const second = await b.locks.acquire('k', { ttl: '1h' })
    t.match(signal.reason, code('LOCK_LOST'), 'its holder knew first')
    await t.rejects(first.extend(), code('LOCK_LOST'))
    t.equal(await first.release(), false)
    t.match(await a.locks.inspect('k'), { holders: [{ fence: second.fence }] }, 'the old release freed nothing')
  })

  t.test('a signal that is read right after the process stood still has aborted, before any timer runs', async (t) => {
    const app = await backend.app(t, { locks: { ttl: 500 } })
    const signals = [(await app.locks.acquire('k')).signal, (await app.locks.acquire(['a', 'b'])).signal]
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500)
    t.equal(signals[0].aborted, true)
    t.throws(() => signals[1].throwIfAborted(), code('LOCK_LOST'))
  })

  t.test('a waiter hears of a holder whose lease is shorter than the one that it was told of', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const first = await a.locks.acquire('k', { ttl: '1h' })
    const brief = a.locks.acquire('k', { ttl: 500, renew: false })
    await waiting(a, 'k', 1)
    const last = b.locks.acquire('k', { ttl: '1h', wait: '10s' })
    await waiting(a, 'k', 2)
    await first.release()
    t.ok((await last).fence > (await brief).fence)
  })

  t.test('extend prolongs a lease and never shortens it', async (t) => {
    const app = await backend.app(t)
    for (const permits of [1, 2]) {
      const lease = await app.locks.acquire(permits, { ttl: '2s', renew: false, permits })
      await lease.extend('1 year')
      await lease.extend(1)
      const inMonths = Date.now() + 300 * 86_400_000
      t.ok(lease.expiresAt > inMonths && (await app.locks.inspect(permits)).holders[0].expiresAt > inMonths)
      await t.rejects(lease.extend('soon'), code('INVALID_OPTION'))
      await lease.release()
      await t.rejects(lease.extend(), code('LOCK_LOST'))
    }
  })

  t.test('maxHold aborts the signal, and run rejects once fn has settled', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const cause = new Error('stopped')
    const run = a.locks.run('k', async (lease) => {
      t.match(await aborted(lease.signal), { ...code('LOCK_LOST'), message: /maxHold/ })
      t.ok(await b.locks.acquire('k'), 'the lease lapses')
      throw cause
    }, { ttl: 300, maxHold: 500 })
    t.match(await run.catch((error) => error), { ...code('LOCK_LOST'), cause })
  })

  t.test('a handle restores the lease on any instance, and its first holder hears of the release', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    for (const permits of [1, 2]) {
      const lease = await a.locks.acquire('k\n{é}', { ttl: '1h', permits, owner: 'me' })
      const restored = await b.locks.restore(lease.handle)
      t.match(restored, { key: lease.key, fence: lease.fence, handle: lease.handle })
      await restored.extend('2h')
      t.equal(await restored.release(), true)
      t.match(await aborted(lease.signal), code('LOCK_LOST'))
      t.equal(await b.locks.restore(lease.handle), null)
    }
  })

  t.test('a handle that was made up restores nothing', async (t) => {
    const app = await backend.app(t)
    const { handle } = await app.locks.acquire('k')
    const changed = handle.slice(0, 30) + (handle[30] === 'A' ? 'B' : 'A') + handle.slice(31)
    for (const forged of ['', 'k', 'bnVsbA', changed, handle.slice(1), 'x'.repeat(1e6)])
      t.equal(await app.locks.restore(forged), null)
    await t.rejects(app.locks.restore(undefined), code('INVALID_ID'))
    t.notMatch(JSON.stringify(await app.locks.acquire('other')), /handle|ticket/, 'a logged lease shows no handle')
  })

  t.test('a signal cancels the wait with its reason and leaves nothing behind', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const reason = new Error('no longer needed')
    await t.rejects(a.locks.acquire('k', { signal: AbortSignal.abort(reason) }), reason)

    const early = new AbortController()
    const inFlight = a.locks.acquire('k', { signal: early.signal })
    early.abort(reason)
    await t.rejects(inFlight, reason)
    const lease = await a.locks.tryAcquire('k')
    t.ok(lease)

    const late = new AbortController()
    const waiter = b.locks.acquire('k', { signal: late.signal })
    // Asked of the waiter's own instance, so that the join has been answered too.
    await waiting(b, 'k', 1)
    late.abort(reason)
    await t.rejects(waiter, reason)
    t.equal((await b.locks.inspect('k')).waiting, 0)
  })

  t.test('when a waiter aborts just as it is granted, the lock passes on at once', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const first = await a.locks.acquire('k')
    const controller = new AbortController()
    const quitter = t.rejects(b.locks.acquire('k', { signal: controller.signal }), { name: 'AbortError' })
    await waiting(a, 'k', 1)
    const next = a.locks.acquire('k')
    await waiting(a, 'k', 2)
    const releasing = first.release()
    controller.abort()
    await Promise.all([releasing, quitter])
    t.ok(await next)
  })

  t.test('maxWaiters counts the waiters of all instances', async (t) => {
    const [a, b] = await backend.apps(t, 2, { locks: { maxWaiters: 2 } })
    const first = await a.locks.acquire('k')
    const runs = [a, b].map((app) => app.locks.run('k', () => {}))
    await waiting(a, 'k', 2)
    await t.rejects(b.locks.acquire('k'), { ...code('TOO_MANY_WAITERS'), statusCode: 503 })
    await first.release()
    await Promise.all(runs)
  })

  t.test('keys that look alike never collide, nor do equal keys of different plugins', async (t) => {
    const app = await backend.app(t)
    const keys = [
      'a:b', 'a', 'a:', ' a', 'A', '{x}', '{}', '}{', '__proto__', 'é', 'e\u0301', '😀', '\0', '"', '\\', 'fence',
      'x'.repeat(512)
    ]
    await app.quotas.take('a', { limit: 1, window: '1m' })
    const leases = await Promise.all(keys.map((key) => app.locks.tryAcquire(key)))
    t.same(leases.map((lease) => lease?.key), keys)
    t.same(await Promise.all(leases.map((lease) => lease.release())), keys.map(() => true))
  })

  t.test('bad keys and options are refused by name', async (t) => {
    const app = await backend.app(t)
    for (const key of ['', null, undefined, 1.5, 2 ** 53, true, {}, 'é'.repeat(257), '\ud800', [], [null]]) {
      await t.rejects(app.locks.acquire(key), { ...code('INVALID_ID'), statusCode: 400 })
    }
    for (const options of [
      { ttl: 0 },
      { ttl: Infinity },
      { wait: -1 },
      { permits: 0 },
      { renew: 'yes' },
      { signal: {} },
      { tll: 5 },
      { shared: true, permits: 2 }
    ]) {
      await t.rejects(app.locks.acquire('k', options), {
        ...code('INVALID_OPTION'),
        message: new RegExp(`"${Object.keys(options)[0]}"`)
      })
    }
    await t.rejects(app.locks.run('k', { ttl: 5 }), code('INVALID_OPTION'))
    t.same(await backend.keys(app), [])
  })
})
