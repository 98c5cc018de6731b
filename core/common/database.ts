// What the rest of the suite knows of the app's PostgreSQL. core/postgres/ does the work, and is loaded only if the app
// gives the option `postgres`.
import { hash } from 'node:crypto'
import { InvalidOption } from './errors.js'
import { boolean, type Check, isRecord, readOptions, refuse } from './options.js'

/** Anything with pg's `query`, such as a pool, a client or PGlite. `fastify-coordination/postgres` adapts others. */
export interface Queryable {
  query (text: string, values?: string[]): PromiseLike<{ rows: unknown[] }>
}

export interface PostgresOptions {
  /** The pool on which the suite looks after its tables. Default for the plugin: `app.pg` of @fastify/postgres. */
  db?: Queryable | undefined
  /** The schema that holds the suite's tables. Default: `'public'`. */
  schema?: string | undefined
  /** Whether the boot creates the tables if they are missing. Otherwise it only checks them. Default: `true`. */
  migrate?: boolean | undefined
}

export interface PostgresSettings {
  db: Queryable | undefined
  schema: string
  migrate: boolean
}

export interface StepRequest {
  /** The ID of the work, from `rowId`. */
  id: string
  name: string
  /** An empty fingerprint matches every other. */
  fingerprint: string
  keep: number
  /** How long to wait for another transaction. */
  wait: number
}

/** A step that has committed. `recordedAt` is in epoch milliseconds. */
export interface RecordedStep {
  name: string
  recordedAt: number
}

/** The judge of what has happened. `step` and `protect` run in a transaction of the app. */
export interface Database {
  /** Gives the step's recorded value. If it has none, this records the value of `run`, and gives nothing. */
  step (tx: unknown, request: StepRequest, run: () => Promise<string>): Promise<string | undefined>
  /**
   * Holds the rows of these locks until `tx` ends, and notes their fences. Gives `false` if a fence may have been
   * overtaken, so that only the store can tell whether its lease still stands.
   */
  protect (tx: unknown, fences: readonly { id: string, fence: number }[], wait: number): Promise<boolean>
  /** Gives the first 1,000 steps of the work with this ID, oldest first. Their values stay in the database. */
  stepsOf (id: string): Promise<RecordedStep[]>
  /** What an operator should know. It never rejects. */
  problems (): Promise<string[]>
}

export function isQueryable (value: unknown): value is Queryable {
  return typeof (value as Partial<Queryable> | null | undefined)?.query === 'function'
}

export const QUERYABLE = 'something with pg\'s method query(text, values). For Drizzle, Kysely, Knex, Prisma and '
  + 'Postgres.js, use the adapter from "fastify-coordination/postgres"'

/** The name is always quoted, so its letter case counts. */
export const schemaName: Check<string> = (value, name) => {
  if (typeof value === 'string' && /^[\p{L}\p{N}_-]+$/u.test(value) && Buffer.byteLength(value) <= 63) return value
  return refuse(name, 'a name of letters, digits, "_" and "-", of up to 63 bytes', value)
}

export const postgresSettings: Check<PostgresSettings> = (value, name) => {
  if (!isRecord(value) || isQueryable(value)) refuse(name, 'an object such as { db: pool }', value)
  const db: Check<Queryable> = (given, path) => {
    if (isQueryable(given)) return given
    throw new InvalidOption(`Option "${path}" must be ${QUERYABLE}.`)
  }
  const defaults = { db: undefined, schema: 'public', migrate: true }
  return readOptions<PostgresSettings>(value, { db, schema: schemaName, migrate: boolean }, defaults, `${name}.`)
}

/**
 * A UUID that depends on `parts` alone and reveals none of them. It names rows in PostgreSQL and keys at outside
 * services, so it is part of the stored format.
 */
export function rowId (...parts: string[]): string {
  const hex = hash('sha256', JSON.stringify(parts))
  // The two 8s mark a UUID of the version and variant that are meant for an application's own digest.
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`
}
