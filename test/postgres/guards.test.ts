// backends: all
import fastifyPostgres from '@fastify/postgres'
import Fastify from 'fastify'
import tap from 'tap'
import coordination from '../../index.js'
import { code, startApp } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { invalid, mustNotRun, onPostgres, STEPPED } from './support.js'

const database = await onPostgres()
const scope = (request) => request.headers['x-user'] ?? 'ada'

const post = (app, payload = {}, headers = {}, url = '/pay') =>
  app.inject({ method: 'POST', url, payload, headers: { 'idempotency-key': 'k', ...headers } })

eachBackend((t, backend) => {
  t.test('a retry after a failure skips the step that committed, and runs the one that did not', async (t) => {
    const { postgres, inTransaction, write, effects } = await database(t)
    let tries = 0
    const [a, b] = await backend.apps(t, 2, { postgres }, (app) => {
      app.post('/pay', { preHandler: app.dedupe.idempotent({ scope, commit: 'manual' }) }, async ({ dedupe }) => {
        const attempt = ++tries
        const charge = await inTransaction((tx) => dedupe.step(tx, 'charge', () => write(tx, `charge ${attempt}`)))
        return inTransaction(async (tx) => {
          const credit = await dedupe.step(tx, 'credit', () => write(tx, `credit ${attempt}`))
          if (attempt === 1) throw new Error('The connection broke')
          return { charge, credit }
        })
      })
    })
    t.equal((await post(a)).statusCode, 500)
    for (const app of [b, a]) t.same((await post(app)).json(), { charge: 'charge 1', credit: 'credit 2' })
    t.equal(tries, 2)

    t.ok(await a.dedupe.forget('k', { route: 'POST /pay', scope: 'ada' }))
    t.same((await post(b)).json(), { charge: 'charge 1', credit: 'credit 2' }, 'forget leaves the steps')
    t.same([tries, await effects()], [3, ['charge 1', 'credit 2']])
  })

  t.test('the first step to commit binds the ID to its fingerprint, for every step', async (t) => {
    const { postgres, inTransaction, write, effects } = await database(t)
    const app = await backend.app(t, { postgres }, (app) => {
      app.post('/pay', { preHandler: app.dedupe.idempotent({ scope, commit: 'manual' }) }, async ({ dedupe, body }) => {
        await inTransaction((tx) => dedupe.step(tx, body.step, body.fails ? mustNotRun : () => write(tx, body.step))
          .catch((error) => error.code === undefined || Promise.reject(error)))
        throw new Error('The ID is free again')
      })
    })
    const status = async (body, headers?) => (await post(app, body, headers)).statusCode
    t.same([await status({ step: 'x', fails: true }), await status({ step: 'a' })], [500, 500])
    t.has((await post(app, { step: 'a', cents: 2 })).json(), { statusCode: 422, ...code('ID_REUSED') })
    t.same([await status({ step: 'b' }), await status({ step: 'a' })], [422, 500])
    t.equal(await status({ step: 'b' }, { 'x-user': 'bob' }), 500)
    t.same(await effects(), ['a', 'b'])
  })
})

tap.test('key tells apart namespaces, routes, constraints, scopes and IDs, and never changes', async (t) => {
  const start = (namespace?: string) => startApp(t, { redis: false, namespace }, (app) => {
    const preHandler = app.dedupe.reject({ scope })
    for (const url of ['/pay', '/refund']) app.post(url, { preHandler }, async ({ dedupe }) => dedupe.key)
    app.post('/tenant', { preHandler, constraints: { host: /\.example$/ } }, async ({ dedupe }) => dedupe.key)
  })
  const [app, other] = [await start(), await start('other')]
  const keys = (await Promise.all([
    post(app), post(other), post(app, {}, {}, '/refund'), post(app, {}, { 'x-user': 'bob' }),
    post(app, {}, { 'idempotency-key': 'l' }),
    ...['a.example', 'b.example'].map((host) => post(app, {}, { host }, '/tenant'))
  ])).map(({ body }) => body)
  keys.push(await app.dedupe.run('k', ({ key }) => key))
  t.equal(new Set(keys).size, 8)
  t.equal((await post(app, { other: 'body' })).body, keys[0])
  // Providers and PostgreSQL have these stored, so no release may change them.
  t.same([keys[0], keys[5], keys[7]], [
    'c9496c6d-0919-818e-850a-76e65b08eb75',
    '4e356452-2818-8882-8ee4-31594a873194',
    '0bd3affb-294e-8652-88cf-a73d8a3037d6'
  ])
})

