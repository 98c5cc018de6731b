// Adds to a counter under a lock until it is killed. It never looks at its signal, and now and then freezes itself.
import { randomInt } from 'node:crypto'
import { ignore } from '../../core/common/promises.js'
import { createCoordination, createRedlock } from '../../core/index.js'
import { openPool, transact } from '../support/postgres.js'

const { KIND, REDIS_URLS, DATABASE_URL, CONTROL } = process.env
const servers = REDIS_URLS.split(' ')
const pool = openPool(DATABASE_URL, { idle_in_transaction_session_timeout: 700 })
const options = { postgres: { db: pool }, log: { warn: ignore, error: ignore } }
const locks = KIND === 'Redlock'
  ? await createRedlock({ servers, ...options })
  : (await createCoordination({ redis: servers[0], ...options })).locks

async function mayFreeze (): Promise<void> {
  if (randomInt(100) !== 0) return
  await new Promise((resolve) => process.send('freezing', resolve))
  process.kill(process.pid, 'SIGSTOP')
}

process.send('ready')
for (;;) {
  await locks.run('counter', (lease) => transact(pool, async (tx) => {
    await mayFreeze()
    if (!CONTROL) await lease.protect(tx)
    const { rows: [{ value }] } = await tx.query('SELECT value FROM counter')
    await mayFreeze()
    await tx.query('UPDATE counter SET value = $1', [value + 1])
    await tx.query('INSERT INTO updates (fence) VALUES ($1)', [lease.fence])
    await mayFreeze()
  }), { ttl: 250 }).catch(ignore)
}
