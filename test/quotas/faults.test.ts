import t from 'tap'
import { code, startRivals } from '../support/apps.js'
import { until } from '../support/until.js'

const three = { limit: 3, window: '5m' }

t.test('a take or a refund whose reply is lost counts once', async (t) => {
  const { proxy, victim } = await startRivals(t)
  await victim.quotas.take('k', three)
  const [result] = await Promise.all([victim.quotas.take('k', three), proxy.loseNextReply()])
  t.match(result, { allowed: true, remaining: 1 })
  await Promise.all([result.refund(), proxy.loseNextReply()])
  t.match(await victim.quotas.peek('k', three), { remaining: 2 })
})

t.test('a take that ran but was answered too late is given back', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 1000 })
  await victim.quotas.take('k', three)
  proxy.delay(300)
  const take = victim.quotas.take('k', three)
  await until(async () => (await rival.quotas.peek('k', three)).remaining === 1)
  proxy.blackHole()
  await t.rejects(take, code('STORE_UNAVAILABLE'))
  proxy.restore()
  t.ok(await until(async () => (await rival.quotas.peek('k', three)).remaining === 2))
})

t.test('with Redis down the guard answers 503, or lets requests through with skipOnError', async (t) => {
  const { server, victim } = await startRivals(t, { storeTimeout: 200 }, (app) => {
    app.get('/strict', { preHandler: app.quotas.guard({ ...three, key: () => 'k' }) }, async () => 'ok')
    app.get(
      '/lax',
      { preHandler: app.quotas.guard({ ...three, key: (request) => request.query.key, skipOnError: true }) },
      async () => 'ok'
    )
  })
  await server.kill()
  t.match(await victim.inject('/strict'), { statusCode: 503, headers: { 'retry-after': '1' } })
  t.match(await victim.inject('/lax?key=k'), { statusCode: 200 })
  t.match(await victim.inject('/lax'), { statusCode: 400 }, 'a bad key is still refused')
})
