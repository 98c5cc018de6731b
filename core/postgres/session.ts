import { isQueryable, type Queryable, QUERYABLE } from '../common/database.js'
import { InvalidOption, LockBusy, retryAfter, StoreUnavailable } from '../common/errors.js'
import { isRecord } from '../common/options.js'
import { within } from '../runtime/time-limit.js'

export const MISSING = 'The suite\'s tables are missing from PostgreSQL. Boot with `migrate: true`, or run the SQL of '
  + 'schemaSql() from "fastify-coordination/postgres". Check option "schema" too.'
export const NO_RIGHTS = 'The PostgreSQL role lacks a right on the suite\'s tables. It needs USAGE on their schema, '
  + 'and SELECT, INSERT, UPDATE and DELETE on them. To create them, it needs CREATE on the schema.'
export const READ_ONLY = 'PostgreSQL takes no writes here, since the server or the transaction is read-only.'

const NOT_OPEN = 'step() and protect() need an open transaction, and not a pool or a connection outside one.'

/** The SQLSTATEs for which the app's set-up is to blame. */
const MISTAKES: Record<string, string> = {
  '25P01': NOT_OPEN,
  '25P02': `${NOT_OPEN} This transaction has already failed, so roll it back.`,
  '3F000': MISSING,
  '42P01': MISSING,
  42883: MISSING,
  42501: NO_RIGHTS
}

/** How the libraries refuse a transaction of theirs that has ended. They do so without asking PostgreSQL. */
const ENDED = /transaction.*\b(closed|complete|committed|ended|rolled back)/is

/** Sends the suite's statements through a pool or a transaction of the app, and gives errors that name their cause. */
export class Session {
  readonly #db: Queryable

  constructor (db: unknown) {
    if (!isQueryable(db)) throw new InvalidOption(`The transaction must be ${QUERYABLE}.`)
    this.#db = db
  }

  /**
   * Gives the column `answer` of the first row, if there is one. Only text goes either way, because every library has
   * its own ways with other types.
   */
  async ask (text: string, ...values: (string | number)[]): Promise<string> {
    try {
      const { rows: [row] } = await this.#db.query(text, values.map(String))
      return isRecord(row) ? String(row.answer) : ''
    } catch (error) {
      throw explain(error)
    }
  }
}

export function busy (waitedMs: number): Error {
  return retryAfter(1000, new LockBusy(`Another transaction for this work or lock was still open after ${waitedMs} ms`))
}

export function unavailable (message: string, cause?: unknown): Error {
  return retryAfter(1000, new StoreUnavailable(message, { cause }))
}

/** Whether `error` is that of a statement of the suite which came after one that failed. */
export function failedEarlier (error: unknown): boolean {
  return error instanceof InvalidOption && unwrap(error).state === '25P02'
}

/** Settles as `work` does, or rejects once PostgreSQL has had `ms` for it. */
export function answeredWithin<T> (ms: number, work: Promise<T>): Promise<T> {
  return within(ms, work, () => unavailable(`PostgreSQL gave no answer within ${Math.ceil(ms)} ms`))
}

/** Drizzle's error shows the statement's parameters, and a step's value must reach neither a log nor a client. */
function withoutParameters (error: unknown): unknown {
  if (!(error instanceof Error && 'params' in error && error.cause instanceof Error)) return error
  return Object.assign(error, { params: [], message: error.cause.message, stack: error.cause.stack })
}

function explain (error: unknown): unknown {
  const { state, cause } = unwrap(error)
  // After a serialization failure or a deadlock the app retries its transaction, and it knows them by their own form.
  if (state.startsWith('40')) return withoutParameters(error)
  const mistake = MISTAKES[state] ?? (state === '' && ENDED.test(String(cause)) ? NOT_OPEN : undefined)
  if (mistake !== undefined) return new InvalidOption(mistake, { cause })
  if (state === '25006') return unavailable(READ_ONLY, cause)
  return unavailable(`PostgreSQL ${state === '' ? 'cannot be reached' : `failed with SQLSTATE ${state}`}`, cause)
}

/** Finds the driver's own error. Drizzle and Prisma wrap it, and Drizzle's wrapper would show a step's value. */
function unwrap (error: unknown): { state: string, cause: unknown } {
  if (!isRecord(error)) return { state: '', cause: error }
  // A code without a severity is Node's or a library's own, such as EPIPE.
  const state = error.originalCode ?? ('severity' in error ? error.code : undefined)
  if (typeof state === 'string') return { state, cause: error }
  const inner = (isRecord(error.meta) ? error.meta.driverAdapterError : undefined) ?? error.cause
  return inner === undefined ? { state: '', cause: error } : unwrap(inner)
}
