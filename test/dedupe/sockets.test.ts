// backends: all
import { once } from 'node:events'
import { type ClientRequest, type IncomingMessage, request as send, type ServerResponse } from 'node:http'
import { connect as connectHttp2 } from 'node:http2'
import { PassThrough } from 'node:stream'
import { text } from 'node:stream/consumers'
import compress from '@fastify/compress'
import { Type } from '@sinclair/typebox'
import Fastify, { type FastifyInstance } from 'fastify'
import tap from 'tap'
import { dedupePlugin, type RouteOf, storePlugin } from '../../index.js'
import { createGuard } from '../../plugins/guard/index.js'
import { ignore } from '../../core/common/promises.js'
import { storeOf } from '../../plugins/store.js'
import { eachBackend } from '../support/backends.js'
import { listen } from '../support/listen.js'
import { code, duplicatesWait, Gate, post, sleep, until, verdict } from './helpers.js'

const kept = { scope: 'public', keep: '1h' } as const

interface Client {
  outgoing: ClientRequest
  /** Resolves once the server has noticed. */
  hangUp (): Promise<void>
}

/** Sends what `post(app, 'id')` sends, over a socket. */
async function connect (app: FastifyInstance): Promise<Client> {
  const outgoing = send(await listen(app), {
    method: 'POST',
    agent: false,
    headers: { 'idempotency-key': 'id', 'content-type': 'application/json' }
  })
  outgoing.on('error', ignore).end('{}')
  const [, response] = await once(app.server, 'request') as [IncomingMessage, ServerResponse]
  return {
    outgoing,
    async hangUp () {
      outgoing.destroy()
      await once(response, 'close')
    }
  }
}

async function responseTo ({ outgoing }: Client): Promise<IncomingMessage> {
  const [response] = await once(outgoing, 'response') as [IncomingMessage]
  return response.on('error', ignore)
}

eachBackend((t, backend) => {
  for (const body of ['done', undefined]) {
    t.test(`work whose client hung up keeps its claim, and its result of ${body} is shared`, async (t) => {
      const gate = new Gate()
      const [a, b] = await backend.apps(t, 2, {}, (app) => {
        app.post('/', { preHandler: app.dedupe.share({ scope: 'public' }) }, () => gate.pass().then(() => body))
      })
      const client = await connect(a)
      await gate.entered()
      await client.hangUp()
      const duplicate = post(b, 'id')
      await duplicatesWait(b, a, 1)
      gate.open()
      t.same([verdict(await duplicate), (await duplicate).body, gate.runs], ['200', body ?? '', 1])
    })
  }

  t.test('a duplicate that hangs up leaves the line, and another takes over from a refused request', async (t) => {
    const gate = new Gate()
    let runs = 0
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.post('/', {
        preHandler: [app.dedupe.share(kept), async () => {
          if (await gate.pass() === 1) throw new Error('refused')
        }]
      }, async () => ++runs)
    })
    const refused = post(a, 'id')
    await gate.entered()
    const client = await connect(b)
    await duplicatesWait(b, a, 1)
    await client.hangUp()
    await duplicatesWait(b, a, 0)
    const patient = post(b, 'id')
    await duplicatesWait(b, a, 1)
    gate.open()
    t.same([verdict(await refused), (await patient).body, gate.runs], ['500', '1', 2])
  })

  t.test('a stream is not delayed, and is recorded to its end after its client left', async (t) => {
    const source = new PassThrough()
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.post('/', { preHandler: app.dedupe.share(kept) }, async () => source)
    })
    source.write('one ')
    const client = await connect(a)
    t.equal(String(await once(await responseTo(client), 'data')), 'one ')
    await client.hangUp()
    source.end('two'.repeat(50_000))
    t.equal((await post(b, 'id')).body, `one ${'two'.repeat(50_000)}`)
  })

  t.test('a stream that breaks gives its duplicates an error', async (t) => {
    const source = new PassThrough()
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.post('/', { preHandler: app.dedupe.share({ scope: 'public' }) }, async () => source)
    })
    source.write('one')
    await responseTo(await connect(a))
    const duplicate = post(b, 'id')
    await duplicatesWait(b, a, 1)
    source.destroy(new Error('disk failed'))
    t.equal(verdict(await duplicate), '409 NOT_REPLAYABLE')
  })
})

async function memoryApp (closeTimeout = 10_000): Promise<FastifyInstance> {
  const app = Fastify()
  await app.register(storePlugin, { redis: false, closeTimeout })
  await app.register(dedupePlugin)
  return app
}

