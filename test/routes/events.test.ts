// backends: all
import { once } from 'node:events'
import { get, type IncomingMessage } from 'node:http'
import { connect } from 'node:http2'
import compress from '@fastify/compress'
import cors from '@fastify/cors'
import Fastify from 'fastify'
import tap, { type Test } from 'tap'
import coordination, { titleRoutes } from '../../index.js'
import { eachBackend } from '../support/backends.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'
import { bareApp, routesApp, userFromHeader } from './support.js'

const ada = { userId: 'ada', titleId: 'A' }
const bob = { userId: 'bob', titleId: 'A' }

async function open (t: Test, origin: string, query: Record<string, string>, headers = {}) {
  const request = get(`${origin}/title-events?${new URLSearchParams(query)}`, { headers })
  t.teardown(() => request.destroy())
  const [response] = await once(request, 'response') as [IncomingMessage]
  let text = ''
  response.on('error', () => {}).setEncoding('utf8').on('data', (chunk) => { text += chunk })
  const events = () => Array.from(text.matchAll(/^data: (.*)\n\n/gm), ([, json]) => JSON.parse(json))
  return {
    response,
    events,
    text: () => text,
    event: (index: number) => until(() => events()[index]),
    ended: () => until(() => response.complete)
  }
}

eachBackend((t, backend) => {
  t.test('a client on one instance hears of each change made on another, until the turn ends', async (t) => {
    const [a, b] = await backend.apps(t, 2, { titleQueue: { hold: '1h', maxHold: '3h' } }, (app) =>
      app.register(titleRoutes, { user: 'trusted' })
    )
    await a.titleQueue.request(ada)
    await a.titleQueue.request(bob)
    const stream = await open(t, await listen(b), bob)
    t.has(await stream.event(0), { status: 'waiting', position: 1, currentHolder: 'ada' })

    await a.titleQueue.release(ada)
    const grant = await stream.event(1)
    t.has(grant, { status: 'granted', titleId: 'A' })
    await a.titleQueue.extend(bob)
    t.has(await stream.event(2), { fence: grant.fence, expiresAt: grant.expiresAt + 3_600_000 })
    await a.titleQueue.kick(bob)
    await stream.ended()
    t.strictSame(stream.events().slice(3), [{ status: 'none', titleId: 'A', reason: 'kicked' }])
  })
})

tap.test('a refusal is an ordinary response, and the holder stays hidden', async (t) => {
  const app = await routesApp(t, { user: userFromHeader }, { titles: ['A'] })
  const refusal = async (query: string, headers = {}) =>
    (await app.inject({ url: `/title-events?${query}`, headers })).json().statusCode
  t.equal(await refusal('titleId=A'), 401)
  t.equal(await refusal('titleId=A&userId=ada', { 'x-user': 'bob' }), 403)
  t.equal(await refusal('titleId=B', { 'x-user': 'bob' }), 404)
  t.equal(await refusal('', { 'x-user': 'bob' }), 400)

  await app.titleQueue.request(ada)
  await app.titleQueue.request(bob)
  const stream = await open(t, await listen(app), { titleId: 'A' }, { 'x-user': 'bob' })
  t.has(await stream.event(0), { status: 'waiting', currentHolder: null })
})

tap.test('events and heartbeats arrive as they happen beside CORS and compression, with IDs intact', async (t) => {
  const { app } = await bareApp(t)
  await app.register(cors, { origin: 'https://app.example' })
  await app.register(compress, { threshold: 0 })
  await app.register(titleRoutes, { user: 'trusted', heartbeat: 20 })
  const turn = { userId: 'ada', titleId: 'A\n\ndata: é' }
  await app.titleQueue.request(turn)

  const stream = await open(t, await listen(app), turn, {
    'accept-encoding': 'gzip, br',
    origin: 'https://app.example'
  })
  t.has(stream.response.headers, {
    'content-type': 'text/event-stream; charset=utf-8',
    'cache-control': 'no-store',
    'access-control-allow-origin': 'https://app.example'
  })
  await until(() => stream.text().endsWith(':\n\n:\n\n:\n\n'))
  await app.titleQueue.release(turn)
  await stream.ended()
  t.strictSame(
    stream.events().map(({ status, titleId }) => [status, titleId]),
    [
      ['granted', turn.titleId],
      ['none', turn.titleId]
    ]
  )
})

tap.test('a client that hangs up stops counting as present, and nothing is logged', async (t) => {
  const { app, logged } = await bareApp(t, { idleTimeout: '1s' })
  await app.register(titleRoutes, { user: userFromHeader })
  const origin = await listen(app)
  await app.titleQueue.request(ada)
  await app.titleQueue.request(bob)
  const stream = await open(t, origin, bob, { 'x-user': 'bob' })
  stream.response.destroy()

  await until(async () => (await app.titleQueue.line('A')).length === 0)
  t.has(await app.titleQueue.check(bob), { reason: 'idle' })
  t.strictSame(logged, [])
})

/** A stream whose socket takes nothing more, as that of a client that has stopped reading, and 2,000 changes for it. */
async function stuckStream (t: Test, heartbeat: string) {
  const app = Fastify()
  t.teardown(() => app.close())
  await app.register(coordination, { redis: false, titleQueue: { hold: '1h', maxHold: '1y' } })
  await app.register(titleRoutes, { user: 'trusted', heartbeat })
  await app.titleQueue.request(ada)
  const origin = await listen(app)
  const [[socket], stream] = await Promise.all([once(app.server, 'connection'), open(t, origin, ada)])
  await stream.event(0)
  // Node uncorks a socket by one level around each write.
  socket.cork()
  socket.uncork = () => {}
  let last
  for (let i = 0; i < 2000; i++) {
    last = await app.titleQueue.extend(ada)
    await new Promise(setImmediate)
  }
  return { app, socket, stream, last }
}

tap.test('nothing piles up behind a slow client, which skips to the latest status', async (t) => {
  const { socket, stream, last } = await stuckStream(t, '1h')
  t.ok(socket.writableLength < socket.writableHighWaterMark + 1000)
  delete socket.uncork
  while (socket.writableCorked > 0) socket.uncork()
  await until(() => stream.events().at(-1).expiresAt === last.expiresAt)
  t.ok(stream.events().length < 1000)
})

tap.test('a client that stays stuck is disconnected', async (t) => {
  const { socket } = await stuckStream(t, '50ms')
  t.ok(await until(() => socket.destroyed))
})

tap.test('closing the app ends streams, and waits for no client', async (t) => {
  const { app, socket } = await stuckStream(t, '1h')
  const reading = await open(t, app.listeningOrigin, ada, { connection: 'keep-alive' })
  await app.close()
  t.ok(await reading.ended())
  t.ok(socket.destroyed)
})

tap.test('events are served over HTTP/2', async (t) => {
  const app = Fastify({ http2: true })
  await app.register(coordination, { redis: false })
  await app.register(titleRoutes, { user: 'trusted' })
  await app.titleQueue.request(ada)
  const session = connect(await app.listen({ host: '127.0.0.1', port: 0 }))
  t.teardown(() => {
    session.destroy()
    return app.close()
  })
  const stream = session.request({ ':path': '/title-events?userId=ada&titleId=A' }).setEncoding('utf8')
  stream.once('data', () => app.titleQueue.kick(ada))
  let text = ''
  await once(stream.on('data', (chunk) => { text += chunk }), 'end')
  t.match(text, /^data: .*"granted".*\n\ndata: .*"kicked".*\n\n$/)
})
