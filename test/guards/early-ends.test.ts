import { PassThrough, Readable } from 'node:stream'
import Fastify, { type FastifyInstance, type RouteHandlerMethod } from 'fastify'
import tap from 'tap'
import coordination, { type Guard, redlockPlugin } from '../../index.js'
import { Gate, until, verdict } from '../dedupe/helpers.js'
import { startRedis } from '../support/redis.js'
import { bareSite, guards, kept, lockIsFree, protocols, site } from './support.js'

const servers = await Promise.all([startRedis(), startRedis(), startRedis()])
tap.teardown(() => Promise.all(servers.map(({ stop }) => stop())))
tap.setTimeout(120_000)
let keys = 0

const estimate = { limit: 4000, window: '1h', cost: 4000 }

/** Guards that let in one request at a time. The quota does so since an estimate takes all of it. */
const exclusive: Record<string, (app: FastifyInstance) => Guard | Promise<Guard>> = {
  lock: guards.lock,
  reject: guards.reject,
  quota: (app) => app.quotas.guard({ key: () => 'key', ...estimate, actualCost: () => 0 }),
  async redlock (app) {
    const key = `key-${++keys}`
    await app.register(redlockPlugin, { servers: servers.map(({ url }) => url) })
    return app.redlock.guard({ key: () => key })
  }
}

const refused = (answer: { statusCode: number }) => [409, 429].includes(answer.statusCode)

const repliesEarly = (gate: Gate): RouteHandlerMethod => async (_request, reply) => {
  reply.code(202).send('accepted')
  await gate.pass()
}

type Declare = (app: FastifyInstance, makeGuard: typeof exclusive[string], gate: Gate) => Promise<unknown>

const afterSuite = (declare: (app: FastifyInstance, guard: Guard, gate: Gate) => unknown): Declare =>
  async (app, makeGuard, gate) => {
    await app.register(coordination, { redis: false })
    declare(app, await makeGuard(app), gate)
  }

const onRoute = (handler: (gate: Gate) => RouteHandlerMethod) =>
  afterSuite((app, preHandler, gate) => app.post('/', { preHandler }, handler(gate)))

/** Each declares work for `POST /` that goes on at the gate after its answer. */
const outlasting: Record<string, Declare> = {
  async 'a route declared before the plugin' (app, makeGuard, gate) {
    await app.post('/', repliesEarly(gate)).register(coordination, { redis: false })
    app.addHook('preHandler', await makeGuard(app))
  },
  async 'a route outside the scope of the plugin' (app, makeGuard, gate) {
    let preHandler: Guard | undefined
    await app.register(async (scope) => {
      await scope.register(coordination, { redis: false })
      preHandler = await makeGuard(scope)
    })
    app.post('/', { preHandler }, repliesEarly(gate))
  },
  async 'a not-found handler set before the plugin' (app, makeGuard, gate) {
    await app.setNotFoundHandler(repliesEarly(gate)).register(coordination, { redis: false })
    app.addHook('preHandler', await makeGuard(app))
  },
  'a not-found handler with a guard of its own': afterSuite((app, preHandler, gate) => {
    app.setNotFoundHandler({ preHandler }, repliesEarly(gate))
  }),
  'a not-found handler that a guarded route calls': afterSuite((app, guard, gate) => {
    app.addHook('preHandler', guard).setNotFoundHandler(repliesEarly(gate))
    app.post('/', (_request, reply) => reply.callNotFound())
  }),
  'a not-found handler that a hook calls after the guard': afterSuite((app, guard, gate) => {
    app.addHook('preHandler', guard).setNotFoundHandler(repliesEarly(gate))
    app.post('/', { preHandler: (_request, reply, _done) => void reply.callNotFound() }, async () => 'never')
  }),
  'a guarded not-found handler that a route with another guard calls': afterSuite((app, preHandler, gate) => {
    app.setNotFoundHandler({ preHandler }, repliesEarly(gate))
    const other = app.quotas.guard({ key: () => 'other', limit: 1e6, window: '1h' })
    app.post('/', { preHandler: other }, (_request, reply) => reply.callNotFound())
  }),
  'a handler that awaits its reply': onRoute((gate) => async (_request, reply) => {
    await reply.code(202).send('accepted')
    await gate.pass()
  }),
  'a handler that awaits its streamed reply': onRoute((gate) => async (_request, reply) => {
    await reply.code(202).send(Readable.from(['accepted']))
    await gate.pass()
  }),
  'a handler that awaits its empty stream': onRoute((gate) => async (_request, reply) => {
    await reply.code(202).send(Readable.from([]))
    await gate.pass()
  }),
  'a handler that has hijacked and ended its reply': onRoute((gate) => async (_request, reply) => {
    reply.hijack().raw.writeHead(202).end()
    await reply
    await gate.pass()
  })
}

