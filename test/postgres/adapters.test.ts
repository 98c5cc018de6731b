// Each adapter with its real library, straight to PostgreSQL and through PgBouncer in transaction mode.
import { execFile } from 'node:child_process'
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import t from 'tap'
import { createCoordination } from '../../core/index.js'
import * as adapters from '../../postgres/index.js'
import { code } from '../support/apps.js'
import { startPgBouncer } from '../support/postgres.js'
import { invalid, mustNotRun, onPostgres, workFor } from './support.js'

const notOpen = invalid(/need an open transaction/)

t.setTimeout(600_000)
const root = join(import.meta.dirname, '..', '..')
const folder = join(root, '.tools', 'postgres-libraries')
// The variable keeps Prisma from asking its makers for updates.
const env = { ...process.env, CHECKPOINT_DISABLE: '1' }
const run = (program, ...args) => promisify(execFile)(program, args, { cwd: folder, env })
cpSync(join(import.meta.dirname, 'libraries'), folder, { recursive: true })
await run('npm', 'ci', '--ignore-scripts', '--no-audit', '--no-fund')
await run('npx', '--no', 'prisma', 'generate')
const { connectors } = await import(pathToFileURL(join(folder, 'connectors.js')).href)

const database = await onPostgres()
const bouncer = await startPgBouncer(database.server)
t.teardown(bouncer.stop)

for (const [name, connect] of Object.entries(connectors)) {
  for (const [way, url] of [['directly', database.server.url], ['through PgBouncer', bouncer.url]]) {
    t.test(`${name}, ${way}`, async (t) => {
      const { schema, pool, write, effects } = await database(t)
      const library = connect(url)
      t.teardown(() => library.close())
      const adapt = adapters[library.adapter] ?? ((db) => db)
      const inTransaction = (work, level?) => library.transact((tx) => work(adapt(tx)), level)
      const postgres = { db: adapt(library.db), schema }
      const [first, ...rivals] = await Promise.all([0, 1, 2, 3, 4].map(() => workFor(t, postgres)))

      const values = await Promise.all(rivals.map(({ step }, index) => inTransaction((tx) => {
        return step(tx, 'a? $1', async () => ({ what: await write(tx, `rival ${index}`), at: new Date(5) }))
      })))
      const [winner] = await effects()
      t.strictSame(values, Array(4).fill({ what: winner, at: new Date(5) }))

      let ended
      await inTransaction(async (tx) => {
        ended = tx
        await t.rejects(first.step(tx, 'b', () => write(tx, 'undone').then(mustNotRun)), { message: /must not run/ })
        await first.step(tx, 'b', () => write(tx, 'b'))
        await t.rejects(first.step(tx, 'b', mustNotRun), invalid(/already succeeded/))
      })
      await t.rejects(inTransaction((tx) => first.step(tx, 'c', () => write(tx, 'rolled back')).then(mustNotRun)))
      for (const tx of [ended, postgres.db]) await t.rejects(first.step(tx, 'c', mustNotRun), notOpen)
      t.same(await effects(), [winner, 'b'])

      const conflict = await inTransaction(async (tx) => {
        await tx.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ')
        await tx.query('SELECT 1 AS snapshot')
        await inTransaction((other) => first.step(other, 'd', () => 1))
        await rivals[0].step(tx, 'd', mustNotRun)
      }).catch((error) => error)
      t.notMatch(`${conflict.stack} ${JSON.stringify(conflict)}`, first.key, 'no parameter is shown')
      t.ok(library.isConflict(conflict), 'a serialization failure keeps the library\'s own form', { conflict })

      const suite = await createCoordination({ redis: false, postgres })
      t.teardown(() => suite.close())
      const protect = () => suite.locks.run(['x', 'y'], (set) => inTransaction((tx) => set.protect(tx)), { ttl: 500 })
      await suite.locks.acquire('x').then((lease) => inTransaction(async (tx) => {
        await lease.protect(tx)
        await lease.release()
        await t.rejects(protect(), code('LOCK_BUSY'))
      }))
      await t.resolves(protect())
      t.same((await suite.health()).problems, [])
      await pool.query(`DROP TABLE ${schema}.coordination_fences`)
      await t.rejects(protect(), invalid(/tables are missing/))
    })
  }
}

t.test('each adapter takes its library\'s types', async (t) => {
  const tsc = join(root, 'node_modules', 'typescript', 'bin', 'tsc')
  await t.resolves(run(process.execPath, tsc, '-p', '.').catch(({ stdout }) => Promise.reject(new Error(stdout))))
})
