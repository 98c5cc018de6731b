// Three processes read a counter and write it back under one lock, and are frozen past their leases at random.
import { randomInt } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import t, { type Test } from 'tap'
import { bundleApp } from '../support/bundle.js'
import { openPool, startPostgres } from '../support/postgres.js'
import { startProcess, until } from '../support/processes.js'
import { startRedis } from '../support/redis.js'

const FREEZES = 60

t.setTimeout(600_000)
const program = await bundleApp(new URL('holder.ts', import.meta.url), t.testdir())

async function play (t: Test, kind: string, control: boolean) {
  const [postgres, ...servers] = await Promise.all([startPostgres(), startRedis(), startRedis(), startRedis()])
  const db = openPool(postgres.url)
  t.teardown(() => Promise.all([db.end(), postgres.stop(), ...servers.map((server) => server.stop())]))
  await db.query('CREATE TABLE counter AS SELECT 0 AS value; CREATE TABLE updates (number serial, fence bigint)')
  const env = {
    KIND: kind,
    REDIS_URLS: servers.map(({ url }) => url).join(' '),
    DATABASE_URL: postgres.url,
    CONTROL: control ? 'yes' : ''
  }
  let freezes = 0
  const holders = await Promise.all([0, 1, 2].map(async () => {
    const holder = await startProcess(t, program, env)
    // Some freezes end before PostgreSQL gives up on the transaction, and some after.
    const thawLater = () => void sleep(randomInt(300, 1000)).then(() => holder.thaw())
    holder.child.on('message', () => thawLater(freezes++))
    if (holder.messages.includes('freezing')) thawLater()
    return holder
  }))
  await until(() => freezes >= FREEZES, 120_000)
  await Promise.all(holders.map((holder) => holder.kill()))

  const { rows: [result] } = await db.query(`SELECT count(*)::int AS updates,
    count(*)::int - (SELECT value FROM counter) AS lost, count(*) FILTER (WHERE fence < earlier)::int AS stale
    FROM (SELECT fence, lag(fence) OVER (ORDER BY number) AS earlier FROM updates) AS ordered`)
  t.comment(`${freezes} freezes: ${JSON.stringify(result)}`)
  return result
}

for (const kind of ['app.locks', 'Redlock']) {
  t.test(`under protect, frozen holders of ${kind} lose no update, and none writes after a later one`, async (t) => {
    const { updates, ...faults } = await play(t, kind, false)
    t.strictSame(faults, { lost: 0, stale: 0 })
    t.ok(updates > 500)
  })

  t.test(`without protect, those of ${kind} lose updates`, async (t) => {
    t.ok((await play(t, kind, true)).lost > 0)
  })
}
