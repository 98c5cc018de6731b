// Times a step beside a hand-written idempotency table, and fails if a target is missed.

import { randomUUID } from 'node:crypto'
import { parseArgs } from 'node:util'
import { schemaSql } from '../postgres/index.js'
import { provide, REDIS } from '../scripts/programs.js'
import { openPool, startPostgres } from '../test/support/postgres.js'
import { startRedis } from '../test/support/redis.js'
import { type Bench, type Contender, contest, stop } from './support/contest.js'
import { Connection, load, post } from './support/http.js'
import { type Line, versus } from './support/lines.js'
import { describeMachine } from './support/machine.js'
import { publish } from './support/publish.js'
import { figures, meets, report } from './support/report.js'
import { USERS } from './support/server.js'
import { Worker } from './support/worker.js'

const PLAN = { warmUp: 3000, ms: 1000, rounds: 9, restarts: 2 }
const CONNECTIONS = 32

const ROWS: Record<string, () => Promise<Line | Line[]>> = {
  fresh: () => besideHandWritten('top-ups a second, fresh keys', fresh, 0.65),
  replays: () => besideHandWritten('top-ups a second, replays', repeated, 1.5),
  many: withManySteps,
  growth
}

const options = { only: { type: 'string' }, write: { type: 'boolean' } } as const
const { values: { only, write = false } } = parseArgs({ options })
const rows = Object.entries(ROWS).filter(([name]) => only?.split(',').includes(name) ?? true)
if (rows.length === 0) throw new Error(`The rows are ${Object.keys(ROWS).join(', ')}.`)
if (write && only !== undefined) throw new Error('--write needs a full run, without --only.')
process.env.REDIS_SERVER = provide(REDIS)
const [redis, postgres] = await Promise.all([startRedis(), startPostgres({ durable: true })])
const db = openPool(postgres.url)
const bench: Bench = {
  row: 'steps', url: redis.url, client: redis.client(), quick: false, profiling: false, baselines: [], onResults () {}
}

let sent = 0
const topUp = (index: number, key: string): string =>
  post('/top-up', { userId: index % USERS, cents: 5 }, `idempotency-key: ${key}\r\n`)
const fresh = (): string => topUp(sent++, randomUUID())
const repeated = (): string => topUp(++sent % USERS, 'again')

/** With a `schema` it is the suite, and otherwise the hand-written table. */
function wallet (
  name: string, request: () => string, settings: { schema?: string, keep?: string }, between?: () => Promise<unknown>
): Contender {
  return {
    name,
    async start () {
      const worker = await Worker.start('wallets', { url: redis.url, database: postgres.url, ...settings })
      const port = await worker.call<number>('port')
      const connections = await Promise.all(Array.from({ length: CONNECTIONS }, () => Connection.open(port)))
      return {
        workers: [worker],
        sample: (ms) => load(connections, ms, request, '"balance"'),
        inspect: async () => between?.().then(() => ({})) ?? {},
        close: () => connections.forEach((connection) => connection.close())
      }
    }
  }
}

async function besideHandWritten (work: string, request: () => string, atLeast: number): Promise<Line> {
  const rival = wallet('a table of its own', request, {})
  const [ours, ...others] = await contest(bench, wallet('ours', request, { schema: 'public' }), [rival], PLAN)
  return versus(work, 'rate', ours, others, { atLeast })
}

/** After each sample its steps are deleted again, so that every sample starts with `count` of them. */
async function filledWith (count: number): Promise<Contender> {
  const schema = `with_${count}`
  const [ids, steps] = [`${schema}.coordination_ids`, `${schema}.coordination_steps`]
  await db.query(`${schemaSql({ schema })};
    INSERT INTO ${ids} SELECT gen_random_uuid(), repeat('f', 43), now() + '20 h' + n * interval '1 ms'
    FROM generate_series(1, ${count}) AS n;
    INSERT INTO ${steps} SELECT id, 'credit', repeat('v', 30), now(), 1 FROM ${ids}`)
  await db.query(`VACUUM ANALYZE ${ids}, ${steps}`)
  const trim = () => db.query(`DELETE FROM ${ids} WHERE expires_at > now() + '23 h'`)
    .then(() => db.query(`VACUUM ${ids}, ${steps}`))
  return wallet(`${count.toLocaleString('en')} steps`, fresh, { schema }, trim)
}

async function withManySteps (): Promise<Line> {
  const [many, few] = [await filledWith(1_000_000), await filledWith(1000)]
  await db.query('CHECKPOINT')
  const results = await contest(bench, many, [few], PLAN)
  for (const sample of results.flatMap(({ samples }) => samples)) sample.cost = 1e6 / (sample.rate ?? NaN)
  const [ours, ...others] = results
  return versus('µs for each top-up, with 1,000,000 steps recorded', 'cost', ours, others, { atMost: 1.2 })
}

/** Four minutes at full speed with a `keep` of 5 s. Autovacuum comes once a minute, so the first two are left out. */
async function growth (): Promise<Line[]> {
  const running = await wallet('ours', fresh, { schema: 'steady', keep: '5s' }).start()
  const minutes: { rows: number, bytes: number }[] = []
  for (let minute = 0; minute < 4; minute++) {
    const most = { rows: 0, bytes: 0 }
    for (let sample = 0; sample < 20; sample++) {
      await running.sample(3000)
      const { rows: [now] } = await db.query(`SELECT count(*) AS rows, pg_total_relation_size('steady.coordination_ids')
        + pg_total_relation_size('steady.coordination_steps') AS bytes FROM steady.coordination_steps`)
      most.rows = Math.max(most.rows, now.rows)
      most.bytes = Math.max(most.bytes, now.bytes)
    }
    console.log(`Minute ${minutes.push(most)} of a steady load: at most ${most.rows} steps, in ${most.bytes} bytes`)
  }
  await stop(running)
  const line = (work: string, [third = NaN, fourth = NaN]: number[]): Line => ({
    work, ours: fourth, against: { name: 'the third', value: third, ratio: fourth / third }, target: { atMost: 1.1 }
  })
  return [
    line('most steps in the fourth minute of a steady load', minutes.slice(2).map(({ rows }) => rows)),
    line('MB of tables and indexes in that minute', minutes.slice(2).map(({ bytes }) => bytes / 1e6))
  ]
}

try {
  await db.query(`CREATE TABLE wallets (id int PRIMARY KEY, cents bigint);
    INSERT INTO wallets SELECT generate_series(0, ${USERS}), 0;
    CREATE TABLE requests (user_id int, key text, fingerprint text, response jsonb, PRIMARY KEY (user_id, key))`)
  const lines: Line[] = []
  for (const [, run] of rows) lines.push(...[await run()].flat())
  const { rows: [{ server_version: version }] } = await db.query('SHOW server_version')
  const machine = `${await describeMachine(bench.client)}, PostgreSQL ${version.split(' ')[0]}`
  console.log(`${report(lines)}\n\n${machine}`)
  if (write) await publish('postgres', figures(lines), machine)
  if (!lines.every(({ against, target }) => target && meets(against?.ratio ?? NaN, target))) process.exitCode = 1
} catch (error) {
  console.error(error)
  process.exitCode = 1
} finally {
  await Promise.all([db.end(), redis.stop(), postgres.stop()])
}
// After a failure contenders are still running, and they end with this process.
process.exit()