/** Each declares work for `POST /` that waits at the gate while Fastify's `handlerTimeout` answers. */
const overtaken: Record<string, Declare> = {
  'a callback handler': onRoute((gate) => (_request, reply) => void gate.pass().then(() => reply.send('late'))),
  'a handler that returns reply': onRoute((gate) => async (_request, reply) => {
    void gate.pass().then(() => reply.send('late'))
    return reply
  }),
  'a callback handler, with an async error handler': afterSuite((app, preHandler, gate) => {
    app.setErrorHandler(async (error: { statusCode: number }, _request, reply) => {
      await new Promise(setImmediate)
      return reply.code(error.statusCode).send('sorry')
    })
    app.post('/', { preHandler }, (_request, reply) => void gate.pass().then(() => reply.send('late')))
  }),
  'an async onSend hook': afterSuite((app, preHandler, gate) => {
    const onSend = async (_request, _reply, payload) => { if (payload === 'done') await gate.pass() }
    app.post('/', { preHandler, onSend }, async () => 'done')
  }),
  'an onSend hook with a callback': afterSuite((app, preHandler, gate) => {
    const onSend = (_request, _reply, payload, done) => {
      if (payload === 'done') void gate.pass().then(() => done())
      else done()
    }
    app.post('/', { preHandler, onSend }, async () => 'done')
  })
}

// Fastify has had the option since 5.8.
const timeout = { handlerTimeout: 200 }
const hasTimeouts = Fastify(timeout).initialConfig.handlerTimeout !== undefined

for (const protocol of protocols) {
  for (const [name, makeGuard] of Object.entries(exclusive)) {
    for (const [kind, declare] of Object.entries(outlasting)) {
      // A request for which there is no route has no ID.
      if (name === 'reject' && /not-found handler (set|with|that a route with)/.test(kind)) continue
      tap.test(`${protocol}: a ${name} guard lets nobody in beside ${kind}`, async (t) => {
        const { app, call } = bareSite(t, protocol)
        const gate = new Gate()
        await declare(app, makeGuard, gate)
        t.equal(verdict(await call()), '202')
        await gate.entered()
        t.same([refused(await call()), gate.runs], [true, 1])
        gate.open()
        await until(async () => verdict(await call()) === '202')
      })
    }

    for (const [kind, declare] of hasTimeouts && name !== 'redlock' ? Object.entries(overtaken) : []) {
      tap.test(`${protocol}: after handlerTimeout, a ${name} guard lets nobody in beside ${kind}`, async (t) => {
        const { app, call } = bareSite(t, protocol, timeout)
        const gate = new Gate()
        await declare(app, makeGuard, gate)
        t.same([verdict(await call()), refused(await call()), gate.runs], ['503', true, 1])
        gate.open()
        await until(async () => verdict(await call()) === '200')
      })
    }
  }

  if (hasTimeouts) {
    tap.test(`${protocol}: a callback handler that never sends after its time-out ends at maxHold`, async (t) => {
      const { app, call } = bareSite(t, protocol, timeout)
      await app.register(coordination, { redis: false, closeTimeout: '1h' })
      app.post('/', { preHandler: app.locks.guard({ key: () => 'key', maxHold: 400 }) }, () => {})
      t.equal(verdict(await call()), '503')
      await until(() => lockIsFree(app))
      await app.close()
    })
  }

  tap.test(`${protocol}: a lock outlasts a hang-up until the generator of its stream has stopped`, async (t) => {
    const { app, leaver } = await site(t, protocol)
    const gate = new Gate()
    async function* answer () {
      yield 'first'
      yield String(await gate.pass())
    }
    app.post('/', { preHandler: guards.lock(app) }, async (_request, reply) => reply.send(Readable.from(answer())))
    const hangUp = await leaver()
    await gate.entered()
    await hangUp()
    await new Promise(setImmediate)
    t.notOk(await lockIsFree(app))
    gate.open()
    await until(() => lockIsFree(app))
  })

  tap.test(`${protocol}: a HEAD request does not run the generator of its stream outside the lock`, async (t) => {
    const { app, call } = await site(t, protocol)
    let runs = 0
    app.get('/', { preHandler: guards.lock(app) }, async () => Readable.from(async function* () {
      yield String(++runs)
    }()))
    t.same([verdict(await call({ method: 'HEAD' })), (await call({ method: 'GET' })).body], ['200', '1'])
  })

  tap.test(`${protocol}: closing does not wait for a handler that returned a reply which its client cut`, async (t) => {
    const { app, leaver } = await site(t, protocol, { closeTimeout: '1h' })
    const source = new PassThrough()
    source.write('one')
    app.post('/', { preHandler: guards.quota(app) }, async (_request, reply) => reply.send(source))
    const hangUp = await leaver()
    await until(() => source.readableDidRead)
    await hangUp()
    await app.close()
    t.ok(source.destroyed)
  })

  tap.test(`${protocol}: on a route declared before the plugin, a later refusal is no answer to keep`, async (t) => {
    const { app, call } = bareSite(t, protocol)
    const preHandler = async ({ headers }, reply) => { if (headers.refuse) return reply.code(400).send() }
    await app.post('/', { preHandler }, async () => 'done').register(coordination, { redis: false })
    app.addHook('preHandler', app.dedupe.share(kept)).addHook('preHandler', guards.quota(app))
    t.equal(verdict(await call({ headers: { refuse: '1' } })), '400')
    t.match(await call(), { body: 'done', headers: { 'x-ratelimit-remaining': '999' } })
  })

  tap.test(`${protocol}: a guard of the app counts a 404, and ends with it`, async (t) => {
    const { app, call } = await site(t, protocol)
    app.addHook('preHandler', guards.lock(app)).addHook('preHandler', guards.quota(app))
    await call()
    t.match(await call(), { statusCode: 404, headers: { 'x-ratelimit-remaining': '998' } })
  })
}
