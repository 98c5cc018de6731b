// The entry point `fastify-coordination/postgres`. Each adapter takes a library's pool or its transaction, and gives it
// pg's `query`. The types name only what is called, so that the package depends on none of these libraries.
import { type Queryable, schemaName } from '../core/common/database.js'
import { readOptions } from '../core/common/options.js'
import { creationSql, namesIn } from '../core/postgres/schema.js'

export type { Queryable }

type Rows = { rows: unknown[] }

/** The SQL that creates the suite's tables and functions, for a team that runs its own migrations. */
export function schemaSql (options?: { schema?: string | undefined }): string {
  const { schema } = readOptions(options, { schema: schemaName }, { schema: 'public' })
  return creationSql(namesIn(schema))
}

/** Adapts a Drizzle database or transaction, on node-postgres, Postgres.js or PGlite. */
export function fromDrizzle (db: { execute (query: never): PromiseLike<unknown> }): Queryable {
  return {
    async query (sql, params = []) {
      // Drizzle asks a query for its text and its parameters, and this one has them ready.
      const result = await db.execute({ getSQL: () => ({ toQuery: () => ({ sql, params }) }) } as never)
      return Array.isArray(result) ? { rows: result } : result as Rows
    }
  }
}

/** Adapts a Kysely instance or transaction. */
export function fromKysely (db: { executeQuery (query: never): Promise<Rows> }): Queryable {
  return {
    query (sql, parameters = []) {
      const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] }
      return db.executeQuery({ sql, parameters, query, queryId: { queryId: 'fastify-coordination' } } as never)
    }
  }
}

/** Adapts a Knex instance or transaction. */
export function fromKnex (db: { raw (sql: string, bindings: string[]): PromiseLike<Rows> }): Queryable {
  // Knex turns each ? into the next $n. It leaves an existing $n alone, but refuses values for which it sees no ?.
  return {
    query (text, values = []) {
      const bindings: string[] = []
      const sql = text.replace(/\?|\$(\d+)/g, (_match, number?: string) => {
        if (number === undefined) return '\\?'
        bindings.push(...values.slice(Number(number) - 1, Number(number)))
        return '?'
      })
      return db.raw(sql, bindings)
    }
  }
}

/** Adapts a Prisma client, or the one that an interactive transaction gets. */
export function fromPrisma (
  db: { $queryRawUnsafe (text: string, ...values: string[]): PromiseLike<unknown> }
): Queryable {
  return { query: async (text, values = []) => ({ rows: await db.$queryRawUnsafe(text, ...values) as unknown[] }) }
}

/** Adapts the `sql` of Postgres.js, or the one that `sql.begin` gives. */
export function fromPostgresJs (sql: { unsafe (text: string, values: string[]): PromiseLike<unknown[]> }): Queryable {
  return { query: async (text, values = []) => ({ rows: await sql.unsafe(text, values) }) }
}
