import { once } from 'node:events'
import { FastifyOtelInstrumentation } from '@fastify/otel'
import { fastifyRequestContext, requestContext } from '@fastify/request-context'
import websocket from '@fastify/websocket'
import type { FastifyInstance, RouteHandlerMethod } from 'fastify'
import { serializerCompiler, validatorCompiler } from 'fastify-type-provider-zod'
import tap from 'tap'
import { WebSocket } from 'ws'
import { z } from 'zod'
import coordination from '../../index.js'
import { Gate, until, verdict, waits } from '../dedupe/helpers.js'
import { bareSite, guards, kept, lockIsFree, places, protocols, siteBeside, slowToEnd } from './support.js'

const two = { key: () => 'key', limit: 2, window: '1h' }

/** Gives the open socket, or the status with which it was refused. */
function open (origin: string): Promise<WebSocket | number> {
  const socket = new WebSocket(origin.replace('http', 'ws'), { headers: { 'idempotency-key': 'id' } })
  return new Promise((resolve) => {
    socket.on('message', () => resolve(socket)).on('error', (error) => resolve(Number(/\d{3}/.exec(error.message))))
  })
}

async function close (socket: WebSocket | number): Promise<number> {
  if (typeof socket === 'number') return socket
  socket.close()
  await once(socket, 'close')
  return 101
}

const greet = (socket, request) => socket.send(request.url)
const socketRoutes = {
  websocket: { websocket: true, handler: greet },
  wsHandler: { wsHandler: greet, handler: async () => 'plain' }
}

const wrap = (wrapper: (handler: RouteHandlerMethod) => RouteHandlerMethod) => (app: FastifyInstance) =>
  app.addHook('onRoute', (route) => { route.handler = wrapper(route.handler) })

/** Plugins that put their own function around a route's handler. */
const wrappers: Record<string, (app: FastifyInstance) => unknown> = {
  websocket: (app) => app.register(websocket),
  otel: (app) => app.register(new FastifyOtelInstrumentation().plugin()),
  'request-context': (app) => app.register(fastifyRequestContext),
  'a wrapper that waits first': wrap((handler) => async function (request, reply) {
    await new Promise(setImmediate)
    return handler.call(this, request, reply)
  })
}

