import { PassThrough, Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { gunzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import etag from '@fastify/etag'
import type { FastifyInstance, FastifyReply, FastifyRequest, RouteHandlerMethod } from 'fastify'
import tap from 'tap'
import coordination from '../../index.js'
import { Gate, until, verdict, waits } from '../dedupe/helpers.js'
import { type Answer, bareSite, guards, lockIsFree, places, protocols, site, siteBeside } from './support.js'

type Hook = (request: FastifyRequest, reply: FastifyReply, payload: unknown) => Promise<unknown>

const seen = ({ statusCode, bytes, headers }: Answer) =>
  `${statusCode} ${headers['content-type']} ${headers['content-encoding'] === 'gzip' ? gunzipSync(bytes) : bytes}`
const used = async (app: FastifyInstance) => (await app.quotas.peek('key', { limit: 1000, window: '1h' })).used
const allGuards = (app: FastifyInstance) =>
  [app.dedupe.idempotent({ scope: 'public' }), guards.quota(app), guards.lock(app)]
const refuseCommit = () => Promise.reject(new Error('could not serialize access'))

/** A transaction that a handler begins, and that `hook` ends with `commit` once the test opens the gate. */
function transactions (commit: Hook, onSecondCall?: () => never) {
  const gate = new Gate()
  const states = new WeakMap<FastifyRequest, 'open' | 'ended'>()
  const hook: Hook = async (request, reply, payload) => {
    if (states.get(request) === 'ended') onSecondCall?.()
    if (states.get(request) !== 'open') return payload
    states.set(request, 'ended')
    await gate.pass()
    return commit(request, reply, payload)
  }
  const handler = (answer: () => unknown): RouteHandlerMethod => async (request) => {
    states.set(request, 'open')
    return answer()
  }
  return { gate, hook, handler }
}

/** The ways in which a commit fails, and the status that each gives. */
const failures: Record<string, [() => ReturnType<typeof transactions>, number]> = {
  throws: [() => transactions(refuseCommit), 500],
  // This is what @fastify/postgres does, since it releases its client a second time.
  'throws again for the error response': [
    () => transactions(refuseCommit, () => { throw new Error('already released') }),
    500
  ],
  'changes the status': [
    () => transactions(async (_request, reply) => {
      reply.code(503).type('text/plain').removeHeader('content-encoding')
      return 'rolled back'
    }),
    503
  ]
}

const bodies: Record<string, () => unknown> = {
  JSON: () => ({ paid: true }),
  'a stream': () => Readable.from(['pa', 'id']),
  'a Response': () => new Response('paid', { status: 201 })
}

const onEachRoute = (hook: Hook) => (app: FastifyInstance) =>
  app.addHook('onRoute', (route) => { route.onSend = [route.onSend ?? [], hook].flat() })

/** Each gives an app with the suite, `hook` and a guarded route. */
const placings: Record<string, (app: FastifyInstance, hook: Hook, handler: RouteHandlerMethod) => Promise<unknown>> = {
  async 'from onRoute before the suite' (app, hook, handler) {
    await onEachRoute(hook)(app).register(coordination, { redis: false })
    app.post('/', { preHandler: allGuards(app) }, handler)
  },
  async 'from onRoute after the suite' (app, hook, handler) {
    await app.register(coordination, { redis: false })
    onEachRoute(hook)(app).post('/', { preHandler: allGuards(app) }, handler)
  },
  async 'of the app before the suite' (app, hook, handler) {
    await app.addHook('onSend', hook).register(coordination, { redis: false })
    app.post('/', { preHandler: allGuards(app) }, handler)
  },
  async 'of a child scope, added after the route' (app, hook, handler) {
    await app.register(coordination, { redis: false })
    app.register(async (child) => child.post('/', { preHandler: allGuards(app) }, handler).addHook('onSend', hook))
  },
  async 'of a route declared before the suite' (app, hook, handler) {
    await app.post('/', { onSend: hook }, handler).register(coordination, { redis: false })
    for (const guard of allGuards(app)) app.addHook('preHandler', guard)
  }
}

for (const protocol of protocols) {
  for (const [way, [make, status]] of Object.entries(failures)) {
    for (const [placing, setUp] of Object.entries(placings)) {
      for (const [kind, body] of Object.entries(bodies)) {
        tap.test(`${protocol}, ${kind}: if a hook ${placing} ${way}, everyone gets that answer`, async (t) => {
          const { app, call } = bareSite(t, protocol)
          const { gate, hook, handler } = make()
          await setUp(app, hook, handler(body))
          const first = call()
          await gate.entered()
          const duplicate = call()
          await waits(app, 1)
          t.notOk(await lockIsFree(app), 'the lock is held during the commit')
          gate.open()
          const answer = await first
          t.same([answer.statusCode, await lockIsFree(app), await used(app)], [status, true, 0])
          t.same([seen(await duplicate), seen(await call()), gate.runs], [seen(answer), seen(answer), 1])
        })
      }
    }

    tap.test(`${protocol}: if a hook ${way} after a hang-up, a retry gets the failure`, async (t) => {
      const { app, call, leaver } = await site(t, protocol)
      const { gate, hook, handler } = make()
      app.post('/', { preHandler: allGuards(app), onSend: hook }, handler(bodies['a stream']))
      const hangUp = await leaver()
      await gate.entered()
      await hangUp()
      t.notOk(await lockIsFree(app))
      gate.open()
      await until(() => lockIsFree(app))
      t.same([verdict(await call()), gate.runs], [String(status), 1])
    })

    tap.test(`${protocol}: if a hook ${way}, work that is safe to repeat runs again`, async (t) => {
      const { app, call } = await site(t, protocol)
      const { gate, hook, handler } = make()
      const preHandler = app.dedupe.share({ scope: 'public', keep: '1h', rerun: true })
      app.post('/', { preHandler, onSend: hook }, handler(bodies.JSON))
      gate.open()
      t.same([verdict(await call()), verdict(await call()), gate.runs], [String(status), String(status), 2])
    })

    tap.test(`${protocol}: if a hook ${way}, an endless stream past maxBytes is stopped and not kept`, async (t) => {
      const { app, call } = await site(t, protocol)
      const { gate, hook, handler } = make()
      const source = new PassThrough()
      source.write('x'.repeat(1000))
      const preHandler = app.dedupe.idempotent({ scope: 'public', maxBytes: 500 })
      app.post('/', { preHandler, onSend: hook }, handler(() => source))
      const first = call()
      await until(() => gate.runs === 1 && source.readableLength === 0)
      gate.open()
      t.same([seen(await first), source.destroyed], [seen(await call()), true])
    })
  }

  for (const [kind, body] of Object.entries(bodies)) {
    for (const leaves of [false, true]) {
      const client = leaves ? 'has left' : 'stays'
      tap.test(`${protocol}, ${kind}: a commit that succeeds is kept and billed if the client ${client}`, async (t) => {
        const { app, call, leaver } = await site(t, protocol)
        const { gate, hook, handler } = transactions(async (_request, _reply, payload) => payload)
        app.post('/', { preHandler: allGuards(app), onSend: hook }, handler(body))
        const first = leaves ? await leaver() : call()
        await gate.entered()
        if (typeof first === 'function') await first()
        t.notOk(await lockIsFree(app))
        gate.open()
        const retry = await call()
        t.match([retry.statusCode < 300, retry.body, gate.runs, await used(app)], [true, /paid/, 1, 1])
        if (typeof first !== 'function') t.equal((await first).body, retry.body)
      })
    }
  }

  tap.test(`${protocol}: a hook may read the whole stream before it lets the response go`, async (t) => {
    const { app, call } = await site(t, protocol)
    const onSend: Hook = async (_request, _reply, payload) =>
      `[${payload instanceof Readable ? await text(payload) : String(payload)}]`
    app.post('/', { preHandler: allGuards(app), onSend }, async () => bodies['a stream']())
    t.same([(await call()).body, await lockIsFree(app), (await call()).body], ['[paid]', true, '[paid]'])
  })

  tap.test(`${protocol}: a hook that changes the status and wraps the body wraps a replay once`, async (t) => {
    const { app, call } = await site(t, protocol)
    const onSend: Hook = async (_request, reply, payload) => {
      reply.code(202)
      return `[${String(payload)}]`
    }
    app.post('/', { preHandler: allGuards(app), onSend }, async () => 'paid')
    t.same([await call(), await call()].map(seen), Array(2).fill('202 text/plain; charset=utf-8 [paid]'))
  })

  tap.test(`${protocol}: a hook that fails on a replay gives an error, and leaves the outcome`, async (t) => {
    const { app, call } = await site(t, protocol)
    const onSend: Hook = async ({ headers }, _reply, payload) => headers.fail ? refuseCommit() : payload
    app.post('/', { preHandler: allGuards(app), onSend }, async () => 'paid')
    t.same([await call(), await call({ headers: { fail: '1' } }), await call()].map(verdict), ['200', '500', '200'])
  })

  for (const place of places) {
    for (const [way, [make, status]] of Object.entries(failures)) {
      tap.test(`${protocol}, compress and etag ${place} the suite: all can read that a hook ${way}`, async (t) => {
        const { gate, hook, handler } = make()
        const setUp = (app: FastifyInstance) => app.register(etag).register(compress, { threshold: 0 })
        const { app, call } = await siteBeside(t, place, setUp, protocol)
        onEachRoute(hook)(app).post('/', { preHandler: allGuards(app) }, handler(bodies.JSON))
        gate.open()
        const gzip = { headers: { 'accept-encoding': 'gzip' } }
        const [first, plain, zipped] = [await call(gzip), await call(), await call(gzip)]
        t.same([first.statusCode, plain.headers['content-encoding']], [status, undefined])
        t.same([seen(plain), seen(zipped), gate.runs], [seen(first), seen(first), 1])
      })
    }
  }

  tap.test(`${protocol}: the 304 of a later hook is not kept in place of the response`, async (t) => {
    const { app, call } = await siteBeside(t, 'after', (app) => app.register(etag), protocol)
    app.get('/', { preHandler: allGuards(app) }, async (_request, reply) => reply.header('etag', '"1"').send('report'))
    t.equal(verdict(await call({ method: 'GET', headers: { 'if-none-match': '"1"' } })), '304')
    t.match(await call({ method: 'GET' }), { statusCode: 200, body: 'report' })
  })
}

tap.test('a response is recorded among the same hooks when the route has first turned a request away', async (t) => {
  const mark = (name: string): Hook => async ({ headers }, _reply, payload) => `${payload}, ${name} ${headers.caller}`
  const { app, call } = await siteBeside(t, 'before', (app) => app.addHook('onSend', mark('earlier')))
  const onRequest = async ({ headers }, reply) => headers.caller === 'eve' && reply.code(401).send('refused')
  app.post('/', { onRequest, preHandler: allGuards(app), onSend: mark('later') }, async () => 'paid')
  const bodies = []
  for (const caller of ['eve', 'eve', 'ada', 'eve', 'bob']) bodies.push((await call({ headers: { caller } })).body)
  const refused = 'refused, earlier eve, later eve'
  t.same(bodies, [refused, refused, 'paid, earlier ada, later ada', refused, 'paid, earlier ada, later bob'])
})