tap.test('key and step are those of the guard that keeps, and are refused where that is unclear', async (t) => {
  const { postgres, inTransaction, write, effects } = await database(t)
  const app = await startApp(t, { redis: false, postgres }, (app) => {
    const oneAtATime = app.dedupe.reject({ id: scope })
    const handler = ({ dedupe }) => inTransaction((tx) => dedupe.step(tx, 'pay', () => write(tx, dedupe.key)))
    app.post('/pay', { preHandler: [app.dedupe.idempotent({ scope, commit: 'manual' }), oneAtATime] }, handler)
    const debounce = app.dedupe.reject({ id: scope, scope, ...STEPPED })
    app.post('/two', { preHandler: [app.dedupe.idempotent({ scope, commit: 'manual' }), debounce] }, handler)
    app.addContentTypeParser('image/png', (_request, stream, done) => done(null, stream))
    const keepsFailures = app.dedupe.idempotent({ scope })
    app.post('/start', { preHandler: [keepsFailures, app.dedupe.share({ scope, ...STEPPED })] }, handler)
  })
  for (const key of ['first', 'second']) await post(app, {}, { 'idempotency-key': key })
  t.equal(new Set(await effects()).size, 2)
  t.match((await post(app, {}, {}, '/start')).json(), invalid(/'manual'/))
  t.match((await post(app, {}, {}, '/two')).json(), invalid(/keep different IDs/))
  t.match((await post(app, 'bytes', { 'content-type': 'image/png' })).json(), invalid(/streamed upload/))
})

for (const order of ['before', 'after']) {
  tap.test(`steps work with @fastify/postgres registered ${order} the suite`, async (t) => {
    const { schema, pool, write, effects } = await database(t)
    await pool.query(`CREATE TABLE ${schema}_late (value int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
    const app = Fastify()
    t.teardown(() => app.close())
    const registrations = [
      () => app.register(fastifyPostgres, { connectionString: database.server.url }),
      () => app.register(coordination, { redis: false, postgres: { schema } })
    ]
    for (const register of order === 'before' ? registrations : registrations.toReversed()) await register()

    let failure: string | undefined
    const pay = async (tx, { dedupe, url }) => {
      const value = await dedupe.step(tx, 'pay', () => write(tx, `${url} after ${failure}`))
      if (failure === 'throw') throw new Error('The handler failed')
      if (failure === 'commit') await tx.query(`INSERT INTO ${schema}_late VALUES (1), (1)`)
      return value
    }
    const preHandler = app.dedupe.idempotent({ scope, commit: 'manual' })
    app.post('/call', { preHandler }, (request) => app.pg.transact((tx) => pay(tx, request)))
    app.post('/option', { preHandler, pg: { transact: true } }, (request) => pay(request.pg, request))

    for (const url of ['/call', '/option']) {
      for (failure of ['throw', 'commit']) t.equal((await post(app, {}, {}, url)).statusCode, 500, failure)
      failure = 'nothing'
      const answers = [await post(app, {}, {}, url)]
      failure = 'a replay'
      answers.push(await post(app, {}, {}, url))
      await app.dedupe.forget('k', { route: `POST ${url}`, scope: 'ada' })
      answers.push(await post(app, {}, {}, url))
      t.same(answers.map(({ body }) => body), Array(3).fill(`${url} after nothing`))
      t.has((await post(app, { other: 'body' }, {}, url)).json(), code('ID_REUSED'))
    }
    t.same(await effects(), ['/call after nothing', '/option after nothing'])
    t.equal(app.pg.pool.idleCount, app.pg.pool.totalCount, 'every connection is back in the pool')
  })
}
