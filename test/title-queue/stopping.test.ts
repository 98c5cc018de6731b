// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { deferred } from '../../core/common/promises.js'
import { titleRoutes } from '../../index.js'
import { aborted } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { briefs, code, granted, lab, turn, unitStates } from './support.js'

/** A `run` of u1 whose work goes on, whatever its signal says, until `stop` is called. */
async function startJob (queue) {
  const [started, stopped] = [deferred(), deferred()]
  const result = queue.run(turn('u1'), (hold) => {
    started.resolve(hold)
    return stopped.promise
  }).catch((error) => error)
  return { ...await started.promise, stop: stopped.resolve, result }
}

eachBackend((t, backend) => {
  const endings = {
    kicked: [{}, (queue, fence) => queue.kick({ ...turn('u1'), fence })],
    released: [{}, (queue) => queue.release(turn('u1'))],
    expired: [{ hold: 400 }, () => {}]
  }
  for (const [reason, [options, end]] of Object.entries(endings)) {
    t.test(`a job that is ${reason} ends, and then comes the cleanup, and then the next turn`, async (t) => {
      const { queue, other, cleanups } = await lab(t, backend, { stopTimeout: '1h', ...options })
      const job = await startJob(queue)
      await other.request(turn('u2'))
      await end(other, job.fence)
      await aborted(job.signal)
      await until(async () => String(await unitStates(other)) === 'p1 stopping')
      t.equal(await other.kick({ ...turn('u1'), fence: job.fence }), 'none')
      t.equal(await other.release({ ...turn('u3'), fence: job.fence }), 'none')
      t.same([await briefs(other, 'u1', 'u2'), await unitStates(other)], [[reason, '#1'], ['p1 stopping']])
      t.same(cleanups.started, [])

      job.stop()
      t.has(await job.result, { ...code('TURN_ENDED'), reason })
      const cleanup = await cleanups.next()
      t.has(cleanup, { userId: 'u1', unit: 'p1', reason })
      cleanup.resolve()
      t.has(await granted(other, turn('u2')), { unit: 'p1' })
    })
  }

  t.test('a title with no units or cleanup keeps the seat too, and a user who polls loses it at once', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { stopTimeout: '1h' } })
    const job = await startJob(queue)
    for (const user of ['u2', 'u3']) await queue.request(turn(user))
    await queue.kick(turn('u1'))
    t.same(await briefs(queue, 'u1', 'u2'), ['kicked', '#1'])
    job.stop()
    await job.result
    t.notOk('stopTimeoutMs' in await granted(queue, turn('u2')))
    await queue.kick(turn('u2'))
    t.same(await briefs(queue, 'u3'), ['granted'])
  })

  t.test('a job that never stops delays the line by stopTimeout, counted from the end of its hold', async (t) => {
    const titleQueue = { hold: 300, stopTimeout: 500, history: '1h' }
    const { titleQueue: queue } = await backend.app(t, { titleQueue })
    const job = await startJob(queue)
    await queue.request(turn('u2'))
    const grantTo = async (userId) => (await queue.history({ userId })).find(({ type }) => type === 'granted')
    const waited = (await until(() => grantTo('u2'))).at - (await grantTo('u1')).expiresAt
    t.ok(waited >= 500 && waited < 1500, `${waited} ms`)
    job.stop()
    await job.result
  })

  t.test('a run that is kicked before it has heard of its grant frees the seat', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { stopTimeout: '1h' } })
    await queue.request(turn('u0'))
    const result = queue.run(turn('u1'), ({ signal }) => aborted(signal)).catch((error) => error)
    await until(async () => (await queue.line('A')).length === 1)
    await sleep(50)
    await Promise.all([queue.request(turn('u2')), queue.release(turn('u0')), queue.kick(turn('u1'))])
    t.has(await result, { reason: 'kicked' })
    t.ok(await granted(queue, turn('u2')))
  })

  t.test('over HTTP, a working holder that goes idle keeps its unit until it releases with the fence', async (t) => {
    const titleQueue = { units: { A: ['p1'] }, holderIdleTimeout: 300 }
    const app = await backend.app(t, { titleQueue }, (app) => app.register(titleRoutes, { user: 'trusted' }))
    const post = (url, body) => app.inject({ method: 'POST', url, body: { ...turn('u1'), ...body } })
    t.equal((await post('/request-title', { working: 'soon' })).statusCode, 400)
    const { fence, stopTimeoutMs } = (await post('/request-title', { working: true })).json().turn
    t.equal(stopTimeoutMs, 15_000)
    await until(async () => String(await unitStates(app.titleQueue)) === 'p1 stopping')
    await post('/abort-title', {})
    t.same([await briefs(app.titleQueue, 'u1'), await unitStates(app.titleQueue)], [['idle'], ['p1 stopping']])
    t.has((await post('/abort-title', { fence })).json(), { status: 'none' })
    t.same(await unitStates(app.titleQueue), ['p1 free'])
  })
})
