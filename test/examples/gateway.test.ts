import { Validator } from '@seriousme/openapi-schema-validator'
import t from 'tap'
import { gateway } from '../../examples/gateway.js'
import { openapi } from '../../examples/openapi.js'
import { inLine } from '../quotas/support.js'
import { startApp } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

const MONTH = { algorithm: 'calendar', period: 'month', limit: 100_000 }

async function start (t) {
  const server = await startRedis()
  t.teardown(server.stop)
  const boot = () => startApp(t, { redis: server.url }, (app) => app.register(openapi).register(gateway))
  return { server, apps: [await boot(), await boot()] }
}

const ask = (app, user, payload, headers?) =>
  app.inject({ method: 'POST', url: `/gateway/${user}/completions`, payload, headers })

t.test('its OpenAPI document is valid, and shows the key header, the refusals and the limit headers', async (t) => {
  const { apps: [app] } = await start(t)
  t.strictSame(await new Validator().validate(app.swagger()), { valid: true })
  const { parameters, responses } = app.swagger().paths['/gateway/{userId}/completions'].post
  t.ok(parameters.some((one) => one.in === 'header' && one.name === 'idempotency-key'))
  t.same(Object.keys(responses), ['200', '400', '402', '409', '422', '429', '503', '504'])
  t.hasProps(responses[200].headers, ['x-ratelimit-limit', 'x-ratelimit-remaining', 'x-ratelimit-reset'])
  t.hasProp(responses[429].headers, 'retry-after')
})

t.test('the provider\'s 429 pauses every instance, and interactive calls go first afterwards', async (t) => {
  const { apps: [a, b] } = await start(t)
  t.has(await ask(a, 'ada', { prompt: 'busy' }), { statusCode: 503 })
  const blockedUntil = await until(async () => (await b.quotas.peek('gateway:provider', { limit: 5 })).blockedUntil)
  const served = []
  const calls = [true, true, false].map(async (batch, index) => {
    const { statusCode } = await ask(b, `user${index}`, { prompt: 'Hello', batch })
    served.push([statusCode, batch, Date.now() >= blockedUntil])
  })
  await inLine(a, 'gateway:provider', 3)
  await Promise.all(calls)
  t.same(served, [[200, false, true], [200, true, true], [200, true, true]])
  t.has(await a.quotas.peek('gateway:account:ada', MONTH), { used: 0 }, 'the refused call cost nothing')
})

t.test('it serves without Redis, and the month then shows what was used', async (t) => {
  const { server, apps } = await start(t)
  await server.kill()
  for (const app of apps) t.has((await ask(app, 'ada', { prompt: 'Hello' })).json(), { tokens: 15 })
  await server.restart()
  t.ok(await until(async () => (await apps[0].quotas.peek('gateway:account:ada', MONTH)).used === 30))
})

t.test('a spent month is a 402, and a retry is answered from the first call', async (t) => {
  const { apps: [a, b] } = await start(t)
  const key = { 'idempotency-key': 'one' }
  await ask(a, 'ada', { prompt: 'Hello' }, key)
  await a.quotas.take('gateway:account:ada', { ...MONTH, cost: 99_900 })
  t.has(await ask(b, 'ada', { prompt: 'Hello' }, key), { statusCode: 200 })
  t.has(await ask(b, 'ada', { prompt: 'Hello' }), { statusCode: 402 })
})

t.test('five wrong keys lock a client out, and right ones do not count', async (t) => {
  const { apps } = await start(t)
  const statuses = []
  for (const key of [...Array(6).fill('open sesame'), ...Array(5).fill('a guess'), 'open sesame']) {
    const login = { method: 'POST', url: '/gateway/login', payload: { key } }
    statuses.push((await apps[statuses.length % 2].inject(login)).statusCode)
  }
  t.same(statuses, [...Array(6).fill(200), ...Array(5).fill(401), 429])
})
