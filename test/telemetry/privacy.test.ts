// backends: all
import { subscribe } from 'node:diagnostics_channel'
import { createRequire } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { trace } from '@opentelemetry/api'
import { IORedisInstrumentation } from '@opentelemetry/instrumentation-ioredis'
import type { FastifyInstance } from 'fastify'
import tap, { type Test } from 'tap'
import { titleAdminRoutes } from '../../index.js'
import { fromHandle } from '../../core/lease/handle.js'
import { startApp } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { ask, startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { startSdk } from './sdk.js'

const USERS = ['ana', 'ben']
const { exporter } = startSdk()
new IORedisInstrumentation({
  requireParentSpan: false,
  responseHook: (span, _name, _args, reply) => span.setAttribute('reply', String(reply))
}).enable()
// The instrumentation patches ioredis when that is required, and an import does not count.
createRequire(import.meta.url)('ioredis')

/** What ioredis itself tells tracers: each command's arguments, and its reply or error. */
const published: unknown[] = []
subscribe('tracing:ioredis:command:asyncEnd', (message) => published.push(message))

const asUser = <T>(user: string, fn: () => Promise<T>): Promise<T> =>
  trace.getTracer('test').startActiveSpan(user, (span) => fn().finally(() => span.end()))

/** Uses every helper with data that contains "secret", and gives the handles and tokens that it saw. */
async function useEverything (app: FastifyInstance, user: string): Promise<string[]> {
  const pay = { url: '/pay', headers: { 'idempotency-key': `secret-id-${user}` } }
  const turn = { userId: `secret-user-${user}`, titleId: 'A', data: { pin: `secret-data-${user}` } }
  for (let i = 0; i < 2; i++) {
    await app.inject(pay)
    await app.dedupe.run(`secret-run-${user}`, () => `secret-value-${user}`, { keep: '1m' })
  }
  await app.titleQueue.run(turn, () => app.quotas.take(`secret-key-${user}`, { limit: 1, window: '1m' }))
  const { handle } = await app.locks.acquire('secret-lock', { owner: `secret-owner-${user}` })
  await app.locks.inspect('secret-lock')
  await (await app.locks.restore(handle))?.release()
  return [handle, fromHandle(handle)?.ticket.slice(10, 32) ?? '']
}

function addPayRoute (app: FastifyInstance): void {
  app.get('/pay', { preHandler: app.dedupe.share({ scope: 'public', keep: '1m' }) }, async () => 'secret-body')
}

async function assertPrivate (t: Test, app: FastifyInstance, disturb: () => Promise<unknown>): Promise<void> {
  await disturb()
  exporter.reset()
  published.length = 0
  const tokens = await Promise.all(USERS.map((user) => asUser(user, () => useEverything(app, user))))

  const spans = exporter.getFinishedSpans()
  const recorded = inspect([spans.map(({ attributes, events, status }) => [attributes, events, status]), published], {
    depth: null, maxArrayLength: null, maxStringLength: null
  })
  t.same(['secret', ...tokens.flat()].filter((secret) => recorded.includes(secret)), [], 'nothing private is recorded')
  t.ok(spans.some(({ name }) => name === 'evalsha') && published.length > 0, 'both recorders are on')

  const traces = spans.filter(({ name }) => USERS.includes(name)).map((span) => span.spanContext().traceId)
  const inTraces = spans.filter((span) => traces.includes(span.spanContext().traceId)).map(({ name }) => name)
  t.same(inTraces.filter((name) => !USERS.includes(name) && !name.startsWith('wait ')), [], 'no batch has a caller')
}

eachBackend((t, backend) => {
  // Memory sends no commands that a tracer could record.
  if (backend.kind === 'memory') return

  t.test('no key, body, value, handle, token or turn data reaches a span, also just after a reconnect', async (t) => {
    const app = await backend.app(t, {}, addPayRoute)
    if (backend.name === 'restricted') return assertPrivate(t, app, async () => {})
    await assertPrivate(t, app, () => Promise.all(backend.servers.map(async (server) => {
      await ask(server, 'script', 'flush')
      await ask(server, 'client', 'kill', 'type', 'normal')
      await ask(server, 'client', 'kill', 'type', 'pubsub')
    })))
  })
})

tap.test('a client that the app passed in hides the suite\'s data, and still shows the app\'s own', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const redis = server.client({ enableAutoPipelining: true })
  await assertPrivate(t, await startApp(t, { redis }, addPayRoute), () => sleep(0))
  await redis.eval('return ARGV[1]', 0, 'mine')
  const own = await until(() => exporter.getFinishedSpans().findLast(({ name }) => name === 'eval'))
  t.has(own.attributes, { 'db.query.text': 'eval return ARGV[1] 0 mine', reply: 'mine' })
})

tap.test('callers who fail together each get an error of their own', async (t) => {
  const server = await startRedis()
  t.teardown(server.stop)
  const inRoutes: unknown[] = []
  const app = await startApp(t, { redis: server.url, storeTimeout: 200 }, async (app) => {
    app.addHook('onError', async (_request, _reply, error) => void inRoutes.push(error))
    await app.register(titleAdminRoutes, { prefix: '/admin', authorize: () => true })
  })
  const errorsOf = (call: (user: string) => Promise<unknown>) =>
    Promise.all(USERS.map((user) => call(user).catch((error: unknown) => error)))
  const assertApart = (name: string, errors: unknown[]): void => {
    const [first, second] = errors as Error[]
    const whole = { code: 'FST_COORD_STORE_UNAVAILABLE', statusCode: 503, retryAfterMs: 1000, cause: Error }
    t.match(errors, [whole, whole], name)
    t.same([first === second, first?.cause === second?.cause], [false, false], name)
  }

  await server.kill()
  assertApart('a batch', await errorsOf((user) => app.locks.acquire(user)))
  assertApart('duplicates', await errorsOf(() => app.dedupe.run('id', () => 1, { onDuplicate: 'share' })))
  await errorsOf(() => app.inject('/admin/titles'))
  assertApart('a shared listing', inRoutes)
})
