import { parse } from 'node:querystring'
import swagger from '@fastify/swagger'
import { TypeBoxValidatorCompiler } from '@fastify/type-provider-typebox'
import { Validator } from '@seriousme/openapi-schema-validator'
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import { jsonSchemaTransform, serializerCompiler, validatorCompiler } from 'fastify-type-provider-zod'
import tap from 'tap'
import { z } from 'zod'
import { protocols } from '../guards/support.js'
import { ada, routesSite, type Surroundings, useEveryRoute } from './site.js'

const useZod = (app: FastifyInstance): void => {
  app.setValidatorCompiler(validatorCompiler).setSerializerCompiler(serializerCompiler)
}

const refuseToCompile = (): never => {
  throw new Error('not a schema of this app')
}

const withNumbers = (text: string) => Object.fromEntries(
  Array.from(new URLSearchParams(text), ([name, value]) => [name, /^\d+$/.test(value) ? Number(value) : value])
)

const withLowerCaseNames = (text: string) => parse(text.replace(/\w+=/g, (name) => name.toLowerCase()))

const settings: Record<string, Surroundings> = {
  'no setting': {},
  'Ajv without coercion': { server: { ajv: { customOptions: { coerceTypes: false } } } },
  'Ajv that removes all it does not know': { server: { ajv: { customOptions: { removeAdditional: 'all' } } } },
  'Ajv for JSON Type Definition': { server: { ajv: { mode: 'JTD', customOptions: {} } as never } },
  'serializer options': { server: { serializerOpts: { ajv: { coerceTypes: true, removeAdditional: 'all' } } } },
  'a schemaController': {
    server: {
      schemaController: {
        compilersFactory: { buildValidator: () => refuseToCompile, buildSerializer: () => refuseToCompile }
      }
    }
  },
  'a schemaErrorFormatter': { server: { schemaErrorFormatter: ([first]) => new Error(first?.keyword) } },
  'Zod\'s compilers': { before: useZod },
  'TypeBox\'s compiler': { before: (app) => void app.setValidatorCompiler(TypeBoxValidatorCompiler) },
  'a reply serializer': { before: (app) => void app.setReplySerializer((result) => JSON.stringify({ result })) },
  'a query parser that reads numbers': { server: { routerOptions: { querystringParser: withNumbers } } },
  'a query parser that lowers the case of names': {
    server: { routerOptions: { querystringParser: withLowerCaseNames } }
  },
  'no body parsers': { before: (app) => app.removeAllContentTypeParsers() },
  'a JSON parser that keeps the bytes': {
    before: (app) => app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_request, body, done) => {
      done(null, body)
    })
  }
}

for (const protocol of protocols) {
  for (const [name, surroundings] of Object.entries(settings)) {
    tap.test(`every route works in an app with ${name}, over ${protocol}`, async (t) => {
      await t.resolves(async () => useEveryRoute(await routesSite(t, protocol, surroundings)))
    })
  }
}

tap.test('the app\'s own routes keep its compilers and its reply serializer', async (t) => {
  const { app, ask } = await routesSite(t, 'HTTP/1', {
    before: (app) => useZod(app.setReplySerializer((result) => JSON.stringify({ result })))
  })
  app.post('/own', { schema: { body: z.object({ count: z.coerce.number() }) } }, async ({ body }) => body)
  t.strictSame((await ask('/own', { count: '2' })).json, { result: { count: 2 } })
})

tap.test('the app\'s schemaErrorFormatter words the refusals of the schemas', async (t) => {
  const { ask } = await routesSite(t, 'HTTP/1', settings['a schemaErrorFormatter'])
  t.has((await ask('/abort-title', { ...ada, fence: 0 })).json, { statusCode: 400, message: 'minimum' })
  t.has((await ask('/admin/titles?limit=1001')).json, { statusCode: 400, message: 'maximum' })
})

tap.test('what the app\'s hook puts in the query wins over the URL', async (t) => {
  const { app, ask } = await routesSite(t, 'HTTP/1', {
    ...settings['a query parser that reads numbers'],
    before: (app) => app.addHook('onRequest', async ({ query }) => void Object.assign(query as object, { userId: 7 }))
  })
  await app.titleQueue.request({ userId: 7, titleId: 'A' })
  t.equal((await ask('/check-access?userId=8&titleId=A')).json.status, 'granted')
})

tap.test('data is checked with the app\'s formats, keywords, shared schemas and Ajv options', async (t) => {
  const even = { keyword: 'even', validate: (_: boolean, value: number) => value % 2 === 0 }
  const { ask } = await routesSite(t, 'HTTP/1', {
    server: { ajv: { customOptions: { coerceTypes: false, formats: { region: /^(eu|us)$/ }, keywords: [even] } } },
    before: (app) => app.addSchema({ $id: 'region', type: 'string', format: 'region' }),
    routes: { data: Type.Object({ region: Type.Ref('region'), seats: Type.Integer({ even: true }) }) }
  })
  const request = async (region: string, seats: unknown) =>
    (await ask('/request-title', { ...ada, data: { region, seats } })).json
  t.match(await request('mars', 2), { statusCode: 400, message: /^body\/data\/region/ })
  t.match(await request('eu', 3), { statusCode: 400, message: /even/ })
  t.match(await request('eu', '2'), { statusCode: 400, message: /integer/ })
  t.match(await request('eu', 2), { status: 'queued' })
})

