import { once } from 'node:events'
import { createServer } from 'node:net'
import Fastify from 'fastify'
import t from 'tap'
import { createCoordination } from '../../core/index.js'
import coordination from '../../index.js'
import { schemaSql } from '../../postgres/index.js'
import { code, startApp, startRivals } from '../support/apps.js'
import { openPool, urlOf } from '../support/postgres.js'
import { until } from '../support/until.js'
import { invalid, mustNotRun, onPostgres, STEPPED, workFor } from './support.js'

t.setTimeout(120_000)
const database = await onPostgres()
const boot = (t, postgres, options = {}) => startApp(t, { redis: false, postgres, ...options })
const problemsOf = async (app) => (await app.coordination.health()).problems

for (const level of ['read\\ committed', 'serializable']) {
  t.test(`many instances create the tables at once, in a schema of any allowed name (${level})`, async (t) => {
    const options = `-c default_transaction_isolation=${level} -c search_path=nowhere`
    const db = openPool(database.server.url, { options, max: 12 })
    t.teardown(() => db.end())
    for (const schema of ['Über-App', 'select', '1st'].map((name) => name + level.length)) {
      const apps = await Promise.all(Array.from({ length: 12 }, () => boot(t, { db, schema })))
      t.same(await problemsOf(apps[0]), [])
      t.equal((await db.query('SELECT FROM pg_tables WHERE schemaname = $1', [schema])).rowCount, 3)
    }
  })
}

t.test('with migrate: false the boot only checks, and schemaSql makes what it looks for', async (t) => {
  const { postgres, pool, schema, inTransaction } = await database(t)
  const checking = { ...postgres, migrate: false }
  await t.rejects(boot(t, checking), invalid(/tables are missing.*schemaSql/))
  for (let i = 0; i < 2; i++) await pool.query(schemaSql({ schema }))
  const { step } = await workFor(t, checking)
  t.equal(await inTransaction((tx) => step(tx, 'a', () => 1)), 1)
  t.match(schemaSql(), '"public".coordination_steps')
  t.throws(() => schemaSql({ schema: 'a"; DROP' }), invalid(/"schema"/))
})

t.test('a table that goes missing fails the step with its cause, and leaves no effect', async (t) => {
  const { postgres, pool, schema, inTransaction, write, effects } = await database(t)
  const app = await boot(t, postgres)
  await pool.query(`DROP TABLE ${schema}.coordination_steps`)
  const attempt = app.dedupe.run('id', ({ step }) => inTransaction((tx) => step(tx, 'a', () => write(tx))), STEPPED)
  await t.rejects(attempt, invalid(/tables are missing/))
  t.match(await problemsOf(app), [/tables are missing/])
  await boot(t, postgres)
  t.same([await problemsOf(app), await effects()], [[], []])
})

t.test('a role without rights is told which it needs, and those are enough', async (t) => {
  const { postgres, pool, schema, write, effects } = await database(t)
  await pool.query(`CREATE ROLE ${schema} LOGIN;
    GRANT ALL ON ${schema}_effects, ${schema}_effects_number_seq TO ${schema}`)
  const db = openPool(urlOf(database.server.port, schema))
  t.teardown(() => db.end())
  const noRights = invalid(/role lacks a right/)
  await t.rejects(boot(t, { db, schema }), invalid(/CREATE on the schema.*permission denied for database/))
  await boot(t, postgres)
  await t.rejects(boot(t, { db, schema }), noRights)
  await pool.query(`GRANT USAGE ON SCHEMA ${schema} TO ${schema}`)
  await t.rejects(boot(t, { db, schema }), noRights)
  await pool.query(`GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${schema} TO ${schema}`)
  const { step } = await workFor(t, { db, schema })

  const tx = await db.connect()
  await pool.query(`REVOKE INSERT ON ${schema}.coordination_steps FROM ${schema}`)
  await tx.query('BEGIN')
  await t.rejects(step(tx, 'a', () => write(tx, 'unrecorded')), noRights)
  await tx.query('COMMIT')
  await pool.query(`GRANT INSERT ON ${schema}.coordination_steps TO ${schema}`)
  await tx.query('BEGIN')
  await step(tx, 'a', () => write(tx, 'recorded'))
  await tx.query('COMMIT; BEGIN READ ONLY')
  await t.rejects(step(tx, 'b', mustNotRun), { ...code('STORE_UNAVAILABLE'), message: /read-only/ })
  tx.release(true)
  t.same(await effects(), ['recorded'])
})

t.test('a database that is down is named by the boot, by health and by a step, which has no effect', async (t) => {
  const { postgres, inTransaction, write, effects } = await database(t)
  const app = await boot(t, postgres)
  const attempt = (fn) =>
    app.dedupe.run('id', ({ step }) => inTransaction((tx) => step(tx, 'a', () => fn(tx))), STEPPED)
  const crashing = attempt((tx) => write(tx, 'lost').then(database.server.crash))
  await t.rejects(crashing, { ...code('STORE_UNAVAILABLE'), message: /^PostgreSQL/ })
  await until(async () => /PostgreSQL cannot be reached.*ECONNREFUSED/.test(String(await problemsOf(app))))
  await t.rejects(boot(t, postgres), { ...code('STORE_UNAVAILABLE'), message: /cannot be reached.*ECONNREFUSED/ })
  await database.server.restart()
  await attempt((tx) => write(tx, 'kept'))
  t.same(await effects(), ['kept'])
})

t.test('a silent database stops the boot before Fastify\'s own time-out does', async (t) => {
  const sockets = []
  const server = createServer((socket) => sockets.push(socket)).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.teardown(() => [server.close(), sockets.forEach((socket) => socket.destroy())])
  const postgres = { db: openPool(urlOf(server.address().port)) }
  const app = Fastify({ pluginTimeout: 3000 }).register(coordination, { redis: false, postgres })
  await t.rejects(app.ready(), { ...code('STORE_UNAVAILABLE'), message: /PostgreSQL gave no answer/ })
})

t.test('steps hold under skipOnError while Redis is away', async (t) => {
  const { postgres, inTransaction, write, effects } = await database(t)
  const { victim, server } = await startRivals(t, { postgres, storeTimeout: 500, closeTimeout: 0 })
  await server.kill()
  const attempt = (what: string) => victim.dedupe.run('id', ({ step }) => {
    return inTransaction((tx) => step(tx, 'a', () => write(tx, what)))
  }, { ...STEPPED, skipOnError: true })
  const values = await Promise.all(['x', 'y', 'z'].map(attempt))
  t.same([...new Set(values)], await effects())
  t.equal(new Set(values).size, 1)
})

t.test('a wrong option is named, and shows no password', async (t) => {
  const { pool } = await database(t)
  const url = 'postgres://app:secret@db.example/app'
  for (const [postgres, message] of [
    [pool, /"postgres" must be an object such as \{ db: pool \}/],
    [url, /"postgres" must be an object.*"postgres:\/\/…@db/],
    [{ db: url }, /^(?!.*secret).*"postgres.db" must be something with pg's method query/],
    [{ connectionString: url }, /Unknown option "postgres.connectionString"/],
    [{ db: pool, schema: 'a.b' }, /"postgres.schema"/],
    [{ db: pool, migrate: 'false' }, /"postgres.migrate"/],
    [{}, /"postgres" needs "db"/]
  ]) {
    await t.rejects(boot(t, postgres), invalid(message))
    await t.rejects(createCoordination({ redis: false, postgres }), invalid(message))
  }
  await t.rejects(boot(t, undefined, { postgress: { db: pool } }), invalid(/Write "postgres"/))
})
