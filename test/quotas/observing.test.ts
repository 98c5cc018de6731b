// backends: all
import tap from 'tap'
import coordination from '../../index.js'
import { allowListings } from '../on-call/support.js'
import { code, loggingApp, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { lasting } from './support.js'

const key = () => 'k'
const ok = async () => 'ok'

eachBackend((t, backend) => {
  t.before(() => allowListings(backend))

  t.test('a guard that observes reports what it would refuse, and affects nothing', async (t) => {
    const refusals = []
    const app = await backend.app(t, {}, (app) => {
      const onRefusal = ({ query }, result) => refusals.push({ n: query.n, ...result })
      const strict = { ...lasting('fixed', 2), wait: '1h', blockFor: '1h' }
      const trial = app.quotas.guard({ key, ...strict, observe: true, onRefusal })
      app.get('/', { preHandler: [trial, app.quotas.guard({ key, ...lasting('fixed', 5), headers: false })] }, ok)
    })
    for (const n of [1, 2, 3, 4]) {
      const { statusCode, headers } = await app.inject(`/?n=${n}`)
      t.same([statusCode, Object.keys(headers).filter((name) => /limit|retry/.test(name))], [200, []])
    }
    await until(() => refusals.length === 2)
    t.match(refusals, ['3', '4'].map((n) => ({ n, allowed: false, remaining: 0, blockedUntil: Number })))
    const { items } = await app.quotas.list()
    t.same(items.map(({ key, limits, ...rest }) => [key, limits[0].used, rest]), [['k', 4, {}]])
  })

  t.test('a guard that observes settles as one that enforces would', async (t) => {
    const left = []
    const app = await backend.app(t, {}, (app) => {
      const preHandler = app.quotas.guard({
        key,
        ...lasting('fixed', 10),
        cost: ({ query }) => Number(query.cost),
        actualCost: ({ query }) => query.actual && Number(query.actual),
        observe: true,
        onRefusal: (_, { remaining }) => left.push(remaining)
      })
      app.get('/', { preHandler }, async ({ query }, reply) => reply.code(Number(query.status ?? 200)).send())
    })
    await app.inject('/?cost=5&actual=1')
    await app.inject('/?cost=4&status=500')
    t.ok(await until(async () => {
      await app.inject('/?cost=11')
      return left.at(-1) === 9
    }))
  })

  t.test('onRefusal hears of each refusal, and statusCode is sent for it', async (t) => {
    const results = []
    const app = await backend.app(t, {}, (app) => {
      const limits = { month: lasting('calendar', 1) }
      const onRefusal = (_, result) => results.push(result)
      const preHandler = app.quotas.guard({ key, limits, statusCode: 402, cacheRefusals: '1m', onRefusal })
      app.get('/', { preHandler }, ok)
    })
    const responses = [await app.inject('/'), await app.inject('/'), await app.inject('/')]
    t.same(responses.map(({ statusCode }) => statusCode), [200, 402, 402])
    t.has(responses[1].json(), { statusCode: 402, ...code('QUOTA_EXCEEDED') })
    t.ok(responses[1].headers['retry-after'] > 0)
    t.same(results.map(({ allowed, refusedBy }) => [allowed, refusedBy]), [[false, 'month'], [false, 'month']])
  })
})

tap.test('the errors of onRefusal, and of an observer\'s callbacks, are logged and change no response', async (t) => {
  const { app, logs } = loggingApp(t)
  await app.register(coordination, { redis: false })
  const fail = () => { throw new Error('a mistake') }
  const guards = {
    thrown: { key, onRefusal: fail },
    rejected: { key, onRefusal: async () => fail() },
    observed: { key: fail, observe: true }
  }
  for (const [name, options] of Object.entries(guards)) {
    app.get(`/${name}`, { preHandler: app.quotas.guard({ ...lasting('fixed', 0), ...options }) }, ok)
  }
  const statuses = []
  for (const name of Object.keys(guards)) statuses.push((await app.inject(`/${name}`)).statusCode)
  t.same(statuses, [429, 429, 200])
  t.equal(logs.filter(({ err }) => err?.message === 'a mistake').length, 3)
})

tap.test('a guard that observes does not wait for a silent store', async (t) => {
  const { proxy, victim } = await startRivals(t, { storeTimeout: '1h' }, (app) => {
    const preHandler = app.quotas.guard({ key, ...lasting('fixed', 1), observe: true, actualCost: () => 0 })
    app.get('/', { preHandler }, ok)
  })
  proxy.blackHole()
  t.equal((await victim.inject('/')).statusCode, 200)
  proxy.restore()
})
