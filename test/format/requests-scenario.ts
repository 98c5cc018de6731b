// The routes and requests behind requests.json. The fixtures were made from these values, so they stay as they are.
import { text } from 'node:stream/consumers'
import multipart from '@fastify/multipart'
import Fastify, { type FastifyInstance, type InjectOptions } from 'fastify'
import coordination from '../../index.js'
import { HOST, type RedisServer } from '../support/redis.js'

const LONG = '50 years'

function post (url: string, headers: object = {}, payload: InjectOptions['payload'] = { cents: 5 }): InjectOptions {
  return { method: 'POST', url, headers: { 'idempotency-key': 'order-1', ...headers }, payload }
}

export function form (url: string, boundary: string, file = 'bytes'): InjectOptions {
  const part = (disposition: string, content: string) =>
    `--${boundary}\r\nContent-Disposition: form-data; ${disposition}\r\n\r\n${content}\r\n`
  const body = `${part('name="note"', 'hello')}${part('name="file"; filename="a"', file)}--${boundary}--\r\n`
  return post(url, { 'content-type': `multipart/form-data; boundary=${boundary}` }, body)
}

const A = { host: 'a.example' }
const ADA = { authorization: 'ada', 'x-api-key': 'ada', 'accept-language': 'de' }
const JSON_TYPE = { 'content-type': 'application/json' }
const varying = (scope: string, vary: string) =>
  post(`/vary/${scope}?vary=${vary}`, { ...ADA, 'idempotency-key': vary })

/** Each of these got a 201, which is kept. */
export const ANSWERED = {
  oneHost: post('/one-host', A),
  oneHostLong: post('/one-host?repeat=1000', { ...A, 'idempotency-key': 'long' }),
  twoGuards: post('/two-guards', A),
  twoHosts: post('/two-hosts', A),
  hostPattern: post('/host-pattern', A),
  hostBesideDefault: post('/beside', A),
  defaultBesideHost: post('/beside', { host: 'other.example', 'idempotency-key': 'order-2' }),
  oneVersion: post('/one-version', { 'accept-version': '1.x' }),
  twoVersions: post('/two-versions', { 'accept-version': '1.2.0' }),
  oneTenant: post('/one-tenant', { 'x-tenant': 'a' }),
  twoTenants: post('/two-tenants', { 'x-tenant': 'a' }),
  publicByAuthorization: varying('public', 'Authorization'),
  publicByApiKey: varying('public', 'X-Api-Key'),
  publicByAnything: varying('public', '*'),
  publicByLanguage: varying('public', 'Accept-Language'),
  ownByAuthorization: varying('own', 'Authorization'),
  ownByAnything: varying('own', '*'),
  stream: post('/stream', { 'content-type': 'video/mp4' }, 'frames'),
  streamedForm: form('/streamed-form', 'first'),
  keyValues: form('/key-values', 'first'),
  bytes: post('/plain', { 'content-type': 'image/png', 'idempotency-key': 'bytes' }, 'pixels'),
  bigNumber: post('/plain', JSON_TYPE, '{"account":820982911946154501}')
}

/** The handlers of these never end. */
export const TIMED_OUT = post('/timed-out')
export const TIMED_OUT_ON_HOST = post('/timed-out-on-host', A)
export const RUNNING_ON_HOST = post('/running-on-host', A)

const tenant = {
  name: 'tenant',
  storage () {
    const handlers = new Map()
    return { get: (name) => handlers.get(name) ?? null, set: (name, handler) => void handlers.set(name, handler) }
  },
  deriveConstraint: ({ headers }) => headers['x-tenant']
}

/** Each run of a handler adds its URL to `runs`, and answers with `name`. */
export async function boot (server: RedisServer, name: string, runs: string[] = []): Promise<FastifyInstance> {
  const app = Fastify({ routerOptions: { constraints: { tenant } } })
  await app.register(coordination, { redis: { host: HOST, port: server.port }, closeTimeout: 0 })
  const guard = (options = {}) => app.dedupe.share({ scope: () => '1', keep: LONG, ...options })

  async function handler ({ url, query }, reply) {
    runs.push(url)
    if (query.vary !== undefined) reply.header('vary', query.vary)
    return reply.code(201).send(`${name} ${url}`.repeat(query.repeat ?? 1))
  }
  const endless = ({ url }) => new Promise(() => void runs.push(url))
  const route = (url: string, ...variants: object[]) => {
    for (const constraints of variants) app.post(url, { constraints, preHandler: guard() }, handler)
  }

  route('/one-host', A)
  route('/two-hosts', A, { host: 'b.example' })
  route('/host-pattern', { host: /\.example$/ })
  route('/beside', A, {})
  route('/one-version', { version: '1.2.0' })
  route('/two-versions', { version: '1.2.0' }, { version: '2.0.0' })
  route('/one-tenant', { tenant: 'a' })
  route('/two-tenants', { tenant: 'a' }, { tenant: 'b' })
  app.post('/two-guards', { constraints: A, preHandler: [guard({ keep: 0 }), guard()] }, handler)
  app.post('/vary/public', { preHandler: guard({ scope: 'public' }) }, handler)
  app.post('/vary/own', { preHandler: guard() }, handler)
  app.post('/timed-out', { preHandler: guard({ timeout: 50 }) }, endless)
  app.post('/timed-out-on-host', { constraints: A, preHandler: guard({ timeout: 50 }) }, endless)
  app.post('/running-on-host', { constraints: A, preHandler: guard({ ttl: LONG, timeout: LONG, wait: 50 }) }, endless)

  app.addContentTypeParser('image/png', { parseAs: 'buffer' }, (_request, body, done) => done(null, body))
  app.addContentTypeParser('video/mp4', (_request, payload, done) => done(null, payload))
  route('/plain', {})
  app.post('/stream', { preHandler: guard() }, (request, reply) =>
    text(request.raw).then(() => handler(request, reply))
  )
  app.register(async (scope) => {
    await scope.register(multipart)
    scope.post('/streamed-form', { preHandler: guard() }, async (request, reply) => {
      await (await request.file()).toBuffer()
      return handler(request, reply)
    })
  })
  app.register(async (scope) => {
    const onFile = ({ file }) => text(file).then(() => {})
    await scope.register(multipart, { attachFieldsToBody: 'keyValues', onFile })
    scope.post('/key-values', { preHandler: guard() }, handler)
  })
  await app.ready()
  return app
}
