// backends: all
import { once } from 'node:events'
import { request as send } from 'node:http'
import { buffer, text } from 'node:stream/consumers'
import multipart from '@fastify/multipart'
import fc from 'fast-check'
import type { FastifyInstance } from 'fastify'
import tap from 'tap'
import coordination from '../../index.js'
import { ignore } from '../../core/common/promises.js'
import { BodyDigest } from '../../plugins/dedupe/body-digest.js'
import { bareSite, type Call, kept, protocols, site } from '../guards/support.js'
import { eachBackend } from '../support/backends.js'
import { seed } from '../support/seed.js'
import { duplicatesWait, Gate, post, until, verdict } from './helpers.js'

const REUSED = '422 ID_REUSED'
/** It is larger than the default `bodyLimit`. */
const LARGE = 'x'.repeat(1_500_000)

const video = (body: string, type = 'video/mp4'): Call => ({ headers: { 'content-type': type }, body })

function form (boundary: string, file: string, fields = ['a', 'b']): Call & { body: string } {
  const part = (disposition: string, content: string) =>
    `--${boundary}\r\nContent-Disposition: form-data; ${disposition}\r\n\r\n${content}\r\n`
  const parts = fields.map((name) => part(`name="${name}"`, name)).join('')
  const body = `${parts}${file === '' ? '' : part('name="file"; filename="f"', file)}--${boundary}--\r\n`
  return { headers: { 'content-type': `multipart/form-data; boundary=${boundary}` }, body }
}

const withStreams = (app: FastifyInstance) =>
  app.addContentTypeParser(/^video/, (_request, body, done) => done(null, body))
const withForms = (options = {}) => (app: FastifyInstance) =>
  app.register(multipart, { limits: { fileSize: 1e7 }, ...options })

let files = 0
const storeFile = async (part) => void (part.value = `/files/${++files}/${(await text(part.file)).length}`)

/** How a route reads an upload, and how a client sends one. */
const kinds = {
  'a stream as the body': { setup: withStreams, read: ({ body }) => text(body), send: (file) => video(file) },
  'request.file()': { setup: withForms(), read: async (request) => text((await request.file()).file) },
  'request.parts()': {
    setup: withForms(),
    async read (request) {
      for await (const part of request.parts()) await part.toBuffer?.()
    }
  },
  'key values without the file': {
    setup: withForms({ attachFieldsToBody: 'keyValues', onFile: ({ file }) => text(file) })
  },
  'key values with a new path for each file': {
    setup: withForms({ attachFieldsToBody: 'keyValues', onFile: storeFile })
  },
  'parts with a new path for each file': { setup: withForms({ attachFieldsToBody: true, onFile: storeFile }) }
}

for (const protocol of protocols) {
  for (const [kind, given] of Object.entries(kinds)) {
    const { setup, read = ignore, send = (file, boundary) => form(boundary, file) } = given

    tap.test(`${protocol}: an upload's retry is replayed, and another upload is refused: ${kind}`, async (t) => {
      const { app, call } = await site(t, protocol)
      await setup(app)
      let runs = 0
      app.post('/', { preHandler: app.dedupe.idempotent({ scope: 'public' }) }, async (request) => {
        await read(request)
        return ++runs
      })
      for (const [index, start] of ['small', LARGE].entries()) {
        const upload = (end: string, boundary: string) => call({ ...send(start + end, boundary), id: String(index) })
        t.same([(await upload('a', 'one')).body, (await upload('a', 'another')).body], [`${index + 1}`, `${index + 1}`])
        for (const end of ['b', 'aa', '']) t.equal(verdict(await upload(end, 'one')), REUSED)
      }
    })
  }
}

tap.test('a form is not taken for one with a file more, and its fields may come in any order', async (t) => {
  const { app, call } = await site(t)
  await withForms({ attachFieldsToBody: 'keyValues', onFile: ({ file }) => text(file) })(app)
  app.post('/', { preHandler: app.dedupe.share(kept) }, () => 'stored')
  const ask = async (id: string, file: string, fields?: string[]) =>
    verdict(await call({ ...form('x', file, fields), id }))
  t.same([await ask('1', ''), await ask('1', '', ['b', 'a']), await ask('1', 'file')], ['200', '200', REUSED])
  t.same([await ask('2', 'file'), await ask('2', '')], ['200', REUSED])
})

tap.test('equal bytes of another type, or for another range, are another request', async (t) => {
  const { app, call } = await site(t)
  withStreams(app).addContentTypeParser(/^image/, { parseAs: 'buffer' }, (_request, body, done) => done(null, body))
  app.post('/', { preHandler: app.dedupe.share(kept) }, () => 'stored')
  for (const id of ['video', 'image']) {
    const ask = async (type: string, headers = {}) =>
      verdict(await call({ id, body: 'bytes', headers: { 'content-type': `${id}/${type}`, ...headers } }))
    t.same([await ask('a'), await ask('A; v=1'), await ask('b')], ['200', '200', REUSED])
    t.equal(await ask('a', { 'content-range': 'bytes 5-9/10' }), REUSED)
  }
})