tap.test('data is checked by the app\'s own compiler if that reads JSON Schema', async (t) => {
  const { ask } = await routesSite(t, 'HTTP/1', {
    ...settings['TypeBox\'s compiler'],
    routes: { data: Type.Object({ seats: Type.Integer() }) }
  })
  t.match((await ask('/request-title', { ...ada, data: { seats: '2' } })).json, { message: /Expected integer/ })
  t.equal((await ask('/request-title', { ...ada, data: { seats: 2 } })).statusCode, 202)
})

tap.test('beside Zod\'s compilers, data is checked against its schema and the shared ones', async (t) => {
  const { ask } = await routesSite(t, 'HTTP/1', {
    before: (app) => useZod(app.addSchema({ $id: 'region', enum: ['eu', 'us'] })),
    routes: { data: Type.Object({ region: Type.Ref('region') }) }
  })
  const refused = await ask('/request-title', { ...ada, data: { region: 'mars' } })
  t.match(refused.json, { statusCode: 400, message: /region/ })
  t.equal((await ask('/request-title', { ...ada, data: { region: 'eu' } })).statusCode, 202)
})

const addedSchemas = {
  Ajv: {
    server: { ajv: { customOptions: { formats: { tenant: /^t\d$/ } } } },
    headers: Type.Object({ 'x-tenant': Type.Optional(Type.String({ format: 'tenant' })) }),
    teapot: Type.Object({ tea: Type.String() })
  },
  Zod: {
    before: useZod,
    headers: z.looseObject({ 'x-tenant': z.string().regex(/^t\d$/).optional() }),
    teapot: z.object({ tea: z.string() })
  }
}

for (const [name, { headers, teapot, ...surroundings }] of Object.entries(addedSchemas)) {
  tap.test(`the ${name} schemas that the app's onRoute adds are compiled by the app`, async (t) => {
    const site = await routesSite(t, 'HTTP/1', {
      ...surroundings,
      after (app) {
        app.addHook('onRoute', (route) => {
          route.schema = { ...route.schema, headers, response: { ...route.schema?.response as object, 418: teapot } }
        })
        app.addHook('preHandler', async (request, reply) => {
          if (request.headers['x-tenant'] === 't0') return reply.code(418).send({ tea: 'green', secret: true })
        })
      }
    })
    const titlesOf = (tenant: string) =>
      site.call({ method: 'GET', url: '/admin/titles', headers: { 'x-tenant': tenant } })
    t.equal((await titlesOf('other')).statusCode, 400)
    t.equal((await titlesOf('t0')).body, '{"tea":"green"}')
    await t.resolves(useEveryRoute(site))
  })
}

const zodSwagger = { openapi: { openapi: '3.1.0' }, transform: jsonSchemaTransform }

for (const [name, setup] of Object.entries({ with: useZod, without: () => {} })) {
  tap.test(`Zod's Swagger transform, ${name} its compilers, describes our routes and the app's`, async (t) => {
    const { app } = await routesSite(t, 'HTTP/1', {
      before: setup,
      after: (app) => app.register(swagger, { ...zodSwagger, exposeHeadRoutes: true })
    })
    await app.register(async (scope) => {
      useZod(scope)
      scope.post('/own', { schema: { body: z.object({ count: z.number() }) } }, async () => 'ok')
    })
    await app.ready()

    const document = JSON.parse(JSON.stringify(app.swagger()))
    t.strictSame(await new Validator().validate(document), { valid: true })
    const required = (path: string) => document.paths[path].post.requestBody.content['application/json'].schema.required
    for (const path of ['/request-title', '/admin/kick']) t.strictSame(required(path), ['userId', 'titleId'])
    t.strictSame(required('/own'), ['count'])
  })
}

tap.test('a Swagger document under another decorator is made beside Zod\'s compilers too', async (t) => {
  const { app } = await routesSite(t, 'HTTP/1', {
    before: useZod,
    after: (app) => app.register(swagger, { ...zodSwagger, decorator: 'reference' })
  })
  await app.ready()
  t.equal(Object.keys(app.getDecorator<() => { paths: object }>('reference')().paths).length, 5 + 15)
})

tap.test('a Swagger transform that reads JSON Schema still applies to our routes', async (t) => {
  const { app } = await routesSite(t, 'HTTP/1', {
    before: (app) => app.register(swagger, {
      openapi: {},
      transform: ({ schema, url }) => ({ schema: { ...schema, hide: url.startsWith('/admin') }, url: `/v1${url}` })
    })
  })
  await app.ready()
  t.strictSame(Object.keys(app.swagger().paths ?? {}), [
    '/v1/request-title', '/v1/check-access', '/v1/abort-title', '/v1/title-events', '/v1/extend-title'
  ])
})
