import { text } from 'node:stream/consumers'
import { gunzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import cookie from '@fastify/cookie'
import cors from '@fastify/cors'
import formbody from '@fastify/formbody'
import jwt from '@fastify/jwt'
import multipart from '@fastify/multipart'
import rateLimit from '@fastify/rate-limit'
import type { FastifyInstance } from 'fastify'
import tap from 'tap'
import { Gate, verdict } from '../dedupe/helpers.js'
import { type Call, guards, kept, places, siteBeside } from './support.js'

const typed = (type: string, body: string | Buffer): Call => ({ headers: { 'content-type': type }, body })

function form (boundary: string, { note = 'hello', file = 'bytes' } = {}): Call {
  const part = (disposition: string, content: string) =>
    `--${boundary}\r\nContent-Disposition: form-data; ${disposition}\r\n\r\n${content}\r\n`
  const parts = [
    part('name="note"', note),
    part('name="file"; filename="a"', 'first'),
    part('name="file"; filename="b"', file)
  ]
  return typed(`multipart/form-data; boundary=${boundary}`, `${parts.join('')}--${boundary}--\r\n`)
}

const json = (body: string) => typed('application/json', body)
const urlencoded = (body: string) => typed('application/x-www-form-urlencoded', body)
const forms = {
  same: [form('one'), form('another')],
  other: [form('one', { note: 'bye' }), form('one', { file: 'BYTES' })]
}
const lookalike = (amount: number) =>
  json(JSON.stringify({ type: 'field', fieldname: 'a', value: 1, fields: { a: {} }, amount }))

/** The first of `same` runs. The rest of them are its duplicates, and `other` reuse its ID. */
const bodies: Record<string, { setup?: (app: FastifyInstance) => unknown, same: Call[], other: Call[] }> = {
  none: { same: [{}, {}], other: [json('{}'), { url: '/?a=1' }] },
  query: { same: [{ url: '/?a=1&b=2' }, { url: '/?b=2&a=%31' }], other: [{ url: '/?a=2&b=1' }] },
  JSON: { same: [json('{"a":1,"b":[2,3]}'), json('{ "b": [2, 3],\n"a": 1.0 }')], other: [json('{"a":1,"b":[3,2]}')] },
  'JSON that looks like a part': { same: [lookalike(1), lookalike(1)], other: [lookalike(2)] },
  text: {
    same: [typed('text/plain', 'é'), typed('text/plain; charset=utf-8', 'é')],
    other: [typed('text/plain', 'e')]
  },
  Buffer: {
    setup: (app) =>
      app.addContentTypeParser('image/png', { parseAs: 'buffer' }, (_request, body, done) => done(null, body)),
    same: [typed('image/png', Buffer.of(254)), typed('image/png', Buffer.of(254))],
    other: [typed('image/png', Buffer.of(255))]
  },
  form: {
    setup: (app) => app.register(formbody),
    same: [urlencoded('a=x+y&b=2'), urlencoded('b=2&a=x%20y')],
    other: [urlencoded('a=x&b=2')]
  },
  'attached multipart': { setup: (app) => app.register(multipart, { attachFieldsToBody: true }), ...forms },
  'multipart as key values': { setup: (app) => app.register(multipart, { attachFieldsToBody: 'keyValues' }), ...forms },
  'unread multipart': { setup: (app) => app.register(multipart), ...forms },
  'multipart streamed elsewhere': {
    setup: (app) =>
      app.register(multipart, { attachFieldsToBody: true, onFile: async (part) => void await text(part.file) }),
    ...forms
  },
  'unread, with no type': {
    setup: (app) => app.addContentTypeParser('*', (_request, _payload, done) => done(null)),
    same: [{ body: 'a' }, { body: 'a' }],
    other: [{ body: 'b' }]
  }
}

for (const place of places) {
  for (const [kind, { setup, same, other }] of Object.entries(bodies)) {
    tap.test(`only an equal request gets the replay, with the parser ${place} the suite: ${kind}`, async (t) => {
      const { app, call } = await siteBeside(t, place, setup)
      let runs = 0
      app.post('/', { preHandler: app.dedupe.reject(kept) }, async () => ++runs)
      for (const request of same) t.equal((await call(request)).body, '1')
      for (const request of other) t.equal(verdict(await call(request)), '422 ID_REUSED')
    })
  }

  tap.test(`plugins ${place} the suite: a replay has its own CORS, encoding, cookies and rate limit`, async (t) => {
    const { app, call } = await siteBeside(t, place, (app) =>
      app
        .register(cors, { origin: true })
        .register(compress, { threshold: 0 })
        .register(cookie)
        .register(rateLimit, { max: 3 })
    )
    let runs = 0
    app.addHook('preValidation', async ({ headers }, reply) => void reply.setCookie('visit', String(headers.visit)))
    app.post('/', { preHandler: [guards.share(app), guards.lock(app)] }, async (_request, reply) =>
      reply.setCookie('session', 'secret').send({ run: ++runs })
    )
    for (const [visit, encoding] of ['gzip', undefined, 'gzip'].entries()) {
      const origin = `https://${visit}.example`
      const { headers, bytes } = await call({
        headers: { origin, visit: String(visit), ...(encoding && { 'accept-encoding': encoding }) }
      })
      t.strictSame(
        [
          String(encoding ? gunzipSync(bytes) : bytes),
          headers['content-encoding'],
          headers['access-control-allow-origin'],
          headers['x-ratelimit-remaining']
        ],
        ['{"run":1}', encoding, origin, String(2 - visit)]
      )
      t.same(
        headers['set-cookie']?.map((line) => line.split(';')[0]),
        visit === 0 ? ['visit=0', 'session=secret'] : [`visit=${visit}`]
      )
    }
    t.equal(verdict(await call()), '429')
  })

  tap.test(`with jwt ${place} the suite, the Idempotency-Key draft's answers are per user`, async (t) => {
    const { app, call } = await siteBeside(t, place, (app) => app.register(jwt, { secret: 'for this test' }))
    const gate = new Gate()
    app.post('/', {
      onRequest: async (request) => void await request.jwtVerify(),
      preHandler: app.dedupe.reject({ scope: ({ user }) => (user as { sub: string }).sub, keep: '24h', required: true })
    }, gate.pass)
    const as = (sub: string, rest: Call = {}) =>
      call({ ...rest, headers: { authorization: `Bearer ${app.jwt.sign({ sub })}` } })
    const first = as('ann')
    await gate.entered()
    t.same(
      [await as('ann'), await as('ann', { url: '/?other' }), await as('ann', { id: '' }), await call()].map(
        ({ statusCode }) => statusCode
      ),
      [409, 422, 400, 401]
    )
    gate.open()
    t.same([await first, await as('ann', { id: '"id"' }), await as('bob')].map(({ body }) => body), ['1', '1', '2'])
  })
}