for (const [habit, handler] of Object.entries({
  'reads only the start': async ({ body }, reply) => {
    await once(body, 'readable')
    return reply.code(415).send(body.read())
  },
  'reads nothing': (_request, reply) => reply.code(415).send('start')
})) {
  tap.test(`a handler that ${habit} answers before the upload ends, and so does its replay`, async (t) => {
    const { app, origin } = await site(t)
    withStreams(app).post('/', { preHandler: app.dedupe.share(kept) }, handler)
    async function begin (start: string, length = 100) {
      const headers = { 'idempotency-key': 'id', 'content-type': 'video/mp4', 'content-length': length }
      const request = send(await origin(), { method: 'POST', headers, agent: false }).on('error', ignore)
      request.write(start)
      const [response] = await once(request, 'response')
      const body = await text(response)
      request.destroy()
      return verdict({ statusCode: response.statusCode, body })
    }
    t.same([await begin('start'), await begin('start, and more')], ['415', '415'])
    t.same([await begin('other'), await begin('start', 101)], [REUSED, REUSED])
  })
}

tap.test('a duplicate that hangs up while its upload is compared leaves nothing waiting', async (t) => {
  const { app, call, origin } = await site(t)
  withStreams(app).post('/', { preHandler: app.dedupe.share(kept) }, ({ body }) => text(body))
  await call(video('whole'))
  const headers = { 'idempotency-key': 'id', 'content-type': 'video/mp4' }
  const request = send(await origin(), { method: 'POST', headers, agent: false }).on('error', ignore)
  request.write('who')
  await duplicatesWait(app, app, 1)
  request.destroy()
  await duplicatesWait(app, app, 0)
  t.equal((await call(video('whole'))).body, 'whole')
})

tap.test('uploads are compared wherever a guard is put, and other routes still have their bodies', async (t) => {
  const { app, call } = bareSite(t)
  await withForms({ attachFieldsToBody: 'keyValues', onFile: storeFile })(app)
  const handler = ({ body }) => body.file
  app.register(async (scope) => {
    await scope.post('/earlier', handler).register(coordination, { redis: false })
    scope.addHook('preHandler', scope.dedupe.share(kept))
  })
  app.register(async (scope) => {
    await scope.register(coordination, { redis: false })
    const wrapped = scope.dedupe.share(kept)
    scope.post('/wrapped', { preHandler: (request, reply, done) => wrapped(request, reply, done) }, handler)
    withStreams(scope).post('/echo', ({ body }) => buffer(body))
  })
  app.register(async (scope) => {
    await scope.register(coordination, { redis: false })
    const guard = scope.dedupe.share(kept)
    scope.post('/own', { preHandler: guard }, handler)
    scope.register(async (inner) => void inner.post('/hook', handler).addHook('preHandler', guard))
  })

  for (const url of ['/earlier', '/own', '/hook', '/wrapped']) {
    const upload = (boundary: string, file: string) => call({ ...form(boundary, file), url })
    const { body } = await upload('one', 'file')
    t.match(body, /^\/files/)
    t.same([(await upload('two', 'file')).body, verdict(await upload('one', 'FILE'))], [body, REUSED])
  }
  t.ok((await call({ ...video(LARGE), url: '/echo' })).body === LARGE)
})

tap.test('a fingerprint that cannot be compared is refused before the handler runs', async (t) => {
  const { app, call } = await site(t)
  withStreams(app).post('/', { preHandler: app.dedupe.share({ ...kept, fingerprint: ({ body }) => body }) }, t.fail)
  t.match((await call(video('bytes'))).body, /INVALID_OPTION.*fingerprint.*gave a stream/)
})

eachBackend((t, backend) => {
  t.test('uploads that wait on another instance are compared, and one that takes over has its body', async (t) => {
    const gate = new Gate()
    let arrived = 0
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      const refuse = async ({ headers }) => {
        if (await gate.pass() && headers.refuse) throw new Error('refused')
      }
      const preHandler = [async () => void arrived++, app.dedupe.share(kept), refuse]
      withStreams(app).post('/', { preHandler }, ({ body }) => text(body))
    })
    const upload = (app: FastifyInstance, body: string, headers = {}) =>
      post(app, 'id', { payload: Buffer.from(body), headers: { 'content-type': 'video/mp4', ...headers } })
    const refused = upload(a, 'frames', { refuse: 'yes' })
    await gate.entered()
    const answers = ['frames', 'frames', 'FRAMES'].map((body) => upload(b, body))
    await until(() => arrived === 4)
    await duplicatesWait(b, a, 3)
    gate.open()
    const [first, second, other] = await Promise.all(answers)
    t.same([verdict(await refused), first.body, second.body, verdict(other)], ['500', 'frames', 'frames', REUSED])
  })
})

tap.test('the digest of a form depends on its content, and not on its boundary or its chunks', async (t) => {
  const contents = fc.string({ unit: fc.constantFrom('\r\n', '--', '-', 'x', 'one', 'filename='), minLength: 1 })
    .filter((content) => !content.includes('--one'))
  const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 })
  function digestOf (boundary: string, content: string, sizes = [Infinity]) {
    const { headers, body } = form(boundary, content)
    const digest = new BodyDigest(String(headers['content-type']))
    for (let at = 0, index = 0; at < body.length; index++) {
      digest.add(Buffer.from(body.slice(at, at += sizes[index % sizes.length])))
    }
    return [digest.value, digest.bytes, digest.files, digest.complete].join()
  }
  t.doesNotThrow(() => fc.assert(fc.property(contents, contents, cuts, (content, other, sizes) =>
    digestOf('one', content, sizes) === digestOf('a-longer-one', content)
    && digestOf('one', content, sizes).endsWith(',1,true')
    && (digestOf('one', other) === digestOf('one', content)) === (other === content)
  ), { seed, numRuns: 500 }))
})
