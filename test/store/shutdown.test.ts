// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { deferred } from '../../core/common/promises.js'
import { aborted, code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'

eachBackend((t, backend) => {
  t.test('waiters get CLOSING, work can use helpers and later plugins, and then calls are refused', async (t) => {
    const events = []
    const app = await backend.app(t, {}, (app) =>
      app.addHook('onClose', async () => {
        events.push('database closed')
      })
    )
    const gate = deferred()
    const work = app.locks.run('k', async () => {
      await gate.promise
      await sleep(50)
      events.push(await app.locks.run('inner', () => 'work done'))
    })
    const waiter = app.locks.acquire('k')
    await until(async () => (await app.locks.inspect('k')).waiting === 1)
    const closing = app.close()
    await t.rejects(waiter, code('CLOSING'))
    gate.resolve()
    await Promise.all([closing, work])
    t.same(events, ['work done', 'database closed'])
    t.same(await backend.keys(app), [])
    await t.rejects(app.locks.acquire('k'), code('CLOSING'))
    await t.rejects(app.quotas.reset('k'), code('CLOSING'))
    t.equal((await app.coordination.health()).ok, false)
  })

  t.test('work past closeTimeout is aborted and lapses; only renewed leases are released', async (t) => {
    const app = await backend.app(t, { closeTimeout: 100 })
    const renewed = await app.locks.acquire('renewed')
    await app.locks.acquire('fixed', { renew: false })
    const started = deferred()
    const running = deferred()
    const gate = deferred()
    const work = app.locks.run('stuck', (lease) => {
      running.resolve()
      started.resolve(aborted(lease.signal))
      return gate.promise
    })
    await running.promise
    await app.close()
    t.match(await started.promise, code('CLOSING'))
    t.match(renewed.signal.reason, code('CLOSING'))
    t.equal(await renewed.release(), false)
    gate.resolve()
    await t.rejects(work, code('LOCK_LOST'))
    t.same((await backend.keys(app)).map((key) => key.split(':').pop()).sort(), ['fixed', 'stuck'])
  })
})
