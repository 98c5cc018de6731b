import { Readable } from 'node:stream'
import type { FastifyReply, RouteOptions } from 'fastify'
import tap from 'tap'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { type Answer, guards, protocols, site } from './support.js'

type Route = Pick<RouteOptions, 'handler' | 'schema' | 'errorHandler' | 'onSend'> & {
  later?: (request: unknown, reply: FastifyReply, done: () => void) => unknown
}

const binary = Buffer.from([0, 255, 10, 200])
const secret = async () => 'secret'
const fail = () => { throw Object.assign(new Error('declined'), { statusCode: 402 }) }

const routes: Record<string, Route> = {
  'JSON through a schema': {
    schema: { response: { 200: { type: 'object', properties: { a: { type: 'string' } } } } },
    handler: async () => ({ a: 1, hidden: 2 })
  },
  'returned text': { handler: () => 'é😀' },
  'returned nothing': { handler: async () => {} },
  'returned null': { handler: async () => null },
  'large Buffer': { handler: async () => Buffer.alloc(300_000, binary) },
  'typed array': { handler: async () => new Uint16Array([1, 2]) },
  callback: { handler: (_request, reply) => void setImmediate(() => reply.code(201).send({ late: true })) },
  'sent without return': { handler: async (_request, reply) => void reply.send('one') },
  'sent and awaited': { handler: async (_request, reply) => { await reply.send('one') } },
  'sent twice': { handler: (_request, reply) => void reply.send('one').send('two') },
  'sent, then returned': { handler: async (_request, reply) => reply.send('one') && 'two' },
  'sent, then thrown': { handler: async (_request, reply) => reply.send('one') && fail() },
  'sent, then changed': {
    handler: async (_request, reply) => void reply.send('one').code(500).type('text/html').header('x-late', '1')
  },
  'Node stream': { handler: async () => Readable.from([binary, 'two']) },
  'stream of known length': {
    handler: async (_request, reply) => reply.header('content-length', 4).send(Readable.from([binary]))
  },
  'stream under 204': { handler: async (_request, reply) => reply.code(204).send(Readable.from([binary])) },
  'stream that fails at once': {
    handler: async () => new Readable({ construct: (done) => void setImmediate(done, new Error('no file')) })
  },
  'web stream': { handler: async () => new Blob([binary]).stream() },
  Response: { handler: async () => new Response('web', { status: 202, headers: { 'x-order': '2' } }) },
  redirect: { handler: (_request, reply) => reply.redirect('/next', 303) },
  204: { handler: async (_request, reply) => reply.code(204).send() },
  thrown: { handler: fail },
  'shaped error': {
    handler: async () => fail(),
    errorHandler: async (error, _request, reply) => reply.code(200).send({ sorry: String(error) })
  },
  'route onSend': { handler: secret, onSend: async (_request, _reply, payload) => `[${String(payload)}]` },
  'not found': { handler: (_request, reply) => reply.callNotFound() },
  hijacked: { handler: (_request, reply) => void reply.hijack().raw.end('raw') },
  'hook that throws': { handler: secret, later: async () => fail() },
  'hook that sends': { handler: secret, later: (_request, reply) => void reply.code(403).send('no') },
  'hook that sends and returns': { handler: secret, later: async (_request, reply) => reply.code(403).send('no') },
  'hook that sends without return': {
    handler: secret,
    later: async (_request, reply) => void reply.code(403).send('no')
  },
  'hook that hijacks': { handler: secret, later: async (_request, reply) => void reply.hijack().raw.end('raw') }
}

const OWN = /^(date|x-ratelimit-.*|idempotent-replayed)$/
const FRAMING = /^(content-length|transfer-encoding)$/

function view ({ statusCode, headers, bytes }: Answer, ignored = OWN) {
  return {
    statusCode,
    bytes: bytes.toString('latin1'),
    headers: Object.fromEntries(Object.entries(headers).filter(([name]) => !OWN.test(name) && !ignored.test(name)))
  }
}

const redis = await startRedis()
tap.teardown(redis.stop)
tap.setTimeout(120_000)
let namespaces = 0

for (const store of ['memory', 'Redis']) {
  for (const protocol of protocols) {
    for (const [name, make] of Object.entries(guards)) {
      tap.test(`${store}, ${protocol}: a ${name} guard changes neither a response nor what runs`, async (t) => {
        const { app, call } = await site(t, protocol, {
          redis: store === 'Redis' && redis.url,
          namespace: `test-${++namespaces}`
        })
        const guard = await make(app)
        let events: string[] = []
        for (const event of ['preSerialization', 'onSend', 'onError', 'onResponse'])
          app.addHook(event as 'onResponse', (...args: unknown[]) => {
            events.push(event)
            ;(args.at(-1) as () => void)()
          })
        for (const [index, { later, handler, ...rest }] of Object.values(routes).entries()) {
          app.get(
            `/${index}`,
            {
              ...rest,
              preHandler: [
                (request, reply, done) => (request.headers.bare ? done() : guard(request, reply, done)),
                ...(later ? [later] : [])
              ]
            },
            function (request, reply) {
              events.push('handler')
              return handler.call(this, request, reply)
            }
          )
        }
        async function observe (url: string, method: string, headers = {}) {
          events = []
          const answer = await call({ url, method, headers })
          await until(() => events.includes('onResponse'))
          return { answer, events }
        }

        for (const method of ['GET', 'HEAD']) {
          for (const [index, kind] of Object.keys(routes).entries()) {
            // Fastify's own HEAD route fails on a Response.
            if (method === 'HEAD' && kind === 'Response') continue
            const [bare, first] = [
              await observe(`/${index}`, method, { bare: '1' }),
              await observe(`/${index}`, method)
            ]
            t.strictSame([view(first.answer), first.events], [view(bare.answer), bare.events], `${method} ${kind}`)
            if (name !== 'share' || kind === 'hijacked') continue
            const again = await observe(`/${index}`, method)
            const ignored = method === 'GET' ? FRAMING : OWN
            t.strictSame(
              [view(again.answer, ignored), again.events.includes('handler')],
              [view(first.answer, ignored), false],
              `${method} ${kind}, again`
            )
          }
        }
      })
    }
  }
}
