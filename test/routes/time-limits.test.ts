import { once } from 'node:events'
import { connect as connectHttp2 } from 'node:http2'
import { connect } from 'node:net'
import { performance } from 'node:perf_hooks'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { titleRoutes } from '../../index.js'
import { behind } from '../../plugins/title-queue.js'
import { protocols } from '../guards/support.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'
import { ada, bob, eventsIn, routesSite, type RoutesSite, type Surroundings } from './site.js'
import { bareApp } from './support.js'

const LIMIT_MS = 400
const DAY_MS = 86_400_000
const POLL = '/check-access?userId=bob&titleId=A&wait=30d'
const EVENTS = '/title-events?userId=bob&titleId=A'

/** How many sleeps and streams the app has open. */
const waitsOf = ({ app }: Pick<RoutesSite, 'app'>): number => behind(app.titleQueue).queue.store.lifecycle.waits.size

type Server = NonNullable<Surroundings['server']>

const limits: Record<string, Surroundings> = {
  handlerTimeout: { server: { handlerTimeout: LIMIT_MS } },
  'handlerTimeout and a very long maxWait': { server: { handlerTimeout: LIMIT_MS }, routes: { maxWait: '30d' } },
  'a handlerTimeout from onRoute': {
    before: (app) => app.addHook('onRoute', (route) => { route.handlerTimeout = LIMIT_MS })
  },
  connectionTimeout: { server: { connectionTimeout: LIMIT_MS, http2SessionTimeout: LIMIT_MS } as Server },
  requestTimeout: {
    server: { requestTimeout: LIMIT_MS, http: { connectionsCheckingInterval: 20, headersTimeout: LIMIT_MS } } as Server
  }
}

for (const protocol of protocols) {
  for (const [name, surroundings] of Object.entries(limits)) {
    tap.test(`streams and long polls run their course under ${name}, over ${protocol}`, async (t) => {
      let arrived = 0
      const { app, call, ask } = await routesSite(t, protocol, {
        ...surroundings,
        after: (app) => app.addHook('preHandler', async () => void arrived++)
      })
      await listen(app)
      await app.titleQueue.request(ada)
      await app.titleQueue.request(bob)
      const poll = ask(POLL)
      const events = call({ method: 'GET', url: EVENTS })
      const changes = call({ method: 'GET', url: '/admin/events' })
      const all = Promise.all([poll, events, changes])
      await Promise.race([all, until(() => arrived === 3).then(() => sleep(2 * LIMIT_MS))])

      await app.titleQueue.release(ada)
      t.has(await poll, { statusCode: 200, json: { status: 'granted' } })
      await app.titleQueue.kick(bob)
      t.strictSame(eventsIn((await events).body).map(({ status }) => status), ['waiting', 'granted', 'none'])
      await app.close()
      t.ok(eventsIn((await changes).body).length > 1, 'the operators\' stream heard of a change after the limit')
    })
  }
}

tap.test('an idle connection is closed again once its long poll is over', async (t) => {
  const { app } = await routesSite(t, 'HTTP/2', { ...limits.connectionTimeout, routes: { maxWait: 2 * LIMIT_MS } })
  await app.titleQueue.request(ada)
  await app.titleQueue.request(bob)
  const session = connectHttp2(await listen(app))
  t.teardown(() => session.destroy())
  t.match(await text(session.request({ ':path': POLL })), /"waiting"/)
  await t.resolves(until(() => session.closed || session.destroyed))
})

tap.test('a stream and a long poll end before the longest handlerTimeout that a timer can hold', async (t) => {
  const { app } = await bareApp(t, { hold: '1y', idleTimeout: false })
  await app.register(titleRoutes, { user: 'trusted', heartbeat: 20, maxWait: '30d' })
  await app.titleQueue.request(ada)
  await app.titleQueue.request(bob)
  const poll = app.inject(POLL)
  let ended = 0
  poll.then(() => ended++)
  const events = await fetch(await listen(app) + EVENTS)
  events.text().catch(() => '').then(() => ended++)
  await until(() => waitsOf({ app }) >= 3)

  const realNow = performance.now.bind(performance)
  t.teardown(() => void Reflect.deleteProperty(performance, 'now'))
  performance.now = () => realNow() + 24.5 * DAY_MS
  await until(() => ended === 2)
  t.has((await poll).json(), { status: 'waiting' })
})

for (const url of [POLL, EVENTS, '/admin/events']) {
  tap.test(`${url.split('?')[0]} ends with its socket while it is queued behind another response`, async (t) => {
    const site = await routesSite(t, 'HTTP/1', { routes: { maxWait: '1h', heartbeat: '1h' } })
    const { app } = site
    app.get('/slow', () => {})
    const { port } = new URL(await listen(app))
    await app.titleQueue.request(ada)
    await app.titleQueue.request(bob)
    const before = waitsOf(site)

    const socket = connect(Number(port), '127.0.0.1')
    t.teardown(() => socket.destroy())
    await once(socket, 'connect')
    socket.write(['/slow', url].map((path) => `GET ${path} HTTP/1.1\r\nhost: localhost\r\n\r\n`).join(''))
    await until(() => waitsOf(site) > before)
    socket.destroy()
    await t.resolves(until(() => waitsOf(site) === before, 10_000))
  })
}
