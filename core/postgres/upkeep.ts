import { InvalidOption } from '../common/errors.js'
import { Job } from '../runtime/job.js'
import type { Runtime } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'
import { creationSql, type Names } from './schema.js'
import { answeredWithin, MISSING, NO_RIGHTS, READ_ONLY, type Session, unavailable } from './session.js'

/** A sweep deletes this many rows of a table in one statement, so that it holds few locks, and only briefly. */
const BATCH = 500
/** The pause between sweeps, unless expired rows are left. */
const REST_MS = 2000
/** An instance looks this often for rows that others have left behind. */
const LONGEST_PAUSE_MS = 3_600_000
const PAUSE_AFTER_FAILURE_MS = 30_000
/** The suite gives up on a query of its own after this long, since a half-open connection may never answer. */
export const QUERY_LIMIT_MS = 30_000

/** Throws an error that names the cause, unless the tables are there and the role can write to them. */
export async function checkTables (db: Session, names: Names): Promise<void> {
  const answer = await stateOf(db, names)
  if (answer === 'read-only') throw unavailable(READ_ONLY)
  if (answer !== 'ready') throw new InvalidOption(answer === 'missing' ? MISSING : NO_RIGHTS)
}

/** Creates the tables if any is missing. One statement does it all, so it works through a pool and a pooler. */
export async function createTables (db: Session, names: Names): Promise<void> {
  if (await stateOf(db, names) !== 'missing') return
  // Instances that start together take turns. Those that come second change nothing, so they block nobody's traffic.
  await db.ask(`DO $create$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('fastify-coordination'));
    PERFORM FROM pg_catalog.pg_namespace LIMIT 1; -- Reading a catalog makes this session notice what others created.
    IF NOT (${isMissing(names)}) THEN RETURN; END IF;
    ${creationSql(names)}
  END $create$`)
}

function isMissing ({ ids, steps, fences, beginStep, finishStep, protect }: Names): string {
  const tables = [ids, steps, fences].map((name) => `to_regclass('${name}')`)
  const functions = [beginStep, finishStep, protect].map((name) => `to_regproc('${name}')`)
  return `num_nulls(${[...tables, ...functions].join(', ')}) > 0`
}

function stateOf (db: Session, names: Names): Promise<string> {
  const { ids, steps, fences, beginStep, finishStep, protect } = names
  const rights = [
    ...[ids, steps, fences].flatMap((name) => ['SELECT', 'INSERT', 'UPDATE', 'DELETE']
      .map((right) => `has_table_privilege(to_regclass('${name}'), '${right}')`)),
    ...[beginStep, finishStep, protect].map((name) => `has_function_privilege(to_regproc('${name}'), 'EXECUTE')`)
  ]
  return db.ask(`SELECT CASE
    WHEN ${isMissing(names)} THEN 'missing'
    WHEN NOT (${rights.join(' AND ')}) THEN 'no-rights'
    WHEN current_setting('transaction_read_only') = 'on' THEN 'read-only'
    ELSE 'ready' END AS answer`)
}

/** Deletes expired rows. It wakes only when some are due, so a database that scales to zero can sleep. */
export class Sweeper {
  /** Why the latest sweep failed, if it did. */
  failure: unknown
  readonly #runtime: Runtime
  readonly #db: Session
  readonly #names: Names
  readonly #job: Job

  constructor (runtime: Runtime, db: Session, names: Names) {
    this.#runtime = runtime
    this.#db = db
    this.#names = names
    this.#job = new Job(runtime, () => runtime.lifecycle.during(this.#sweep()))
  }

  /** Has a sweep begin in `ms`, or sooner. */
  dueIn (ms: number): void {
    this.#job.runBy(now() + ms)
  }

  async #sweep (): Promise<void> {
    const { lifecycle, log } = this.#runtime
    if (lifecycle.closing) return
    try {
      const sweep = (table: string): Promise<number> => answeredWithin(QUERY_LIMIT_MS, this.#sweepTable(table))
      const dueInMs = Math.min(await sweep(this.#names.ids), await sweep(this.#names.fences))
      this.failure = undefined
      if (dueInMs > 0) this.#job.restUntil(now() + REST_MS)
      this.dueIn(dueInMs)
    } catch (err) {
      if (lifecycle.closing) return
      if (this.failure === undefined) log.warn({ err }, 'fastify-coordination: could not delete expired rows')
      this.failure = err
      this.#job.restUntil(now() + PAUSE_AFTER_FAILURE_MS)
      this.dueIn(0)
    }
  }

  /** Deletes a batch, apart from rows in use. Gives 0 if it was full, or else the time until another row expires. */
  async #sweepTable (table: string): Promise<number> {
    return Number(await this.#db.ask(`WITH deleted AS (
        DELETE FROM ${table} WHERE id = ANY (ARRAY(
          SELECT id FROM ${table} WHERE expires_at <= now() ORDER BY expires_at LIMIT ${BATCH} FOR UPDATE SKIP LOCKED
        )) RETURNING 1
      ) SELECT CASE WHEN count(*) = ${BATCH} THEN 0 ELSE least(${LONGEST_PAUSE_MS}, (
        SELECT ceil(1000 * extract(epoch FROM min(expires_at) - now())) FROM ${table} WHERE expires_at > now()
      )) END::text AS answer FROM deleted`))
  }
}
