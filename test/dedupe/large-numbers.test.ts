import { gzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import tap from 'tap'
import { type Call, kept, site } from '../guards/support.js'
import { verdict } from './helpers.js'

/** The first two are rounded to the third. */
const [ONE, TWO, ROUND] = ['820982911946154501', '820982911946154502', '820982911946154500']
const REUSED = '422 ID_REUSED'

const json = (body: string): Call => ({ headers: { 'content-type': 'application/json' }, body })
const typed = (type: string) => ({ type: 'object', properties: { id: { type } } })

/** Ways in which an app makes a string of a number that has been rounded. */
const sources = {
  'a number': { read: ({ body }) => body.id },
  'a schema that coerces': { schema: { body: typed('string') }, read: ({ body }) => body.id },
  String: { read: ({ body }) => String(body.id) },
  'a template': { read: ({ body }) => `shop:${body.id}:paid` },
  'a query that is coerced': { schema: { querystring: typed('integer') }, read: ({ query }) => `${query.id}` }
}

for (const [source, { schema, read }] of Object.entries(sources)) {
  for (const option of ['id', 'scope']) {
    tap.test(`a rounded number is refused as the ${option}: ${source}`, async (t) => {
      const { app, call } = await site(t)
      let runs = 0
      const preHandler = app.dedupe.share({ ...kept, fingerprint: false, [option]: read })
      app.post('/', { schema, preHandler }, () => ++runs)
      const ask = (id: string) => call({ ...json(`{"id":${id}}`), url: source.includes('query') ? `/?id=${id}` : '/' })
      for (const id of [ONE, TWO, `-${ONE}`, `${ONE}123456`]) t.equal(verdict(await ask(id)), '400 INVALID_ID')
      t.same([(await ask('9007199254740990')).body, (await ask('9007199254740991')).body], ['1', '2'])
    })
  }
}

tap.test('a large ID is taken as it is from a string, or from a parser that does not round', async (t) => {
  const { app, call } = await site(t)
  app.addContentTypeParser('application/exact', { parseAs: 'string' }, async (_request, text) =>
    JSON.parse(text.replace(/\d+/g, '"$&"')))
  const guard = app.dedupe.share({ ...kept, id: ({ body }) => body.id, scope: () => '920982911946154500' })
  app.post('/', { preHandler: guard }, ({ dedupe }) => dedupe.id)
  for (const id of [ONE, TWO, ROUND]) t.equal((await call(json(`{"id":"${id}","to":"920982911946154501"}`))).body, id)
  const body = '{"id":720982911946154500,"to":720982911946154501}'
  t.equal((await call({ headers: { 'content-type': 'application/exact' }, body })).body, '720982911946154500')
})

tap.test('a rounded ID is refused in a compressed body, and by a guard that was added as a hook', async (t) => {
  const { app, call } = await site(t)
  await app.register(compress)
  app.post('/', () => t.fail('ran'))
  app.addHook('preHandler', app.dedupe.share({ ...kept, id: ({ body }) => String(body.id) }))
  const headers = { 'content-type': 'application/json', 'content-encoding': 'gzip' }
  t.match((await call({ headers, body: gzipSync(`{"id":${ONE}}`) })).body, /INVALID_ID.*beyond 2\^53/)
})

for (const [name, options] of Object.entries({
  default: {},
  'of the app': { fingerprint: ({ body, query }) => [body.from, body.to, query.id] }
})) {
  tap.test(`numbers that are rounded alike still differ in the fingerprint: ${name}`, async (t) => {
    const { app, call } = await site(t)
    const properties = { from: { type: 'string' }, to: { type: 'number' } }
    const schema = { querystring: typed('integer'), body: { type: 'object', properties, additionalProperties: false } }
    app.post('/', { schema, preHandler: app.dedupe.share({ ...kept, ...options }) }, () => 'sent')
    const ask = async (body: string, id = ONE) => verdict(await call({ ...json(body), url: `/?id=${id}` }))
    t.equal(await ask(`{"from":${ONE},"to":${TWO}}`), '200')
    t.equal(await ask(`{ "to": ${TWO}, "ignored": 1798612100500000001, "from": ${ONE} }`), '200')
    for (const [from, to] of [[TWO, ONE], [ONE, ONE], [ROUND, TWO]]) {
      t.equal(await ask(`{"from":${from},"to":${to}}`), REUSED)
    }
    t.equal(await ask(`{"from":${ONE},"to":${TWO}}`, TWO), REUSED)
  })
}
