// backends: all
import { Readable } from 'node:stream'
import type { FastifyReply, RouteHandlerMethod } from 'fastify'
import { eachBackend } from '../support/backends.js'
import { duplicatesWait, Gate, post, until, verdict } from './helpers.js'

const kept = { scope: 'public', keep: '1h' } as const
const binary = Buffer.from([0, 255, 10, 200])

const responses: Record<string, RouteHandlerMethod> = {
  json: async (_request, reply) => reply.code(201).header('x-order', 'é1').send({ text: 'a\n😀' }),
  text: () => 'plain',
  long: async () => 'é'.repeat(100_000),
  buffer: async () => binary,
  'Node stream': async () => Readable.from([binary, 'two']),
  'stream of known length': async (_request, reply) =>
    reply.header('content-length', 8).send(Readable.from([binary, binary])),
  'stream sent without return': async (_request, reply) => void reply.send(Readable.from(['one', 'two'])),
  'stream that fails at once': async () =>
    new Readable({
      read () {
        this.destroy(new Error('no file'))
      }
    }),
  'web stream': async () => new Blob([binary]).stream(),
  Response: async () => new Response('web', { status: 202, headers: { 'x-order': '2' } }),
  'empty Response': async () => new Response(null, { status: 204, headers: { 'x-order': '3' } }),
  redirect: (_request, reply) => reply.redirect('/next', 303),
  empty: async (_request, reply) => void reply.code(204).send(),
  callback: (_request, reply) => void setImmediate(() => reply.send({ late: true })),
  error: async () => {
    throw Object.assign(new Error('declined'), { statusCode: 402 })
  }
}

