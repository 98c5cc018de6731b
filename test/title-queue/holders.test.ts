// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { aborted, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { brief, code, ended, granted, requestAll, turn } from './support.js'

eachBackend((t, backend) => {
  t.test('a holder who stops checking is dropped, and an open watch does not count', async (t) => {
    const [a, b] = await backend.apps(t, 2, { titleQueue: { holderIdleTimeout: 600, hold: '1m' } })
    t.has(await a.titleQueue.request(turn('u1')), { status: 'granted', idleTimeoutMs: 600 })
    await requestAll(a.titleQueue, 'u2')
    const seen = []
    for await (const status of b.titleQueue.watch(turn('u1'))) seen.push(brief(status))
    t.same(seen, ['granted', 'idle'])
    t.ok(await granted(b.titleQueue, turn('u2')))
  })

  t.test('checks keep a hold, and run makes them by itself', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { holderIdleTimeout: 1000, capacity: 3 } })
    await requestAll(queue, 'silent', 'checks')
    const checks = []
    const checking = setInterval(() => checks.push(queue.check(turn('checks'))), 100)
    t.teardown(() => clearInterval(checking))
    await queue.run(turn('runs'), async ({ signal }) => {
      t.equal(await ended(queue, turn('silent')), 'idle')
      await sleep(1200)
      t.same([signal.aborted, (await queue.list()).titles[0].holders.length], [false, 2])
    })
    clearInterval(checking)
    await Promise.all(checks)
  })

  t.test('after a hold, its user must wait out the cooldown for that title alone', async (t) => {
    const [a, b] = await backend.apps(t, 2, { titleQueue: { cooldown: 1500 } })
    await requestAll(a.titleQueue, 'u1', 'u2')
    await a.titleQueue.release(turn('u2'))
    await a.titleQueue.release(turn('u1'))
    const error = await b.titleQueue.request({ ...turn('u1'), turnId: 'other' }).catch((thrown) => thrown)
    t.has(error, { ...code('COOLDOWN'), statusCode: 409 })
    t.ok(error.retryAfterMs > 0 && error.retryAfterMs <= 1500)
    t.has(await b.titleQueue.request(turn('u1', 'B')), { status: 'granted' })
    t.has(await b.titleQueue.request(turn('u2')), { status: 'granted' }, 'a turn that only waited has none')
    await sleep(error.retryAfterMs + 5)
    t.has(await b.titleQueue.request(turn('u1')), { position: 1 })
  })
})

tap.test('a run that cannot reach Redis gives its hold up before the next holder gets it', async (t) => {
  const { victim, rival, proxy } = await startRivals(t, { titleQueue: { holderIdleTimeout: 1500 }, storeTimeout: 500 })
  let held
  const run = victim.titleQueue.run(turn('u1'), ({ signal }) => aborted(held = signal))
  const refused = t.rejects(run, { ...code('TURN_ENDED'), reason: 'idle' })
  await until(() => held)
  proxy.blackHole()
  t.equal(await rival.titleQueue.run(turn('u2'), () => held.aborted), true)
  await refused
})

tap.test('a hold whose request was reported as failed starts no cooldown', async (t) => {
  const { victim, rival, proxy } = await startRivals(t, { titleQueue: { cooldown: '1h' }, storeTimeout: 500 })
  await victim.titleQueue.list()
  proxy.delay(300)
  await t.rejects(victim.titleQueue.request(turn('u1')), code('STORE_UNAVAILABLE'))
  proxy.restore()
  await until(async () => (await rival.titleQueue.check(turn('u1'))).reason === 'cancelled')
  t.has(await rival.titleQueue.request(turn('u1')), { status: 'granted' })
})
