import { once } from 'node:events'
import { get } from 'node:http'
import t from 'tap'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'
import { routesApp, userFromHeader } from './support.js'

async function start (t, options) {
  const app = await routesApp(t, { user: userFromHeader, rateLimit: false, ...options }, { hold: '1h' })
  const origin = await listen(app)
  async function open (user, path) {
    const request = get(origin + path, { headers: { 'x-user': user } }).on('error', () => {})
    t.teardown(() => request.destroy())
    const [response] = await once(request, 'response')
    return { status: response.on('error', () => {}).statusCode, headers: response.headers, request }
  }
  return { app, open }
}

t.test('one turn has 20 streams at most, and one that closes makes room', async (t) => {
  const { app, open } = await start(t, { turnIds: true })
  for (const userId of ['ada', 'eve']) await app.titleQueue.request({ userId, titleId: 'A' })
  const streams = await Promise.all(Array.from({ length: 30 }, () => open('eve', '/title-events?titleId=A')))
  t.same([200, 429].map((wanted) => streams.filter(({ status }) => status === wanted).length), [20, 10])
  t.has(streams.find(({ status }) => status === 429).headers, { 'retry-after': '5' })
  t.has(await open('ada', '/title-events?titleId=A'), { status: 200 })
  streams.find(({ status }) => status === 200).request.destroy()
  t.ok(await until(async () => (await open('eve', '/title-events?titleId=A')).status === 200))
})

t.test('streams and long polls count together for a user, who can still check and learn of a grant', async (t) => {
  const { app, open } = await start(t, { maxStreams: 2 })
  for (const titleId of ['A', 'B']) await app.titleQueue.request({ userId: 'ada', titleId })
  for (const titleId of ['A', 'B', 'C']) await app.titleQueue.request({ userId: 'eve', titleId })
  await open('eve', '/title-events?titleId=A')
  const polls = [1, 2].map(() => open('eve', '/check-access?titleId=B&wait=20s'))
  t.has(await Promise.race(polls), { status: 429 })
  t.has(await open('eve', '/title-events?titleId=C'), { status: 429 })
  t.has(await open('eve', '/check-access?titleId=A'), { status: 200 })
  t.has(await open('eve', '/check-access?titleId=C&wait=20s'), { status: 200 })
  await app.titleQueue.release({ userId: 'ada', titleId: 'B' })
  t.same((await Promise.all(polls)).map(({ status }) => status).sort(), [200, 429])
})
