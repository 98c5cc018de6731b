import { PassThrough, Readable } from 'node:stream'
import type { RouteHandlerMethod } from 'fastify'
import tap from 'tap'
import { Gate, sleep, until, verdict, waits } from '../dedupe/helpers.js'
import { guards, lockIsFree, protocols, site, slowToEnd } from './support.js'

const handlers: Record<string, (gate: Gate) => RouteHandlerMethod> = {
  'an async handler': (gate) => () => gate.pass(),
  'a handler that returns nothing': (gate) => async () => { await gate.pass() },
  'a callback handler': (gate) => (_request, reply) => void gate.pass().then(() => reply.send('done')),
  'a handler that returns reply': (gate) => async (_request, reply) => {
    void gate.pass().then(() => reply.send('done'))
    return reply
  },
  'a handler that throws': (gate) => () => gate.pass().then(() => Promise.reject(new Error('failed'))),
  'a handler that streams': (gate) => () => gate.pass().then(() => Readable.from([Buffer.alloc(200_000), 'end'])),
  'a handler that hijacks': (gate) => (_request, reply) => void gate.pass().then(() => reply.hijack().raw.end())
}

const exclusive = ['reject', 'lock'] as const
const refused = (answer: { body: string }) => /DUPLICATE|LOCK_BUSY/.test(answer.body)

for (const protocol of protocols) {
  for (const name of exclusive) {
    for (const [kind, handler] of Object.entries(handlers)) {
      tap.test(`${protocol}: a ${name} guard outlasts the client of ${kind}, and ends with it`, async (t) => {
        const { app, call, leaver } = await site(t, protocol)
        const gate = new Gate()
        app.addHook('preHandler', guards[name](app)).post('/', handler(gate))
        const hangUp = await leaver()
        await gate.entered()
        await hangUp()
        t.ok(refused(await call()))
        gate.open()
        await until(async () => !refused(await call()))
        t.equal(gate.runs, 2)
      })
    }

    tap.test(`${protocol}: a ${name} guard outlasts an early reply`, async (t) => {
      const { app, call } = await site(t, protocol)
      const gate = new Gate()
      app.post('/', { preHandler: guards[name](app) }, async (_request, reply) => {
        reply.code(202).send()
        await gate.pass()
      })
      t.same([verdict(await call()), refused(await call())], ['202', true])
      gate.open()
      await until(async () => !refused(await call()))
    })
  }

  for (const [name, make] of Object.entries(guards)) {
    for (const moment of ['before the guard', 'after the guard', 'in the handler']) {
      tap.test(`${protocol}: ${name} guard, hang-up ${moment}: close waits for just the handler`, async (t) => {
        const { app, leaver } = await site(t, protocol, { closeTimeout: '1h' })
        const [pause, gate] = [new Gate(), new Gate()]
        const events: string[] = []
        const stopAt = (here: string) => async () => { if (here === moment) await pause.pass() }
        app.post(
          '/',
          { preHandler: [stopAt('before the guard'), await make(app), stopAt('after the guard')] },
          async () => {
            await stopAt('in the handler')()
            await gate.pass()
            events.push('handler')
          }
        )
        const hangUp = await leaver()
        await pause.entered()
        await hangUp()
        pause.open()
        await gate.entered()
        const closed = app.close().then(() => events.push('closed'))
        await sleep(15)
        gate.open()
        await closed
        t.same(events, ['handler', 'closed'])
      })
    }
  }

  for (const method of ['GET', 'HEAD']) {
    tap.test(`${protocol}: a ${method} that hangs up in a lock's line never runs, and is refunded`, async (t) => {
      const { app, call, leaver } = await site(t, protocol)
      let runs = 0
      app.get(
        '/',
        { preHandler: [guards.quota(app), app.locks.guard({ key: () => 'key', wait: '1h' })] },
        async () => ++runs
      )
      const lease = await app.locks.acquire('key')
      const hangUp = await leaver({ method })
      await waits(app, 1)
      await hangUp()
      await waits(app, 0)
      await lease.release()
      t.match(await call({ method: 'GET' }), { body: '1', headers: { 'x-ratelimit-remaining': '999' } })
    })
  }

  for (const [method, status] of [['HEAD', 200], ['GET', 204], ['GET', 304]] as const) {
    tap.test(`${protocol}: a ${status} to ${method} waits for the guards, and stops its endless stream`, async (t) => {
      const { app, call } = await site(t, protocol)
      const events: string[] = []
      const source = new PassThrough()
      const preHandler = slowToEnd(app, () => events.push('released'))
      app.get('/', { preHandler }, async (_request, reply) => reply.code(status).send(source))
      events.push(verdict(await call({ method })))
      t.same([events, source.destroyed], [['released', String(status)], true])
    })
  }

  tap.test(`${protocol}: a lock lasts as long as its stream, which a hang-up destroys`, async (t) => {
    const { app, leaver } = await site(t, protocol)
    const source = new PassThrough()
    source.write('one')
    app.post('/', { preHandler: guards.lock(app) }, async () => source)
    const hangUp = await leaver()
    await until(() => source.readableDidRead)
    t.notOk(await lockIsFree(app))
    await hangUp()
    await until(() => lockIsFree(app))
    t.ok(source.destroyed)
  })

  tap.test(`${protocol}: close answers the request at work, and turns away those that wait`, async (t) => {
    const { app, call } = await site(t, protocol)
    const gate = new Gate()
    app.post('/', { preHandler: [guards.share(app), app.locks.guard({ key: () => 'key', wait: '1h' })] }, gate.pass)
    const first = call()
    await gate.entered()
    const inLine = call({ id: 'other' })
    await waits(app, 1)
    const closed = app.close()
    t.equal(verdict(await inLine), '503 CLOSING')
    gate.open()
    t.equal((await first).body, '1')
    await closed
  })
}

function orders<T> (items: T[]): T[][] {
  return items.length === 0
    ? [[]]
    : items.flatMap((item, index) => orders(items.toSpliced(index, 1)).map((rest) => [item, ...rest]))
}

for (const order of orders(['share', 'lock', 'quota', 'title'] as const satisfies string[])) {
  tap.test(`${order.join(', ')}: refusals and replays cost nothing and leave nothing held`, async (t) => {
    const { app, call } = await site(t)
    let runs = 0
    for (const name of order) app.addHook('preHandler', await guards[name](app))
    app.post(
      '/',
      {
        preHandler: async ({ headers }, reply) => {
          if (headers.refuse) reply.code(400).send()
        }
      },
      async () => ++runs
    )
    const answers = [await call({ headers: { refuse: '1' } }), await call(), await call(), await call({ id: 'other' })]
    t.same(answers.map(({ statusCode, body }) => `${statusCode} ${body}`), ['400 ', '200 1', '200 1', '200 2'])
    t.same([answers[3]?.headers['x-ratelimit-remaining'], await lockIsFree(app)], ['998', true])
  })
}
