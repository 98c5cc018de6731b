// How each library connects, runs a transaction and reports a serialization failure.
import { PrismaPg } from '@prisma/adapter-pg'
import { drizzle as drizzleOnPg } from 'drizzle-orm/node-postgres'
import { drizzle as drizzleOnPostgresJs } from 'drizzle-orm/postgres-js'
import knex from 'knex'
import { CamelCasePlugin, Kysely, PostgresDialect } from 'kysely'
import pg from 'pg'
import postgres from 'postgres'
import { PrismaClient } from './prisma-client/index.js'

const hasCode = (error) => error.code === '40001'
const drizzleConnector = (db) => ({
  adapter: 'fromDrizzle',
  db,
  transact: (work) => db.transaction(work),
  isConflict: (error) => hasCode(error.cause),
  close: () => db.$client.end()
})
/** PgBouncer in transaction mode cannot keep the named statements that Postgres.js makes by default. */
const postgresJs = (url) => postgres(url, { prepare: false, onnotice () {} })

export const connectors = {
  pg (url) {
    const db = new pg.Pool({ connectionString: url })
    async function transact (work) {
      const client = await db.connect()
      await client.query('BEGIN')
      const ending = (sql) => client.query(sql).finally(() => client.release())
      const value = await work(client).catch((error) => ending('ROLLBACK').then(() => Promise.reject(error)))
      await ending('COMMIT')
      return value
    }
    return { db, transact, isConflict: hasCode, close: () => db.end() }
  },
  'Drizzle on pg': (url) => drizzleConnector(drizzleOnPg(url)),
  'Drizzle on Postgres.js': (url) => drizzleConnector(drizzleOnPostgresJs(postgresJs(url))),
  Kysely (url) {
    const dialect = new PostgresDialect({ pool: new pg.Pool({ connectionString: url }) })
    const db = new Kysely({ dialect, plugins: [new CamelCasePlugin()] })
    const transact = (work) => db.transaction().execute(work)
    return { adapter: 'fromKysely', db, transact, isConflict: hasCode, close: () => db.destroy() }
  },
  Knex (url) {
    const db = knex({ client: 'pg', connection: url })
    const transact = (work) => db.transaction(work)
    return { adapter: 'fromKnex', db, transact, isConflict: hasCode, close: () => db.destroy() }
  },
  Prisma (url) {
    const db = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) })
    const transact = (work) => db.$transaction(work, { maxWait: 30_000, timeout: 30_000 })
    const isConflict = (error) => error.meta?.driverAdapterError.cause.originalCode === '40001'
    return { adapter: 'fromPrisma', db, transact, isConflict, close: () => db.$disconnect() }
  },
  'Postgres.js' (url) {
    const db = postgresJs(url)
    const transact = (work) => db.begin(work)
    return { adapter: 'fromPostgresJs', db, transact, isConflict: hasCode, close: () => db.end() }
  }
}
