import swagger from '@fastify/swagger'
import { Validator } from '@seriousme/openapi-schema-validator'
import Fastify from 'fastify'
import { jsonSchemaTransform, serializerCompiler, validatorCompiler } from 'fastify-type-provider-zod'
import t from 'tap'
import { parse } from 'yaml'
import { z } from 'zod'
import coordination from '../../index.js'

const info = { title: 'test', version: '1' }
const key = () => 'k'
const ok = async () => ({ id: 1, secret: 'hidden' })
const headersOf = (response) => Object.keys(response.headers ?? {}).sort().join(' ')
const X_RATELIMIT = 'x-ratelimit-limit x-ratelimit-remaining x-ratelimit-reset'

async function start (t, options, addRoutes, swaggerFirst = false) {
  const app = Fastify()
  t.teardown(() => app.close())
  if (swaggerFirst) await app.register(swagger, options)
  await app.register(coordination, { redis: false })
  if (!swaggerFirst) await app.register(swagger, options)
  await app.register(async (scope) => addRoutes(scope), { prefix: '/v1' })
  await app.ready()
  t.strictSame(await new Validator().validate(structuredClone(app.swagger())), { valid: true })
  t.notMatch(JSON.stringify(app.swagger()), /x-fastify/)
  return app
}

const formats = {
  'OpenAPI 3.0': { openapi: { info } },
  'OpenAPI 3.1': { openapi: { openapi: '3.1.0', info } },
  'Swagger 2': { swagger: { info } }
}

for (const [format, options] of Object.entries(formats)) {
  t.test(`${format}: each guard shows what it reads, refuses and sets`, async (t) => {
    const app = await start(t, options, (app) => {
      const quota = (more) => app.quotas.guard({ key, limit: 1, window: '1m', ...more })
      app.post('/pay/:id', { preHandler: [app.dedupe.idempotent({ scope: key }), quota({ statusCode: 402 })] }, ok)
      app.get('/reject', { preHandler: app.dedupe.reject({ id: 'X-Request-Id', skipOnError: true }) }, ok)
      app.get('/local', { onRequest: quota({ fallback: true, headers: 'ietf' }) }, ok)
      app.get('/observed', { preHandler: quota({ observe: true }) }, ok)
      app.route({ method: ['PUT', 'DELETE'], url: '/lock', preHandler: app.locks.guard({ key }), handler: ok })
      app.get('/title', { preHandler: app.titleQueue.guard({ turn: key }) }, ok)
      app.get('/hidden', { schema: { hide: true }, preHandler: quota({}) }, ok)
    }, format === 'Swagger 2')
    const { paths } = app.swagger()
    const statuses = Object.entries(paths).flatMap(([path, operations]) => {
      return Object.entries(operations).map(([method, { responses }]) => `${method} ${path} ${Object.keys(responses)}`)
    })
    t.same(statuses, [
      'post /v1/pay/{id} 200,400,402,409,422,503,504',
      'get /v1/reject 200,400,422,429',
      'get /v1/local 200,429',
      'get /v1/observed 200',
      'put /v1/lock 200,409,503',
      'delete /v1/lock 200,409,503',
      'get /v1/title 200,403,404,503'
    ])
    const { parameters, responses } = paths['/v1/pay/{id}'].post
    t.match(parameters, [{ in: 'path', name: 'id' }, { in: 'header', name: 'idempotency-key', required: true }])
    t.match(paths['/v1/reject'].get.parameters, [{ in: 'header', name: 'x-request-id', required: false }])
    t.equal(headersOf(responses[200]), `idempotent-replayed ${X_RATELIMIT}`)
    t.equal(headersOf(responses[402]), `retry-after ${X_RATELIMIT}`)
    t.match(responses[409].description, /FST_COORD_OUTCOME_UNKNOWN.*FST_COORD_NOT_REPLAYABLE/)
    t.equal(headersOf(paths['/v1/local'].get.responses[200]), 'ratelimit ratelimit-policy')
    t.strictSame(parse(app.swagger({ yaml: true })), JSON.parse(JSON.stringify(app.swagger())))
  })
}

t.test('what the route says wins, and nothing changes in validation or serialization', async (t) => {
  const schema = {
    headers: { type: 'object', properties: { 'Idempotency-Key': { type: 'string', description: 'Ours.' } } },
    response: {
      200: { type: 'object', properties: { id: {} }, headers: { 'X-RateLimit-Limit': { type: 'string' } } },
      429: { description: 'Slow down.', type: 'object', properties: { message: {} } },
      '4xx': { description: 'Any.', type: 'object', properties: { code: {} } }
    }
  }
  const app = await start(t, formats['OpenAPI 3.1'], (app) => {
    const preHandler = [app.dedupe.idempotent({ scope: key }), app.quotas.guard({ key, limit: 1, window: '1m' })]
    app.post('/own', { schema, preHandler }, ok)
    app.post('/bare', { preHandler }, ok)
  })
  const { parameters, responses } = app.swagger().paths['/v1/own'].post
  t.same(parameters.map(({ description }) => description), ['Ours.'])
  t.equal(responses[429].description, 'Slow down.')
  t.equal(headersOf(responses[200]), 'X-RateLimit-Limit idempotent-replayed x-ratelimit-remaining x-ratelimit-reset')
  t.same(responses[422].content, responses['4XX'].content)

  const post = async (url, id?) =>
    (await app.inject({ method: 'POST', url, headers: id && { 'idempotency-key': id } })).json()
  t.same(await post('/v1/own', 'a'), { id: 1 })
  t.same(Object.keys(await post('/v1/own', 'b')), ['message'])
  t.has(await post('/v1/bare'), { code: 'FST_COORD_ID_REQUIRED' })
})

t.test('routes with Zod schemas, and a transform that moves them, are described too', async (t) => {
  const transform = (input) => ({ ...jsonSchemaTransform(input), url: `/api${input.url}` })
  const app = await start(t, { ...formats['OpenAPI 3.1'], transform }, (app) => {
    app.setValidatorCompiler(validatorCompiler).setSerializerCompiler(serializerCompiler)
    const schema = { body: z.object({ cents: z.number() }), response: { 201: z.object({ id: z.number() }) } }
    app.post('/pay', { schema, preHandler: app.dedupe.idempotent({ scope: key }) }, ok)
  })
  const { parameters, requestBody, responses } = app.swagger().paths['/api/v1/pay'].post
  t.match(parameters, [{ name: 'idempotency-key' }])
  t.match(JSON.stringify(requestBody), /cents/)
  t.same(Object.keys(responses), ['201', '400', '409', '422', '503', '504'])
})
