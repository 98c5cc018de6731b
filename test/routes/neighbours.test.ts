import { once } from 'node:events'
import compress from '@fastify/compress'
import etag from '@fastify/etag'
import { FastifyOtelInstrumentation } from '@fastify/otel'
import { fastifyRequestContext, requestContext } from '@fastify/request-context'
import fastifyStatic from '@fastify/static'
import websocket from '@fastify/websocket'
import type { FastifyInstance } from 'fastify'
import { serializerCompiler, validatorCompiler } from 'fastify-type-provider-zod'
import tap from 'tap'
import { protocols } from '../guards/support.js'
import { listen } from '../support/listen.js'
import { startSdk } from '../telemetry/sdk.js'
import { ada, bob, routesSite, useEveryRoute } from './site.js'

startSdk()

const neighbours: Record<string, (app: FastifyInstance) => unknown> = {
  '@fastify/websocket': (app) => app.register(websocket),
  '@fastify/static': (app) => app.register(fastifyStatic, { root: import.meta.dirname }),
  '@fastify/etag': (app) => app.register(etag),
  '@fastify/request-context': (app) => app.register(fastifyRequestContext),
  '@fastify/otel': (app) => app.register(new FastifyOtelInstrumentation().plugin()),
  'fastify-type-provider-zod': (app) => {
    app.setValidatorCompiler(validatorCompiler).setSerializerCompiler(serializerCompiler)
  }
}

for (const protocol of protocols) {
  for (const [name, register] of Object.entries(neighbours)) {
    for (const place of ['before the suite', 'after the suite', 'after the routes']) {
      tap.test(`every route works with handlerTimeout and ${name} ${place}, over ${protocol}`, async (t) => {
        const site = await routesSite(t, protocol, {
          server: { handlerTimeout: 60_000 },
          ...place === 'before the suite' && { before: register },
          ...place === 'after the suite' && { after: register }
        })
        if (place === 'after the routes') await register(site.app)
        await t.resolves(useEveryRoute(site))
      })
    }
  }
}

for (const place of ['before', 'after']) {
  tap.test(`a WebSocket to a route is closed, with @fastify/websocket ${place} the suite`, async (t) => {
    const { app } = await routesSite(t, 'HTTP/1', { [place]: neighbours['@fastify/websocket'] })
    await app.ready()
    await app.titleQueue.request(ada)
    const turn = 'userId=ada&titleId=A'
    for (const url of [`/title-events?${turn}`, `/check-access?${turn}&wait=20s`, '/admin/events']) {
      const messages: unknown[] = []
      let closed
      await app.injectWS(url, {}, {
        onInit (socket) {
          closed = once(socket.on('message', (message) => messages.push(message)), 'close')
        }
      })
      await closed
      t.strictSame(messages, [], url)
    }
  })

  tap.test(`a changed status is never a 304, with @fastify/etag ${place} the suite`, async (t) => {
    const { app, call } = await routesSite(t, 'HTTP/1', { [place]: neighbours['@fastify/etag'] })
    const check = { method: 'GET', url: '/check-access?userId=ada&titleId=A' }
    const headers = { 'if-none-match': String((await call(check)).headers.etag) }
    t.equal((await call({ ...check, headers })).statusCode, 304)
    await app.titleQueue.request(ada)
    t.equal((await call({ ...check, headers })).statusCode, 200)
  })

  tap.test(`user sees its own request's context, with @fastify/request-context ${place} the suite`, async (t) => {
    const { app, call } = await routesSite(t, 'HTTP/1', {
      async [place] (app: FastifyInstance) {
        await app.register(fastifyRequestContext, {
          defaultStoreValues: ({ headers }) => ({ user: headers['x-user'] })
        })
      },
      routes: { user: () => requestContext.get('user' as never) }
    })
    await Promise.all(['ada', 'bob'].map((user) => call({
      url: '/request-title',
      headers: { 'content-type': 'application/json', 'x-user': user },
      body: '{"titleId":"A"}'
    })))
    const turns = await Promise.all([ada, bob].map((turn) => app.titleQueue.check(turn)))
    t.strictSame(turns.map(({ status }) => status).sort(), ['granted', 'waiting'])
  })
}

tap.test('event streams are not compressed, even if the app compresses all text', async (t) => {
  const { app } = await routesSite(t, 'HTTP/1', {
    server: { forceCloseConnections: true },
    before: (app) => app.register(compress, { threshold: 0, customTypes: /^text\// })
  })
  await app.titleQueue.request(ada)
  for (const url of ['/title-events?userId=ada&titleId=A', '/admin/events']) {
    const { headers, body } = await fetch(await listen(app) + url, { signal: AbortSignal.timeout(10_000) })
    t.equal(headers.get('content-encoding'), null, url)
    await body?.cancel()
  }
})
