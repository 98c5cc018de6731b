import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { gunzipSync, gzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import etag from '@fastify/etag'
import fastifyStatic from '@fastify/static'
import type { FastifyInstance } from 'fastify'
import tap from 'tap'
import { Gate, verdict, waits } from '../dedupe/helpers.js'
import { type Call, kept, places, protocols, site, siteBeside } from './support.js'

const file = readFileSync(import.meta.filename)
const GET = (headers: Call['headers'] = {}): Call => ({ method: 'GET', headers })
const withStatic = (app: FastifyInstance) => app.register(fastifyStatic, { root: import.meta.dirname, serve: false })

for (const protocol of protocols) {
  for (const place of places) {
    for (const keep of [0, '1h']) {
      const setting = `${protocol}, ${place} the suite, keep ${keep}`

      /** Sends the first request, and the others while its handler runs. Gives each answer, and the number of runs. */
      const overlap = async (t, setup, handler, first: Call, ...others: Call[]) => {
        const { app, call } = await siteBeside(t, place, setup, protocol)
        const gate = new Gate()
        app.get('/', { preHandler: app.dedupe.share({ scope: 'public', keep }) }, (_request, reply) =>
          gate.pass().then(() => handler(reply))
        )
        const answers = [call(first)]
        await gate.entered()
        for (const other of others) await waits(app, answers.push(call(other)) - 1)
        gate.open()
        return { answers: await Promise.all(answers), runs: gate.runs }
      }

      tap.test(`etag (${setting}): a plain GET never gets another's 304`, async (t) => {
        const matching = GET({ 'if-none-match': `"${createHash('sha1').update('report').digest('base64')}"` })
        const stale = GET({ 'if-none-match': '"old"' })
        const { answers } = await overlap(
          t,
          (app) => app.register(etag),
          () => 'report',
          matching,
          GET(),
          stale,
          matching
        )
        t.same(
          answers.map(({ statusCode, body }) => `${statusCode} ${body}`),
          ['304 ', '200 report', '200 report', '304 ']
        )
      })

      tap.test(`static (${setting}): each caller gets its own range, and equal callers share a run`, async (t) => {
        const [head, middle] = [GET({ range: 'bytes=0-4' }), GET({ range: 'bytes=5-9' })]
        const send = (reply) => reply.sendFile(basename(import.meta.filename))
        const { answers, runs } = await overlap(t, withStatic, send, head, head, middle, GET())
        const expected = [
          [206, file.subarray(0, 5)],
          [206, file.subarray(0, 5)],
          [206, file.subarray(5, 10)],
          [200, file]
        ]
        t.same([answers.map(({ statusCode, bytes }) => [statusCode, bytes]), runs], [expected, 3])
      })

      for (const [status, headers] of Object.entries({
        304: { 'if-modified-since': new Date(Date.now() + 1e9).toUTCString() },
        412: { 'if-match': '"other"' },
        416: { range: 'bytes=999999-' }
      })) {
        tap.test(`static (${setting}): a ${status} is not given to a plain GET`, async (t) => {
          const send = (reply) => reply.sendFile(basename(import.meta.filename))
          const { answers } = await overlap(t, withStatic, send, GET(headers), GET())
          t.same([answers.map(({ statusCode }) => statusCode), answers[1].bytes], [[Number(status), 200], file])
        })
      }

      tap.test(`Vary (${setting}): each language is made once, and goes to those who asked for it`, async (t) => {
        const [de, fr] = [GET({ 'accept-language': 'de' }), GET({ 'accept-language': 'fr' })]
        const send = async (reply) => {
          await new Promise(setImmediate)
          return reply.header('vary', 'Origin, Accept-Language').send(reply.request.headers['accept-language'])
        }
        const { answers, runs } = await overlap(t, undefined, send, de, fr, fr, {
          ...de,
          headers: { ...de.headers, origin: 'x' }
        })
        t.same([answers.map(({ body }) => body), runs], [['de', 'fr', 'fr', 'de'], 2])
      })
    }

    for (const encoding of ['gzip', 'deflate', 'br']) {
      tap.test(`${protocol}, compress ${place} the suite: a retry can refuse ${encoding}`, async (t) => {
        const { app, call } = await siteBeside(
          t,
          place,
          (app) => app.register(compress, { global: false, threshold: 0 }),
          protocol
        )
        let runs = 0
        app.post(
          '/',
          { preHandler: app.dedupe.idempotent({ scope: 'public' }) },
          (_request, reply) => void reply.compress({ run: ++runs })
        )
        const first = await call({ headers: { 'accept-encoding': encoding } })
        t.equal(first.headers['content-encoding'], encoding)
        for (const accepted of ['identity', `*, ${encoding};q=0`, undefined]) {
          const { body, headers } = await call({
            headers: accepted === undefined ? {} : { 'accept-encoding': accepted }
          })
          t.strictSame([body, headers['content-encoding']], ['{"run":1}', undefined])
        }
        t.same((await call({ headers: { 'accept-encoding': `zz, ${encoding.toUpperCase()}` } })).bytes, first.bytes)
      })
    }

    tap.test(`${protocol}: an onSend hook ${place} the suite describes the duplicate itself`, async (t) => {
      const { app, call } = await siteBeside(
        t,
        place,
        (app) =>
          app.addHook('onSend', async ({ headers, id }, reply) => {
            reply.header('x-request-id', id).header('x-via', `${reply.getHeader('x-via')}, hook`)
            if (!reply.hasHeader('x-first-seen')) reply.header('x-first-seen', id)
            if (headers['x-trace']) reply.header('x-trace', headers['x-trace'])
          }),
        protocol
      )
      const preSerialization = async (_request, reply) => void reply.header('x-total', '7')
      app.post('/', { preHandler: app.dedupe.share(kept), preSerialization }, async (_request, reply) =>
        reply.header('x-via', 'handler').send({})
      )
      await call({ headers: { 'x-trace': 'first' } })
      const { headers } = await call()
      t.strictSame(
        ['idempotent-replayed', 'x-request-id', 'x-first-seen', 'x-trace', 'x-via', 'x-total'].map(
          (name) => headers[name]
        ),
        ['true', 'req-2', 'req-2', undefined, 'handler, hook', '7']
      )
    })

    tap.test(`${protocol}: with a signing hook ${place} the suite, each body matches its headers`, async (t) => {
      const sign = (bytes) => createHash('sha1').update(bytes).digest('hex')
      const { app, call } = await siteBeside(
        t,
        place,
        (app) =>
          app.addHook('onSend', async ({ headers }, reply, payload) => {
            reply.header('x-signature', sign(`[${payload}]`))
            if (headers['accept-encoding'] !== 'gzip') return `[${payload}]`
            reply.header('content-encoding', 'gzip')
            return gzipSync(`[${payload}]`)
          }),
        protocol
      )
      app.post('/', { preHandler: app.dedupe.share(kept) }, async () => 'body')
      for (const encodings of [['gzip', 'identity'], ['identity', 'gzip']]) {
        for (const encoding of encodings) {
          const { headers, bytes } = await call({ id: encodings.join(), headers: { 'accept-encoding': encoding } })
          const gzipped = headers['content-encoding'] === 'gzip'
          t.same([String(gzipped ? gunzipSync(bytes) : bytes), gzipped && encoding !== 'gzip'], ['[body]', false])
          t.ok([sign('[body]'), undefined].includes(headers['x-signature']))
        }
      }
    })
  }

  for (const [what, seal] of Object.entries({
    signs: (reply, payload, nonce) => void reply.header('x-signature', `${nonce} ${payload}`),
    encrypts: (_reply, payload, nonce) => `${nonce} ${payload}`
  })) {
    tap.test(`${protocol}: if a hook ${what} the body, a replay keeps the nonce, not the request ID`, async (t) => {
      const { app, call } = await siteBeside(
        t,
        'before',
        (app) =>
          app.addHook('onSend', async ({ id }, reply, payload) => {
            return seal(reply.header('x-request-id', id).header('x-nonce', id), payload, id)
          }),
        protocol
      )
      app.post('/', { preHandler: app.dedupe.share(kept) }, async () => 'body')
      await call()
      const { headers, body } = await call()
      t.same(
        [headers['x-signature'] ?? body, headers['x-nonce'], headers['x-request-id']],
        ['req-1 body', 'req-1', 'req-2']
      )
    })
  }

  tap.test(`${protocol}: a guard that keeps nothing deals with an unfit outcome that another has kept`, async (t) => {
    const { app, call } = await site(t, protocol)
    const [keeping, plain] = [app.dedupe.share(kept), app.dedupe.share({ scope: 'public' })]
    const preHandler = (request, reply, done) =>
      (request.headers.accept === 'a/b' ? keeping : plain)(request, reply, done)
    app.route({
      method: ['GET', 'POST'],
      url: '/',
      preHandler,
      handler: ({ headers }, reply) => reply.header('vary', 'accept').send(headers.accept)
    })
    const ask = (method: string) =>
      call({ method, headers: { accept: 'a/b' } }).then(() => call({ method, headers: { accept: 'c/d' } }))
    t.same([(await ask('GET')).body, verdict(await ask('POST'))], ['c/d', '409 NOT_REPLAYABLE'])
  })

  tap.test(`${protocol}: a kept POST is neither rerun nor replayed for a request that it does not fit`, async (t) => {
    const { app, call } = await site(t, protocol)
    let runs = 0
    app.post('/', { preHandler: app.dedupe.share({ ...kept, scope: () => 'ada' }) }, async ({ headers }, reply) => {
      return reply.header('vary', 'accept, authorization').send(`${++runs} ${headers.accept}`)
    })
    const as = (accept: string, authorization: string) => call({ headers: { accept, authorization } })
    t.same([(await as('a/b', 'old')).body, (await as('a/b', 'renewed')).body], ['1 a/b', '1 a/b'])
    t.same([verdict(await as('c/d', 'old')), runs], ['409 NOT_REPLAYABLE', 1])
  })

  tap.test(`${protocol}: a committed GET is not rerun for a request that its 304 does not fit`, async (t) => {
    const { app, call } = await site(t, protocol)
    let runs = 0
    app.get('/', { preHandler: app.dedupe.share(kept) }, async ({ dedupe }, reply) => {
      await dedupe.commit()
      return reply.header('x-run', ++runs).code(304).send()
    })
    const conditional = GET({ 'if-none-match': '"1"' })
    t.same([await call(conditional), await call(conditional), await call(GET())].map(verdict), [
      '304',
      '304',
      '409 NOT_REPLAYABLE'
    ])
    t.equal(runs, 1)
  })

  tap.test(`${protocol}: an encoding that nobody negotiated is replayed as it is`, async (t) => {
    const { app, call } = await site(t, protocol)
    const bytes = gzipSync('archive')
    app.post('/', { preHandler: app.dedupe.share(kept) }, async (_request, reply) =>
      reply.header('content-encoding', 'gzip').send(bytes)
    )
    for (let i = 0; i < 2; i++) t.same((await call()).bytes, bytes)
  })

  tap.test(`${protocol}: one key is one ID however it is spelled, and two keys are refused`, async (t) => {
    const { app, call } = await site(t, protocol)
    let runs = 0
    app.post('/', { preHandler: app.dedupe.share(kept) }, async ({ dedupe }) => `${++runs} ${dedupe.id}`)
    const ask = (key: string | string[]) => call({ headers: { 'idempotency-key': key } })
    for (const key of ['abc', ['abc', 'abc'], '"abc"', ['"abc"', 'abc'], '"abc";v=1', '"abc", "abc"'])
      t.equal((await ask(key)).body, '1 abc')
    for (const key of ['a, b', '"a, b"', ['a, b', 'a, b']]) t.equal((await ask(key)).body, '2 a, b')
    for (const key of ['"q\\"\\\\"', 'q"\\']) t.equal((await ask(key)).body, '3 q"\\')
    t.same([(await ask('abc, abc')).body, (await ask('"open')).body], ['4 abc, abc', '5 "open'])
    for (const key of [['a', 'b'], '"a", "b"', ['abc', '"abd"']]) {
      t.match(await ask(key), { statusCode: 400, body: /INVALID_ID.*2 different values/ })
    }
  })
}
