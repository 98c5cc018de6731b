import tap, { type Test } from 'tap'
import { startPostgres } from '../support/postgres.js'
import { type AppProcess, startProcess } from '../support/processes.js'

export interface Answer {
  status: number
  body: Record<string, unknown>
}

let database: ReturnType<typeof startPostgres> | undefined
tap.teardown(async () => (await database)?.stop())

const SERVER = new URL('../../examples/server.ts', import.meta.url)

/** Runs what `npm start` runs. By default a file's apps share one PostgreSQL, since PGlite is slow to start. */
export async function startExample (t: Test, env: Record<string, string> = {}, program = SERVER): Promise<AppProcess> {
  return startProcess(t, program, {
    HOST: '127.0.0.1',
    JOB_INTERVAL_MS: '300',
    DATABASE_URL: env.DATABASE_URL ?? (await (database ??= startPostgres())).url,
    ...env
  })
}

async function answerOf (response: Response): Promise<Answer> {
  return { status: response.status, body: await response.json() as Answer['body'] }
}

export async function get (app: AppProcess, path: string): Promise<Answer> {
  return answerOf(await fetch(app.url + path))
}

export async function post (
  app: AppProcess,
  path: string,
  body: object = {},
  headers: Record<string, string> = {}
): Promise<Answer> {
  return answerOf(
    await fetch(app.url + path, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body)
    })
  )
}

/** How often each value occurs. */
export function tally (values: unknown[]): Record<string, number> {
  const counts: Record<string, number> = {}
  for (const value of values) counts[String(value)] = (counts[String(value)] ?? 0) + 1
  return counts
}
