import { randomUUID } from 'node:crypto'
import tap, { type Test } from 'tap'
import { deferred } from '../../core/common/promises.js'
import { createCoordination } from '../../core/index.js'
import { openPool, startPostgres, transact } from '../support/postgres.js'
import { until } from '../support/until.js'

/** The options under which `dedupe.run` has steps. */
export const STEPPED = { keep: '1h', commit: 'manual' } as const

/** Starts one PostgreSQL for a whole file. Its result gives each test a schema, a pool and a table of effects. */
export async function onPostgres () {
  const server = await startPostgres()
  tap.teardown(server.stop)
  return Object.assign((t: Test, url = server.url) => database(t, url), { server })
}

async function database (t: Test, url: string) {
  const schema = `test_${randomUUID().slice(0, 8)}`
  const pool = openPool(url, { application_name: schema })
  t.teardown(() => pool.end())
  const table = `${schema}_effects`
  await pool.query(`CREATE TABLE ${table} (number serial, what text)`)
  const column = async (sql: string) => (await pool.query({ text: sql, rowMode: 'array' })).rows.map(([value]) => value)

  return {
    pool,
    schema,
    column,
    postgres: { db: pool, schema },
    inTransaction: (work, begin?: string) => transact(pool, work, begin),
    /** Writes an effect in `tx`, and gives its text. */
    write: async (tx, what = 'effect') => {
      await tx.query(`INSERT INTO ${table} (what) VALUES ($1)`, [what])
      return what
    },
    /** The effects that have committed, in the order in which they were written. */
    effects: () => column(`SELECT what FROM ${table} ORDER BY number`),
    /** Resolves once `count` transactions of this test wait for a lock. */
    blocked: (count = 1) => until(async () => count === (await column(
      `SELECT 1 FROM pg_stat_activity WHERE application_name = '${schema}' AND wait_event_type = 'Lock'`
    )).length),
    /** Runs `work` in a transaction that then stays open, and gives the function that ends it. */
    async leaveOpen (work) {
      const [worked, ending] = [deferred(), deferred()]
      const ended = transact(pool, async (tx) => {
        await work(tx)
        worked.resolve()
        if (await ending.promise === 'ROLLBACK') await tx.query('ROLLBACK')
      })
      await Promise.race([worked.promise, ended])
      return (how: 'COMMIT' | 'ROLLBACK' = 'COMMIT') => {
        ending.resolve(how)
        return ended
      }
    }
  }
}

/** The work for `id` on an instance of its own, as if the store had lost every other claim on that ID. */
export async function workFor (t: Test, postgres, id = 'id', options = {}) {
  const suite = await createCoordination({ redis: false, postgres, closeTimeout: 0 })
  t.teardown(() => suite.close())
  return suite.dedupe.run(id, (work) => work, { ...STEPPED, ...options })
}

export const invalid = (message: RegExp) => ({ code: 'FST_COORD_INVALID_OPTION', message })

export function mustNotRun (): never {
  throw new Error('This function must not run')
}
