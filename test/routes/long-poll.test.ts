import tap from 'tap'
import { titleRoutes } from '../../index.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'
import { bareApp, check, post, routesApp, userFromHeader } from './support.js'

const ada = { userId: 'ada', titleId: 'A' }
const bob = { userId: 'bob', titleId: 'A' }

tap.test('maxWait caps the wait', async (t) => {
  const app = await routesApp(t, { maxWait: 50, pollInterval: '2s' })
  await post(app, '/request-title', ada)
  await post(app, '/request-title', bob)
  t.has((await check(app, { ...bob, wait: '1h' })).json(), { status: 'waiting', pollAfterMs: 2000 })
})

tap.test('a user whose grant is near is asked back sooner', async (t) => {
  const app = await routesApp(t, { pollInterval: '5m' }, { hold: '1m' })
  await post(app, '/request-title', ada)
  await post(app, '/request-title', bob)
  const { pollAfterMs, estimatedWaitMs } = (await check(app, bob)).json()
  t.equal(pollAfterMs, estimatedWaitMs)
})

tap.test('a client that hangs up stops counting as present, and no error is logged', async (t) => {
  const { app, logged } = await bareApp(t, { idleTimeout: '1s' })
  let arrived = false
  app.addHook('preHandler', async () => { arrived = true })
  await app.register(titleRoutes, { user: userFromHeader })
  const url = await listen(app)
  await app.titleQueue.request(ada)
  await app.titleQueue.request(bob)

  const client = new AbortController()
  const poll = fetch(`${url}/check-access?titleId=A&wait=25s`, { headers: { 'x-user': 'bob' }, signal: client.signal })
  await until(() => arrived)
  client.abort()
  await t.rejects(poll)

  await until(async () => (await app.titleQueue.line('A')).length === 0)
  t.has(await app.titleQueue.check(bob), { reason: 'idle' })
  t.strictSame(logged, [])
})

tap.test('closing the app answers a long poll with the current status', async (t) => {
  const app = await routesApp(t)
  await post(app, '/request-title', ada)
  await post(app, '/request-title', bob)
  const poll = check(app, { ...bob, wait: '25s' })
  await check(app, { ...bob, wait: '50' })
  await app.close()
  t.has((await poll).json(), { status: 'waiting', position: 1 })
})
