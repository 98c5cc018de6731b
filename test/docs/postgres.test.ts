// Runs the samples that need PostgreSQL, each on two apps that are set up as the README says.
import Fastify from 'fastify'
import t, { type Test } from 'tap'
import { deferred } from '../../core/common/promises.js'
import coordination from '../../index.js'
import { openPool, startPostgres } from '../support/postgres.js'
import { ask, startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { readPage, samplesOf, sampleWith } from './pages.js'
import { authenticate, post, runSample, statusesOf, times } from './run-sample.js'

t.setTimeout(120_000)
const [postgres, redis] = await Promise.all([startPostgres(), startRedis()])
const db = openPool(postgres.url)
t.teardown(() => Promise.all([db.end(), postgres.stop(), redis.stop()]))
await db.query(`CREATE TABLE wallets (user_id text PRIMARY KEY, cents bigint);
  CREATE TABLE orders (id serial, user_id text);
  CREATE TABLE stock AS SELECT 'mug' AS sku, 5 AS count`)

const sampleOf = (page: string, index: number) => samplesOf(readPage(`docs/${page}.md`))[index].code
const setUp = sampleWith('README.md', 'fastifyPostgres').replace(/redis:\/\/[^']+/, redis.url)
const balanceOf = async (user) =>
  Number((await db.query('SELECT * FROM wallets WHERE user_id = $1', [user])).rows[0].cents)

function startSample (t: Test, page: string, index: number, standIns: object = {}) {
  return Promise.all(times(2, async () => {
    const app = Fastify()
    t.teardown(() => app.close())
    const globals = { app, coordination, authenticate, process: { env: { DATABASE_URL: postgres.url } }, ...standIns }
    await runSample(`${setUp}\n${sampleOf(page, index)}`, globals)
    return { app }
  }))
}

t.test('a top-up', async (t) => {
  const charges = new Map()
  let timesOut = true
  const [a, b] = await startSample(t, 'guides/payments', 0, {
    billing: {
      cardOf: async () => 'card',
      async charge (_card, cents, { idempotencyKey: id }) {
        if (!charges.has(id)) charges.set(id, { id, cents })
        if (timesOut) throw new Error('The provider charged, but its answer was lost')
        return charges.get(id)
      }
    }
  })
  const topUp = (on, cents = 500) => post(on, '/top-up', { cents }, { 'x-user': 'ada', 'idempotency-key': 'one' })
  t.equal((await topUp(a)).statusCode, 500)
  timesOut = false
  t.equal((await topUp(b, 900)).statusCode, 422, 'the first charge pays for no other request')
  t.has((await topUp(b)).json(), { balance: 500 })
  await ask(redis, 'FLUSHALL')
  t.has((await topUp(a)).json(), { balance: 500 })
  t.same([charges.size, await balanceOf('ada')], [1, 500])
})

t.test('payments with no PostgreSQL', async (t) => {
  const charges = []
  const provider = deferred<void>()
  let arrived = 0
  let failing: 'lookup' | 'charge' | undefined
  const [a, b] = await startSample(t, 'guides/payments', 1, {
    authenticate: (request) => authenticate(request).then(() => void arrived++),
    billing: {
      async cardOf (userId) {
        if (failing === 'lookup') throw new Error('The database is away')
        return `card of ${userId}`
      },
      async charge (card, cents, { idempotencyKey }) {
        const charge = charges.push([card, cents, idempotencyKey])
        await provider.promise
        if (failing === 'charge') throw new Error('The provider timed out')
        return { charge }
      }
    }
  })
  const pay = (on, key, user = 'ada', cents = 500) =>
    post(on, '/pay', { cents }, { 'x-user': user, ...key && { 'idempotency-key': key } })

  t.equal((await pay(a, 'flag', 'ada', true)).statusCode, 400)
  arrived = 0
  const retries = Promise.all([a, b, a, b].map((on) => pay(on, 'one')))
  await until(() => arrived === 4 && charges.length > 0)
  provider.resolve()
  const answers = [...await retries, await pay(b, 'one')].map((response) => response.json())
  t.strictSame(answers, times(5, () => ({ charge: 1 })), 'concurrent and later retries get the first answer')
  await pay(b, 'one', 'bo')
  t.has(charges, [['card of ada', 500], ['card of bo', 500]], 'each user is charged once')
  t.equal(new Set(charges.splice(0).map(([, , key]) => key)).size, 2, 'under a provider key of their own')
  t.same(statusesOf([await pay(a, undefined), await pay(b, 'one', 'ada', 900)]), [400, 422], 'no key; a reused key')

  for (const [step, retried] of [['lookup', 200], ['charge', 500]] as const) {
    failing = step
    const first = await pay(a, step)
    failing = undefined
    t.same(statusesOf([first, await pay(b, step)]), [500, retried], `the retry of a failed ${step} gets ${retried}`)
    t.equal(charges.splice(0).length, 1, 'and the provider is called once')
  }
})

t.test('webhooks', async (t) => {
  const runs = []
  const work = deferred<void>()
  let verified = 0
  const [a, b] = await startSample(t, 'guides/webhooks', 0, {
    async verifySignature ({ headers }) {
      if (headers.signature !== 'good') throw Object.assign(new Error('Bad signature'), { statusCode: 400 })
      verified++
    },
    async applyEvent (_tx, { id, fails }) {
      runs.push(id)
      await work.promise
      if (fails) throw Object.assign(new Error('No such order yet'), { statusCode: fails })
    }
  })
  const deliver = (on, event, signature = 'good') => post(on, '/webhook', event, { signature })

  t.equal((await deliver(a, { id: 'e1' }, 'bad')).statusCode, 400, 'a bad signature is refused')
  let acknowledged = 0
  const deliveries = Promise.all(
    [a, b, a, b].map((on, attempt) => deliver(on, { id: 'e1', attempt }).finally(() => acknowledged++))
  )
  await until(() => verified === 4 && runs.length > 0)
  t.equal(acknowledged, 0, 'nothing is acknowledged before the work is done')
  work.resolve()
  t.same(statusesOf([...await deliveries, await deliver(b, { id: 'e1' })]), times(5, () => 200))
  t.same(runs.splice(0), ['e1'], 'deliveries that differ are handled once')
  t.equal((await deliver(b, { id: 'e1' }, 'bad')).statusCode, 400, 'a bad signature gets no kept answer')

  const answers = []
  for (const [on, fails] of [[a, 500], [b, 404], [a], [b]]) answers.push(await deliver(on, { id: 'e2', fails }))
  t.same(statusesOf(answers), [500, 404, 200, 200])
  t.same(runs, ['e2', 'e2', 'e2'], 'an event runs again after each throw, and not after its success')
  await a.app.dedupe.forget('e2', { route: 'POST /webhook' })
  t.same([(await deliver(b, { id: 'e2' })).statusCode, runs.length], [200, 3], 'even if the store forgets it')
})

t.test('prepaid credits', async (t) => {
  await db.query('INSERT INTO wallets VALUES (\'cy\', 60)')
  const draw = async ({ fails }) => fails ? Promise.reject(new Error('No ink')) : 'url'
  const apps = await startSample(t, 'guides/credits', 0, { images: { draw } })
  const buy = (key, body = {}) => post(apps[key % 2], '/images', body, { 'x-user': 'cy', 'idempotency-key': `${key}` })
  t.same([(await buy(9, { fails: true })).statusCode, await balanceOf('cy')], [500, 60])
  for (let round = 0; round < 2; round++) {
    t.same(statusesOf(await Promise.all(times(4, buy))).sort(), [200, 200, 402, 402])
    t.equal(await balanceOf('cy'), 10)
    await ask(redis, 'FLUSHALL')
  }
})

t.test('an order and a sale, on apps that then outlast a restart of PostgreSQL', async (t) => {
  await startSample(t, 'guides/locking', 0, { sku: 'mug' })
  t.same((await db.query('SELECT count FROM stock')).rows, [{ count: 3 }])
  const [a, b] = await startSample(t, 'reference/postgres', 0)
  const order = async (on) => (await post(on, '/orders', {}, { 'x-user': 'ada', 'idempotency-key': 'one' })).json()
  t.same(await order(a), { id: 1 })
  await Promise.all([ask(redis, 'FLUSHALL'), postgres.restart()])
  t.same(await order(b), { id: 1 })
})
