// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { deferred } from '../../core/common/promises.js'
import { aborted, code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'

const holders = async (app, key) => (await app.locks.inspect(key)).holders.length

eachBackend((t, backend) => {
  t.test('[a, b] against [b, a], many times, neither deadlocks nor overlaps', async (t) => {
    const apps = await backend.apps(t, 2)
    let inside = 0
    let most = 0
    await Promise.all(
      Array.from({ length: 100 }, (_, i) =>
        apps[i % 2].locks.run(i % 3 === 0 ? ['a', 'b'] : ['b', 'a'], async () => {
          most = Math.max(most, ++inside)
          await sleep(1)
          inside--
        })
      )
    )
    t.equal(most, 1)
    t.same(await backend.keys(apps[0]), [])
  })

  t.test('repeats collapse, and the set extends and releases as one', async (t) => {
    const app = await backend.app(t)
    const set = await app.locks.acquire(['b', 7, 'b', '7'])
    t.same([...set.leases.keys()], ['7', 'b'])
    await set.extend('1h')
    t.ok(set.leases.get(7).expiresAt > Date.now() + 3_000_000)
    t.equal(await set.release(), true)
    t.equal(await set.release(), false)
    t.same(await backend.keys(app), [])
  })

  t.test('a set that cannot be completed is given back whole', async (t) => {
    const app = await backend.app(t)
    await app.locks.acquire('c')
    const free = async () => t.same([await holders(app, 'a'), await holders(app, 'b')], [0, 0])
    t.equal(await app.locks.tryAcquire(['a', 'b', 'c']), null)
    await free()
    await t.rejects(app.locks.acquire(['a', 'b', 'c'], { wait: 50 }), code('LOCK_BUSY'))
    await free()
    await t.rejects(app.locks.acquire(['a', 'b', 'c'], { signal: AbortSignal.timeout(50) }), { name: 'TimeoutError' })
    await free()
    await t.rejects(app.locks.acquire(Array.from({ length: 1001 }, (_, i) => i)), {
      ...code('INVALID_ID'),
      message: /1000/
    })
  })

  t.test('the first key does not lapse during the wait for the last, even with renew: false', async (t) => {
    const app = await backend.app(t)
    const last = await app.locks.acquire('b')
    const gathering = app.locks.acquire(['a', 'b'], { ttl: 500, renew: false })
    await sleep(1200)
    await last.release()
    const { signal } = await gathering
    t.equal(signal.aborted, false)
    t.match(await aborted(signal), code('LOCK_LOST'), 'from the grant on it is not renewed')
  })

  t.test('losing one key aborts the set, and run rejects', async (t) => {
    const app = await backend.app(t)
    await t.rejects(app.locks.run(['a', 'b'], async ({ leases, signal }) => {
      await (await app.locks.restore(leases.get('b').handle)).release()
      await aborted(signal)
    }), { ...code('LOCK_LOST'), cause: { message: /"b"/ } })
    t.equal(await holders(app, 'a'), 0)
  })

  t.test('a guard holds an array of keys', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      app.get('/', { preHandler: app.locks.guard({ key: () => ['b', 'a'] }) }, async (request) => [
        ...request.leases.keys()
      ])
    })
    t.same((await app.inject('/')).json(), ['a', 'b'])
    t.same(await backend.keys(app), [])
  })

  t.test('await using releases a lease and a set, also when the block throws', async (t) => {
    const app = await backend.app(t)
    await t.rejects(async () => {
      await using lease = await app.locks.acquire('a')
      await using set = await app.locks.acquire(['b', 'c'])
      throw new Error(`${lease.key} and ${set.leases.size} more`)
    }, { message: 'a and 2 more' })
    t.ok(await app.locks.tryAcquire(['a', 'b', 'c']))
  })

  t.test('stop waits for the leader, keeps its lease meanwhile, and then hands over', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const events = []
    const leader = (name) => async ({ signal }) => {
      events.push(`${name} leads`)
      await aborted(signal)
      await sleep(900)
      events.push(`${name} is done`)
    }
    const first = a.locks.lead('k', leader('first'), { ttl: 400 })
    await until(() => events.length === 1)
    const second = b.locks.lead('k', leader('second'), { ttl: '1h' })
    await first.stop()
    await until(() => events.length === 3)
    await b.close()
    await second.stop()
    t.same(events, ['first leads', 'first is done', 'second leads', 'second is done'])
    t.same(await backend.keys(a), [])
  })

  t.test('a leader stands again after it ends, throws or loses the lease', async (t) => {
    const app = await backend.app(t)
    const fences = []
    const fourth = deferred()
    const terms = [
      () => {},
      () => { throw new Error('failed') },
      async (lease) => {
        await (await app.locks.restore(lease.handle)).release()
        await aborted(lease.signal)
      },
      () => fourth.resolve()
    ]
    const leadership = app.locks.lead('k', (lease) => terms[fences.push(lease.fence) - 1](lease), { ttl: 300 })
    await fourth.promise
    await leadership.stop()
    t.same(fences, [...new Set(fences)].sort())
    t.equal(fences.length, 4)
  })

  t.test('a candidate that is stopped leaves the line and never leads', async (t) => {
    const app = await backend.app(t)
    const lease = await app.locks.acquire('k')
    const leadership = app.locks.lead('k', () => t.fail('it led'))
    await until(async () => (await app.locks.inspect('k')).waiting === 1)
    await leadership.stop()
    await lease.release()
    t.same(await app.locks.inspect('k'), { holders: [], waiting: 0 })
  })
})