eachBackend((t, backend) => {
  t.test('every kind of response is what it is without a guard, and is replayed so', async (t) => {
    let runs = 0
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      for (const [index, handler] of Object.values(responses).entries()) {
        app.post(`/bare/${index}`, handler)
        app.post(`/${index}`, { preHandler: [app.dedupe.reject(kept), async () => void runs++] }, handler)
      }
    })
    for (const [index, kind] of Object.keys(responses).entries()) {
      const [first, replay, bare] = [
        await post(a, 'id', { url: `/${index}` }),
        await post(b, 'id', { url: `/${index}` }),
        await post(a, 'id', { url: `/bare/${index}` })
      ]
      const view = ({ statusCode, rawPayload, headers }: typeof first): unknown[] => [
        statusCode,
        rawPayload,
        headers['content-type'],
        headers['x-order'],
        headers.location
      ]
      if (kind === 'stream sent without return') t.equal(first.body, 'onetwo')
      else t.strictSame(view(first), view(bare), `${kind}: first`)
      t.strictSame(view(replay), view(first), `${kind}: replay`)
      t.same(
        [first.headers['idempotent-replayed'], replay.headers['idempotent-replayed'], runs],
        [undefined, 'true', index + 1]
      )
    }
  })

  t.test('20 equal requests at once over three instances run the handler once', async (t) => {
    const gate = new Gate()
    let arrived = 0
    const apps = await backend.apps(t, 3, {}, (app) => {
      app.post('/', { onRequest: async () => void arrived++, preHandler: app.dedupe.share(kept) }, async () => ({
        run: await gate.pass()
      }))
    })
    const answers = Array.from({ length: 20 }, (_, index) => post(apps[index % 3] ?? apps[0], 'id'))
    await until(() => arrived === 20)
    await gate.entered()
    gate.open()
    t.same(new Set((await Promise.all(answers)).map(({ body }) => body)), new Set(['{"run":1}']))
    t.equal(gate.runs, 1)
  })

  t.test('with keep 0 a waiter shares, and the next request runs again', async (t) => {
    const gate = new Gate()
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.get(
        '/process',
        {
          preHandler: app.dedupe.share<{ Querystring: { id: string } }>({
            id: async ({ query }) => query.id,
            scope: 'public'
          })
        },
        gate.pass
      )
    })
    const first = a.inject('/process?id=1').then(({ body }) => body)
    await gate.entered()
    const second = b.inject('/process?id=1').then(({ body }) => body)
    await duplicatesWait(b, a, 1)
    gate.open()
    t.same([await first, await second], ['1', '1'])
    for (let run = 2; run < 40; run++)
      t.equal((await (run % 2 === 0 ? a : b).inject('/process?id=1')).body, String(run))
  })

  t.test('reject answers as the Idempotency-Key draft asks, and never keeps its own refusal', async (t) => {
    const gate = new Gate()
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.post('/', { preHandler: app.dedupe.reject({ ...kept, required: true }) }, gate.pass)
    })
    const request = { url: '/?a=1&b=2', payload: { x: 1, y: [{ p: 1, q: 2 }] } }
    t.equal(verdict(await post(a, undefined)), '400 ID_REQUIRED')
    t.equal(verdict(await post(a, 'x'.repeat(513))), '400 INVALID_ID')
    const first = post(a, 'id', request)
    await gate.entered()
    const refused = await post(b, '"id"', request)
    t.same([verdict(refused), refused.headers['retry-after']], ['409 DUPLICATE', '1'])
    t.equal(verdict(await post(b, 'id', { ...request, payload: { x: 2 } })), '422 ID_REUSED')
    gate.open()
    await first
    t.equal((await post(b, 'id', { url: '/?b=2&a=1', payload: { y: [{ q: 2, p: 1 }], x: 1 } })).body, '1')
    t.equal(verdict(await post(b, 'id', { ...request, url: '/?a=2&b=2' })), '422 ID_REUSED')
  })

  t.test('the status of DUPLICATE follows the header, or the option', async (t) => {
    const gate = new Gate()
    const app = await backend.app(t, {}, (app) => {
      app.post('/other', { preHandler: app.dedupe.reject({ id: 'X-Request-Id', fingerprint: false }) }, gate.pass)
      app.post(
        '/',
        { preHandler: app.dedupe.reject({ statusCode: 423, fingerprint: ({ method }) => method }) },
        gate.pass
      )
    })
    const other = { url: '/other', headers: { 'x-request-id': 'id' } }
    const running = [post(app, 'id'), post(app, undefined, other)]
    await gate.entered(2)
    t.equal(verdict(await post(app, 'id', { payload: { differs: true } })), '423 DUPLICATE')
    t.equal(verdict(await post(app, undefined, { ...other, payload: { differs: true } })), '429 DUPLICATE')
    gate.open()
    await Promise.all(running)
  })

  t.test('requests with no ID, of other users or to other routes are unrelated; forget drops one', async (t) => {
    let runs = 0
    const app = await backend.app(
      t,
      { dedupe: { keep: '1h', scope: ({ headers }) => String(headers.user) } },
      (app) => {
        app.addHook('preHandler', app.dedupe.share())
        for (const url of ['/', '/other']) app.post(url, async ({ dedupe }) => `${++runs} ${dedupe?.id}`)
      }
    )
    const as = async (user: string, id?: string, url = '/'): Promise<string> =>
      (await post(app, id, { url, headers: { user } })).body
    t.same([await as('ann'), await as('ann')], ['1 undefined', '2 undefined'])
    t.same(
      [await as('ann', 'id'), await as('bob', 'id'), await as('ann', 'id', '/other'), await as('ann', 'id')],
      ['3 id', '4 id', '5 id', '3 id']
    )
    t.equal(await app.dedupe.forget('id', { route: 'POST /', scope: 'ann' }), true)
    t.same([await as('ann', 'id'), await as('bob', 'id')], ['6 id', '4 id'])
  })

  for (const rerun of [false, true]) {
    t.test(`a handler that charges and throws ${rerun ? 'runs again under rerun' : 'runs once'}`, async (t) => {
      let charges = 0
      const [a, b] = await backend.apps(t, 2, {}, (app) => {
        app.setErrorHandler(async (error: Error, _request, reply) => void reply.code(400).send({ why: error.message }))
        app.post('/', { preHandler: app.dedupe.reject({ ...kept, rerun }) }, async () => {
          throw new Error(`charge ${++charges}`)
        })
      })
      t.same(
        [(await post(a, 'id')).json(), (await post(b, 'id')).json()],
        [{ why: 'charge 1' }, { why: rerun ? 'charge 2' : 'charge 1' }]
      )
    })
  }

  t.test('under rerun, a forged webhook that gets 401 does not block the real one', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      app.post('/', { preHandler: app.dedupe.reject({ ...kept, rerun: true }) }, async ({ headers }, reply) =>
        reply.code(headers.signature === 'good' ? 200 : 401).send()
      )
    })
    t.same(
      [verdict(await post(app, 'id')), verdict(await post(app, 'id', { headers: { signature: 'good' } }))],
      ['401', '200']
    )
  })

  t.test('after a later hook refuses without returning reply, nothing else runs and nothing is kept', async (t) => {
    const ran: string[] = []
    const app = await backend.app(t, {}, (app) => {
      app.post('/', {
        preHandler: [app.dedupe.share(kept), async ({ headers }, reply) => {
          if (headers.refuse !== undefined) reply.code(Number(headers.refuse)).send('no')
        }, async () => void ran.push('hook')]
      }, async () => ran.push('handler'))
    })
    for (const refuse of ['403', '400'])
      t.match(await post(app, 'id', { headers: { refuse } }), { statusCode: Number(refuse), body: 'no' })
    t.same(ran, [])
    t.equal(verdict(await post(app, 'id')), '200')
    t.same(ran, ['hook', 'handler'])
  })

  t.test('a replay has no cookie, and its own headers from before the guard', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      app.addHook('onRequest', async ({ headers }, reply) => void reply.header('x-trace', headers.trace))
      app.post('/', { preHandler: app.dedupe.share(kept) }, async (_request, reply) => {
        return reply.headers({ 'set-cookie': 'session=1', 'x-ratelimit-remaining': 3, 'x-order': '1' }).send('ok')
      })
    })
    t.match((await post(app, 'id', { headers: { trace: 'one' } })).headers, { 'set-cookie': 'session=1' })
    const { headers } = await post(app, 'id', { headers: { trace: 'two' } })
    t.strictSame(
      [headers['set-cookie'], headers['x-ratelimit-remaining'], headers['x-trace'], headers['x-order']],
      [undefined, undefined, 'two', '1']
    )
  })

  t.test('a response that is too large or hijacked reaches its caller, and duplicates get a clear error', async (t) => {
    let runs = 0
    const body = 'x'.repeat(11)
    const senders: Record<string, (reply: FastifyReply) => unknown> = {
      text: (reply) => reply.send(body),
      stream: (reply) => reply.send(Readable.from([...body])),
      hijacked: (reply) => reply.hijack().raw.end(body)
    }
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.post<{ Params: { kind: string } }>(
        '/:kind',
        { preHandler: app.dedupe.share({ ...kept, rerun: true, maxBytes: 10 }) },
        ({ params }, reply) => {
          runs++
          senders[params.kind]?.(reply)
        }
      )
    })
    for (const kind in senders) {
      t.equal((await post(a, kind, { url: `/${kind}` })).body, body)
      t.equal(verdict(await post(b, kind, { url: `/${kind}` })), '409 NOT_REPLAYABLE')
    }
    t.equal(runs, 3)
  })

  t.test('a handler that replies early keeps its claim until it ends', async (t) => {
    const gate = new Gate()
    const [a, b] = await backend.apps(t, 2, { dedupe: { scope: 'public' } }, (app) => {
      const handler: RouteHandlerMethod = async (_request, reply) => {
        reply.code(202).send('accepted')
        await gate.pass()
      }
      app.post('/', { preHandler: app.dedupe.reject() }, handler)
      app.post('/kept', { preHandler: app.dedupe.reject(kept) }, handler)
    })
    t.same([verdict(await post(a, 'id')), verdict(await post(b, 'id'))], ['202', '409 DUPLICATE'])
    t.same(
      [verdict(await post(a, 'id', { url: '/kept' })), verdict(await post(b, 'id', { url: '/kept' })), gate.runs],
      ['202', '202', 2]
    )
    gate.open()
    await until(async () => verdict(await post(b, 'id')) === '202')
    t.same([(await post(b, 'id', { url: '/kept' })).body, gate.runs], ['accepted', 3])
  })

  t.test('two guards on one ID do not make a request its own duplicate', async (t) => {
    let runs = 0
    const app = await backend.app(t, {}, (app) => {
      app.post('/', { preHandler: [app.dedupe.reject(), app.dedupe.share(kept)] }, async () => ++runs)
    })
    t.same([(await post(app, 'id')).body, (await post(app, 'id')).body], ['1', '1'])
  })
})