for (const kind of ['text', 'stream', 'stream of known length']) {
  tap.test(`the last byte of a ${kind} waits for the guards, the last guard first`, async (t) => {
    const app = await memoryApp()
    t.teardown(() => app.close())
    const events: string[] = []
    const step = (event: string) => () => sleep(30).then(() => events.push(event))
    const guard = (name: string) => createGuard(storeOf(app, 'test').store.lifecycle, (_request, _reply, guarded) => {
      guarded.add({ onResponse: step(`${name} response`), onEnd: step(`${name} end`) })
    })
    app.post('/', { preHandler: [guard('outer'), guard('inner')] }, async (_request, reply) => {
      if (kind === 'stream of known length') reply.header('content-length', 4)
      return reply.send(kind === 'text' ? 'body' : new PassThrough().end('body'))
    })
    events.push(await text(await responseTo(await connect(app))))
    t.same(events, ['inner response', 'inner end', 'outer response', 'outer end', 'body'])
  })
}

tap.test('a guard covers a route declared before the plugin loaded, and a child with its own store', async (t) => {
  const app = Fastify()
  t.teardown(() => app.close())
  let runs = 0
  app.post('/', async (_request, reply) => void reply.send(++runs))
  await app.register(storePlugin, { redis: false }).register(dedupePlugin, kept)
  await app.register(async (child) => {
    await child.register(storePlugin, { redis: false }).register(dedupePlugin, kept)
    child.post('/child', { preHandler: child.dedupe.share() }, async () => ++runs)
  })
  app.addHook('preHandler', app.dedupe.share())
  const bodies = []
  for (const url of ['/', '/', '/child', '/child']) bodies.push((await post(app, 'id', { url })).body)
  t.same(bodies, ['1', '1', '2', '2'])
})

tap.test('close waits for a handler whose client left', async (t) => {
  const app = await memoryApp()
  const gate = new Gate()
  const events: string[] = []
  app.post('/', { preHandler: app.dedupe.reject() }, () => gate.pass().then(() => events.push('handler')))
  const client = await connect(app)
  await gate.entered()
  await client.hangUp()
  const closed = app.close().then(() => events.push('closed'))
  await sleep(100)
  gate.open()
  await closed
  t.same(events, ['handler', 'closed'])
})

tap.test('at closeTimeout the signal aborts, and a handler that never ends does not hold close', async (t) => {
  const app = await memoryApp(50)
  let signal: AbortSignal | undefined
  app.post('/', { preHandler: app.dedupe.reject() }, ({ dedupe }) => {
    signal = dedupe?.signal
    return new Promise(ignore)
  })
  await connect(app)
  await until(() => signal)
  await app.close()
  t.match(signal?.reason, code('CLOSING'))
})

tap.test('a replay is shaped once by earlier hooks, and compressed for its own client', async (t) => {
  const app = Fastify()
  t.teardown(() => app.close())
  app.addHook('onSend', async (_request, _reply, payload) => `[${String(payload)}]`)
  await app.register(storePlugin, { redis: false }).register(dedupePlugin).register(compress, { threshold: 0 })
  app.post('/', { preHandler: app.dedupe.share(kept) }, async () => 'body')
  t.equal((await post(app, 'id', { headers: { 'accept-encoding': 'gzip' } })).headers['content-encoding'], 'gzip')
  const replay = await post(app, 'id')
  t.strictSame([replay.body, replay.headers['content-encoding']], ['[body]', undefined])
})

tap.test('over HTTP/2, the empty response to a cancelled request is kept', async (t) => {
  const app = Fastify({ http2: true })
  await app.register(storePlugin, { redis: false }).register(dedupePlugin)
  const gate = new Gate()
  const schema = { querystring: Type.Object({ id: Type.Integer() }) }
  let cancelled: Promise<unknown> | undefined
  app.get(
    '/',
    { schema, preHandler: app.dedupe.share<RouteOf<typeof schema>>({ ...kept, id: ({ query }) => query.id }) },
    async (_request, reply) => {
      cancelled = once(reply.code(201).raw, 'close')
      await gate.pass()
    }
  )
  const session = connectHttp2(await app.listen({ host: '127.0.0.1', port: 0 }))
  t.teardown(() => {
    session.destroy()
    return app.close()
  })
  const first = session.request({ ':path': '/?id=1' })
  await gate.entered()
  first.destroy()
  await cancelled
  gate.open()
  const [headers] = await once(session.request({ ':path': '/?id=1' }), 'response')
  t.same([headers[':status'], headers['idempotent-replayed'], gate.runs], [201, 'true', 1])
})
