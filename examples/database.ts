// The example's PostgreSQL: a real server if there is a URL, and otherwise PGlite in this process.
import fastifyPostgres from '@fastify/postgres'
import type { FastifyInstance } from 'fastify'

/** A pool or a transaction. */
export interface Sql {
  query<Row extends object> (text: string, values?: unknown[]): Promise<{ rows: Row[] }>
}

export interface Database extends Sql {
  /** Commits what `work` does, or rolls it back if that throws. */
  transact<T> (work: (tx: Sql) => Promise<T>): Promise<T>
}

export function openDatabase (app: FastifyInstance, url: string | undefined): Promise<Database> {
  return url ? onServer(app, url) : inThisProcess(app)
}

async function onServer (app: FastifyInstance, connectionString: string): Promise<Database> {
  // Without the time-out, a frozen process would keep its transaction open, and others out, until it went on.
  await app.register(fastifyPostgres, { connectionString, idle_in_transaction_session_timeout: 30_000 })
  // Without these listeners, a restart of PostgreSQL would end this process.
  const warn = (err: Error): void => app.log.warn({ err }, 'A connection to PostgreSQL broke')
  app.pg.pool.on('error', warn).on('connect', (client) => client.on('error', warn))
  return app.pg
}

async function inThisProcess (app: FastifyInstance): Promise<Database> {
  const { PGlite } = await import('@electric-sql/pglite')
  const db = await PGlite.create()
  app.addHook('onClose', () => db.close())
  return { query: (text, values) => db.query(text, values), transact: (work) => db.transaction(work) }
}
