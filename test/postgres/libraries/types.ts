// This compiles only if each adapter takes both the pool and the transaction of its library.
import type { NodePgDatabase } from 'drizzle-orm/node-postgres'
import type { PostgresJsDatabase } from 'drizzle-orm/postgres-js'
import {
  fromDrizzle, fromKnex, fromKysely, fromPostgresJs, fromPrisma, type Queryable
} from 'fastify-coordination/postgres'
import type { Knex } from 'knex'
import type { Kysely } from 'kysely'
import type { Pool, PoolClient } from 'pg'
import type { Sql } from 'postgres'
import type { PrismaClient } from './prisma-client/index.js'

declare const pool: Pool, client: PoolClient, onPg: NodePgDatabase, onPostgresJs: PostgresJsDatabase
declare const kysely: Kysely<{ wallets: { cents: number } }>, knex: Knex, prisma: PrismaClient, sql: Sql
declare function use (...adapted: Queryable[]): Promise<void>

await use(pool, client)
await onPg.transaction((tx) => use(fromDrizzle(onPg), fromDrizzle(tx)))
await onPostgresJs.transaction((tx) => use(fromDrizzle(onPostgresJs), fromDrizzle(tx)))
await kysely.transaction().execute((tx) => use(fromKysely(kysely), fromKysely(tx)))
await knex.transaction((tx) => use(fromKnex(knex), fromKnex(tx)))
await prisma.$transaction((tx) => use(fromPrisma(prisma), fromPrisma(tx)))
await sql.begin((tx) => use(fromPostgresJs(sql), fromPostgresJs(tx)))
// @ts-expect-error A transaction of Kysely needs its adapter.
await use(kysely)
// @ts-expect-error An adapter takes only its own library.
fromDrizzle(knex)