for (const place of places) {
  for (const [style, route] of Object.entries(socketRoutes)) {
    const socketSite = async (t, guardsOf) => {
      const made = await siteBeside(t, place, (app) => app.register(websocket))
      made.app.route({ method: 'GET', url: '/', preHandler: await guardsOf(made.app), ...route })
      return { ...made, open: async () => open(await made.origin()) }
    }

    tap.test(`${style} ${place} the suite: a quota of two allows two sessions of five`, async (t) => {
      const { app, open } = await socketSite(t, (app) => [guards.lock(app), app.quotas.guard(two)])
      const statuses = []
      for (let i = 0; i < 5; i++) {
        statuses.push(await close(await open()))
        await until(() => lockIsFree(app))
      }
      t.same(statuses, [101, 101, 429, 429, 429])
    })

    for (const name of ['lock', 'reject'] as const) {
      tap.test(`${style} ${place} the suite: a ${name} guard lasts as long as the session`, async (t) => {
        const { open } = await socketSite(t, guards[name])
        const first = await open()
        t.same([await open(), await close(first)], [409, 101])
        await until(async () => await close(await open()) === 101)
      })
    }

    tap.test(`${style} ${place} the suite: a lock outlasts the session of an async handler at work`, async (t) => {
      const { app, origin } = await siteBeside(t, place, (app) => app.register(websocket))
      const gate = new Gate()
      const work = async (socket, request) => {
        greet(socket, request)
        await once(socket, 'close')
        await gate.pass()
      }
      const handler = style === 'websocket' ? { handler: work } : { wsHandler: work }
      app.route({ method: 'GET', url: '/', preHandler: guards.lock(app), ...route, ...handler })
      await close(await open(await origin()))
      await gate.entered()
      t.equal(await open(await origin()), 409)
      gate.open()
      await until(() => lockIsFree(app))
    })

    tap.test(`${style} ${place} the suite: a kept ID opens one session`, async (t) => {
      const { open } = await socketSite(t, guards.share)
      t.same([await close(await open()), await close(await open())], [101, 409])
    })

    tap.test(`${style} ${place} the suite: only the holder of a title gets a session`, async (t) => {
      const { app, open } = await socketSite(t, guards.title)
      t.equal(await close(await open()), 101)
      await app.titleQueue.release({ userId: 'ann', titleId: 'film' })
      t.equal(await close(await open()), 403)
    })
  }

  for (const protocol of protocols) {
    for (const [name, setup] of Object.entries(wrappers)) {
      tap.test(`${protocol}, ${name} ${place} the suite: guards outlast an early reply`, async (t) => {
        const { app, call } = await siteBeside(t, place, setup, protocol)
        const gate = new Gate()
        app.post(
          '/',
          { preHandler: [guards.share(app), app.quotas.guard(two), guards.lock(app)] },
          async (_request, reply) => {
            reply.code(202).send('accepted')
            await gate.pass()
          }
        )
        t.same([await call(), await call(), await call({ id: 'other' })].map(verdict), ['202', '202', '409 LOCK_BUSY'])
        gate.open()
        await until(() => lockIsFree(app))
        t.same([gate.runs, (await app.quotas.peek('key', { limit: 2 })).remaining], [1, 1])
      })

      tap.test(`${protocol}, ${name} ${place} the suite: a returned reply frees the lock first`, async (t) => {
        const { app, call } = await siteBeside(t, place, setup, protocol)
        const held = []
        const onSend = async () => void held.push(!await lockIsFree(app))
        const preHandler = [slowToEnd(app, () => held.push('released')), guards.lock(app)]
        app.post('/', { preHandler, onSend }, async (_request, reply) => reply.send('done'))
        t.same([(await call()).body, held, await lockIsFree(app)], ['done', [true, 'released'], true])
      })
    }

    tap.test(`${protocol}: the answer of a plugin ${place} the suite is counted and kept`, async (t) => {
      let runs = 0
      const { app, call } = await siteBeside(t, place, wrap(() => async () => ++runs), protocol)
      app.post('/', { preHandler: [guards.share(app), app.quotas.guard(two)] }, async () => 'never')
      const answers = [await call(), await call(), await call({ id: 'two' }), await call({ id: 'three' })]
      t.same([answers.map(verdict), runs], [['200', '200', '200', '429 QUOTA_EXCEEDED'], 2])
    })

    tap.test(`${protocol}, request-context ${place} the suite: a waiter keeps its own context`, async (t) => {
      const { app, call } = await siteBeside(t, place, (app) => app.register(fastifyRequestContext), protocol)
      const gate = new Gate()
      app.post('/', {
        onRequest: async ({ headers }) => requestContext.set('user', headers.user),
        preHandler: [app.dedupe.share(kept), guards.quota(app), app.locks.guard({ key: () => 'key', wait: '1m' })]
      }, () => gate.pass().then(() => requestContext.get('user')))
      const answers = [call({ id: 'ann', headers: { user: 'ann' } })]
      await gate.entered()
      for (const user of ['bob', 'cy']) await waits(app, answers.push(call({ id: user, headers: { user } })) - 1)
      gate.open()
      t.same((await Promise.all(answers)).map(({ body }) => body), ['ann', 'bob', 'cy'])
    })

    tap.test(`${protocol}, zod ${place} the suite: parsed input is compared, sent output replayed`, async (t) => {
      const setup = (app) => app.setValidatorCompiler(validatorCompiler).setSerializerCompiler(serializerCompiler)
      const { app, call } = await siteBeside(t, place, setup, protocol)
      let runs = 0
      app.post(
        '/',
        {
          schema: {
            body: z.object({ due: z.coerce.date(), cents: z.coerce.bigint() }),
            response: { 200: z.object({ run: z.number() }) }
          },
          preHandler: app.dedupe.idempotent({ scope: 'public' })
        },
        async () => ({ run: ++runs, hidden: true })
      )
      const pay = (due: string, cents: unknown) =>
        call({ headers: { 'content-type': 'application/json' }, body: JSON.stringify({ due, cents }) })
      t.same(
        [(await pay('2030-01-01', 5)).body, (await pay('2030-01-01T00:00Z', '5')).body],
        ['{"run":1}', '{"run":1}']
      )
      t.same([await pay('2030-01-02', 5), await pay('never', 5)].map(verdict), ['422 ID_REUSED', '400'])
    })
  }
}

for (const place of places) {
  tap.test(`a lock outlasts a handler whose wrapper, ${place} the suite, does not pass its promise on`, async (t) => {
    const { app, call } = await siteBeside(t, place, wrap((handler) => function (request, reply) {
      void handler.call(this, request, reply)
    }))
    const gate = new Gate()
    app.post('/', { preHandler: guards.lock(app) }, async (_request, reply) => {
      reply.send('early')
      await gate.pass()
    })
    t.same([(await call()).body, await lockIsFree(app)], ['early', false])
    gate.open()
    await until(() => lockIsFree(app))
  })
}

for (const protocol of protocols) {
  tap.test(`${protocol}: a handler past handlerTimeout keeps its guards, and is charged once`, async (t) => {
    const { app, call } = bareSite(t, protocol, { handlerTimeout: 50 })
    await app.register(coordination, { redis: false })
    // Before 5.8 Fastify has no such option, and apps do the same in a hook.
    if (app.initialConfig.handlerTimeout === undefined) {
      app.addHook(
        'onRequest',
        async (_request, reply) => void setTimeout(() => reply.sent || reply.code(503).send(), 50)
      )
    }
    const gate = new Gate()
    const charges: string[] = []
    for (const commit of ['start', 'manual'] as const) {
      app.post(
        `/${commit}`,
        { preHandler: [app.dedupe.idempotent({ scope: 'public', commit }), guards.lock(app)] },
        async ({ dedupe }) => {
          await gate.pass()
          await dedupe.commit()
          return charges.push(commit)
        }
      )
    }
    t.same([verdict(await call({ url: '/manual' })), await lockIsFree(app)], ['503', false])
    gate.open()
    await until(() => lockIsFree(app))
    t.same(charges, [], 'a run that was answered with a failure does not commit')
    await until(async () => verdict(await call({ url: '/manual' })) === '200')
    t.same(charges, ['manual'])

    const lease = await app.locks.acquire('key')
    t.equal(verdict(await call({ url: '/start' })), '409 LOCK_BUSY')
    await lease.release()
    for (let i = 0; i < 2; i++) await call({ url: '/start' })
    t.same(charges, ['manual', 'start'])
  })
}
