import type { Database, PostgresSettings, RecordedStep, StepRequest } from '../common/database.js'
import { InvalidOption, messageOf } from '../common/errors.js'
import type { Runtime } from '../runtime/runtime.js'
import { type Names, namesIn } from './schema.js'
import { answeredWithin, busy, Session } from './session.js'
import { assertOpen, runStep, waitForStep } from './steps.js'
import { checkTables, createTables, QUERY_LIMIT_MS, Sweeper } from './upkeep.js'

/** One instance's access to the suite's tables. */
export class Postgres implements Database {
  readonly #db: Session
  readonly #names: Names
  readonly #sweeper: Sweeper
  readonly #timeout: number
  /** Health checks that overlap share one query, so that none pile up on a silent database. */
  #checking: Promise<void> | undefined

  /** Creates or checks the tables within `bootLimit`, and starts their upkeep. `timeout` is for health checks. */
  static async open (
    runtime: Runtime, settings: PostgresSettings, timeout: number, bootLimit: number
  ): Promise<Postgres> {
    if (settings.db === undefined) {
      throw new InvalidOption('Option "postgres" needs "db", as in `postgres: { db: pool }`. Only a Fastify app that '
        + 'has registered @fastify/postgres without a name can leave it out.')
    }
    const postgres = new Postgres(runtime, new Session(settings.db), namesIn(settings.schema), timeout)
    await answeredWithin(bootLimit, postgres.#prepare(settings.migrate)).catch((error: Error) => {
      // Whoever reads why a boot has stopped may see nothing but the message.
      throw Object.assign(error, { message: withCause(error) })
    })
    postgres.#sweeper.dueIn(0)
    return postgres
  }

  private constructor (runtime: Runtime, db: Session, names: Names, timeout: number) {
    this.#db = db
    this.#names = names
    this.#sweeper = new Sweeper(runtime, db, names)
    this.#timeout = timeout
  }

  step (tx: unknown, request: StepRequest, run: () => Promise<string>): Promise<string | undefined> {
    this.#sweeper.dueIn(2 * request.keep)
    return runStep(new Session(tx), this.#names, request, run)
  }

  async protect (tx: unknown, fences: readonly { id: string, fence: number }[], wait: number): Promise<boolean> {
    const session = new Session(tx)
    await assertOpen(session, this.#names)
    const answer = await session.ask(
      `SELECT ${this.#names.protect}($1::text::uuid[], $2::text::bigint[], $3) AS answer`,
      `{${fences.map(({ id }) => id).join()}}`, `{${fences.map(({ fence }) => fence).join()}}`, wait
    )
    if (answer === 'busy') throw busy(wait)
    if (answer.startsWith('overlaps ')) {
      await waitForStep(answer.slice('overlaps '.length))
      throw new InvalidOption('Call protect() before a step, and await it. A step that fails would undo it.')
    }
    return answer === 'clear'
  }

  async stepsOf (id: string): Promise<RecordedStep[]> {
    const { ids, steps } = this.#names
    return JSON.parse(await answeredWithin(this.#timeout, this.#db.ask(`
      SELECT coalesce(json_agg(step), '[]')::text AS answer FROM (
        SELECT name, floor(1000 * date_part('epoch', recorded_at)) AS "recordedAt"
        FROM ${steps} JOIN ${ids} USING (id)
        WHERE id = $1::text::uuid AND expires_at > clock_timestamp() ORDER BY recorded_at LIMIT 1000
      ) AS step`, id)))
  }

  async problems (): Promise<string[]> {
    try {
      this.#checking ??= answeredWithin(QUERY_LIMIT_MS, checkTables(this.#db, this.#names))
        .finally(() => { this.#checking = undefined })
      await answeredWithin(this.#timeout, this.#checking)
    } catch (error) {
      return [withCause(error)]
    }
    const { failure } = this.#sweeper
    return failure === undefined ? [] : [`The latest try to delete expired rows failed. ${withCause(failure)}`]
  }

  async #prepare (migrate: boolean): Promise<void> {
    if (migrate) await createTables(this.#db, this.#names)
    await checkTables(this.#db, this.#names)
  }
}

/** The error's message with the driver's, as a text for operators. */
function withCause (error: unknown): string {
  if (!(error instanceof Error)) return messageOf(error)
  const cause = error.cause instanceof AggregateError ? error.cause.errors[0] : error.cause
  return `${error.message.replace(/\.$/, '')}${cause === undefined ? '' : ` (${messageOf(cause)})`}.`
}
