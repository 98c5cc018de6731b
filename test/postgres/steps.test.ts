import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { PGlite } from '@electric-sql/pglite'
import t from 'tap'
import { deferred } from '../../core/common/promises.js'
import { code } from '../support/apps.js'
import { until } from '../support/until.js'
import { invalid, mustNotRun, onPostgres, workFor } from './support.js'

t.setTimeout(120_000)
const database = await onPostgres()

t.test('a step that has committed gives a copy of its value, on an instance whose store knows nothing', async (t) => {
  const { postgres, inTransaction, write, effects } = await database(t)
  const values = [undefined, null, '', 'a\0\'b', 7n, { at: new Date(5), bytes: Buffer.from('x'), set: new Set([1]) }]
  const [first, second] = [await workFor(t, postgres), await workFor(t, postgres)]
  for (const [index, value] of values.entries()) {
    const name = `step '${index}' $1 é`
    t.equal(await inTransaction((tx) => first.step(tx, name, () => write(tx).then(() => value))), value)
    t.strictSame(await inTransaction((tx) => second.step(tx, name, mustNotRun)), value)
  }
  t.equal((await effects()).length, values.length)
})

t.test('a step rolls back with its transaction, and a retried transaction may use its name again', async (t) => {
  const { postgres, inTransaction, leaveOpen, write, effects } = await database(t)
  const { step } = await workFor(t, postgres)
  await (await leaveOpen((tx) => step(tx, 'a', () => write(tx, 'lost'))))('ROLLBACK')
  await inTransaction(async (tx) => {
    await tx.query('SAVEPOINT mine')
    await step(tx, 'a', () => write(tx, 'lost too'))
    await tx.query('ROLLBACK TO mine')
    await step(tx, 'a', () => write(tx, 'kept'))
  })
  t.same(await effects(), ['kept'])
})

t.test('a name that one run gives to two steps is reported', async (t) => {
  const { postgres, inTransaction } = await database(t)
  const { step } = await workFor(t, postgres)
  const warned = once(process, 'warning')
  await inTransaction((tx) => step(tx, 'twice', () => 1))
  t.equal(await inTransaction((tx) => step(tx, 'twice', mustNotRun)), 1)
  t.match(await warned, [{ message: 'step "twice" came twice in one run' }])
})

for (const level of ['READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE']) {
  t.test(`rivals wait for the transaction that is in their step, and have no effect (${level})`, async (t) => {
    const { postgres, inTransaction, leaveOpen, blocked, write, effects } = await database(t)
    const [first, ...rivals] = await Promise.all([0, 1, 2, 3, 4].map(() => workFor(t, postgres)))
    const attempt = ({ step }) => inTransaction((tx) => step(tx, 'a', mustNotRun), `BEGIN ISOLATION LEVEL ${level}`)
    const end = await leaveOpen((tx) => first.step(tx, 'a', () => write(tx, 'first')))
    const answers = Promise.all(rivals.map((rival) => attempt(rival).catch((error) => error.code)))
    await blocked(4)
    await end()
    t.same(await answers, Array(4).fill(level === 'READ COMMITTED' ? 'first' : '40001'))
    t.equal(await attempt(rivals[0]), 'first')
    t.same(await effects(), ['first'])
  })
}

t.test('a rival runs the step once the transaction that it waited for has rolled back', async (t) => {
  const { postgres, inTransaction, leaveOpen, blocked, write, effects } = await database(t)
  const [first, rival] = [await workFor(t, postgres), await workFor(t, postgres)]
  const end = await leaveOpen((tx) => first.step(tx, 'a', () => write(tx, 'first')))
  const answer = inTransaction((tx) => rival.step(tx, 'a', () => write(tx, 'rival')))
  await blocked()
  await end('ROLLBACK')
  t.same([await answer, await effects()], ['rival', ['rival']])
})

t.test('every rival of a frozen transaction gets LOCK_BUSY after ttl, and keeps its lock_timeout', async (t) => {
  const { postgres, inTransaction, leaveOpen, write } = await database(t)
  const { step } = await workFor(t, postgres, 'id', { ttl: 600 })
  await inTransaction((tx) => step(tx, 'earlier', () => 1))
  const end = await leaveOpen((tx) => step(tx, 'a', () => write(tx)))
  await Promise.all([0, 1, 2].map(() => inTransaction(async (tx) => {
    await tx.query('SET LOCAL lock_timeout = \'7ms\'')
    const began = performance.now()
    await t.rejects(step(tx, 'a', mustNotRun), { ...code('LOCK_BUSY'), retryAfterMs: 1000 })
    t.ok(performance.now() - began >= 580)
    t.same((await tx.query('SHOW lock_timeout')).rows, [{ lock_timeout: '7ms' }])
  })))
  await end()
  await inTransaction(async (tx) => {
    await tx.query('SET LOCAL lock_timeout = \'7s\'')
    t.same(await step(tx, 'b', async () => (await tx.query('SHOW lock_timeout')).rows), [{ lock_timeout: '7s' }])
  })
})

t.test('a step that fails is undone and not recorded, even if the app catches the error and commits', async (t) => {
  const { postgres, inTransaction, write, effects } = await database(t)
  const { step } = await workFor(t, postgres, 'id', { maxBytes: 100 })
  const failures = [
    [() => Promise.reject(new Error('declined')), { message: 'declined' }],
    [(tx) => tx.query('SELECT 1 / 0'), { code: '22012' }],
    [(tx) => tx.query('SELECT 1 / 0').catch(() => 'swallowed'), invalid(/"a" is undone.*went on/)],
    [(tx) => tx.query('SELECT 1'), invalid(/cannot be copied.*rows of a query/)],
    [() => 'x'.repeat(200), invalid(/larger than maxBytes/)]
  ]
  for (const [fail, error] of failures) {
    await inTransaction(async (tx) => {
      await write(tx, 'beside')
      await t.rejects(step(tx, 'a', () => write(tx, 'inside').then(() => fail(tx))), error)
    })
  }
  await inTransaction(async (tx) => {
    await t.rejects(step(tx, 'a', () => write(tx, 'inside').then(mustNotRun)))
    await step(tx, 'a', () => write(tx, 'second try'))
  })
  t.same(await effects(), [...failures.map(() => 'beside'), 'second try'])
})

t.test('a name cannot succeed twice in one transaction, whether it ran or was replayed', async (t) => {
  const { postgres, inTransaction } = await database(t)
  const { step } = await workFor(t, postgres)
  for (const fn of [() => 1, mustNotRun]) {
    await inTransaction(async (tx) => {
      // An adapter makes a new object for each call.
      const adapted = () => ({ query: tx.query.bind(tx) })
      t.equal(await step(adapted(), 'item', fn), 1)
      await t.rejects(step(adapted(), 'item', mustNotRun), invalid(/"item" has already succeeded.*index/))
    })
  }
})

t.test('a step inside another is refused, also for another ID', async (t) => {
  const { postgres, inTransaction, write, effects } = await database(t)
  const [one, other] = [await workFor(t, postgres), await workFor(t, postgres, 'other', { ttl: '1h' })]
  await inTransaction((tx) => one.step(tx, 'outer', async () => {
    await t.rejects(other.step(tx, 'inner', mustNotRun), invalid(/another step of its transaction was running/))
    await write(tx)
  }))
  t.same(await effects(), ['effect'])
})

for (const when of ['at once', 'later']) {
  t.test(`a step that starts ${when} beside another is refused, and nothing outlasts the rollback`, async (t) => {
    const { postgres, inTransaction, write, effects } = await database(t)
    const { step } = await workFor(t, postgres, 'id', { ttl: 20 })
    const [began, written] = [deferred(), deferred()]
    await t.rejects(inTransaction((tx) => Promise.all([
      step(tx, 'a', () => sleep(100, began.resolve()).then(() => write(tx)).finally(written.resolve)),
      when === 'later' ? began.promise.then(() => step(tx, 'b', mustNotRun)) : step(tx, 'b', mustNotRun)
    ])), invalid(/"b" began while/))
    await written.promise
    t.same(await effects(), [])
  })
}

t.test('the first steps of unrelated IDs do not conflict under SERIALIZABLE', async (t) => {
  const { postgres, inTransaction } = await database(t)
  const began = [deferred(), deferred()]
  await t.resolves(Promise.all(began.map(async ({ resolve }, id) => {
    const { step } = await workFor(t, postgres, id)
    const meet = () => Promise.all([resolve(), ...began.map(({ promise }) => promise)])
    return inTransaction((tx) => step(tx, 'a', meet), 'BEGIN ISOLATION LEVEL SERIALIZABLE')
  })))
})

t.test('a rival that came while a step was current gets its value, however late the COMMIT is', async (t) => {
  const { postgres, inTransaction, leaveOpen, blocked } = await database(t)
  const { step } = await workFor(t, postgres, 'id', { keep: 200 })
  let rival
  const end = await leaveOpen((tx) => step(tx, 'a', async () => {
    rival = inTransaction((other) => step(other, 'a', mustNotRun))
    return blocked()
  }))
  await sleep(250)
  await end()
  t.equal(await rival, true)
})

t.test('a step whose transaction ends under it is not recorded', async (t) => {
  const { postgres, inTransaction } = await database(t)
  const { step } = await workFor(t, postgres)
  await t.rejects(inTransaction((tx) => step(tx, 'a', async () => void await tx.query('ROLLBACK'))), invalid(/ended/))
  t.equal(await inTransaction((tx) => step(tx, 'a', () => 'again')), 'again')
})

t.test('anything but an open transaction is refused, for a new step and for a recorded one', async (t) => {
  const { postgres, pool, inTransaction } = await database(t)
  const { step } = await workFor(t, postgres)
  await inTransaction((tx) => step(tx, 'recorded', () => 1))
  const client = await pool.connect()
  for (const name of ['new', 'recorded']) {
    for (const tx of [pool, client]) await t.rejects(step(tx, name, mustNotRun), invalid(/need an open transaction/))
    for (const tx of [null, undefined, {}, { query: {} }]) {
      await t.rejects(step(tx, name, mustNotRun), invalid(/adapter/))
    }
  }
  await client.query('BEGIN; SELECT 1 / 0').catch(() => {})
  await t.rejects(step(client, 'new', mustNotRun), invalid(/already failed/))
  client.release(true)
  t.equal(await inTransaction((tx) => step(tx, 'new', () => 2)), 2)
})

t.test('a step needs a name, a function, keep, postgres and a way for a retry to reach it', async (t) => {
  const { postgres, inTransaction } = await database(t)
  const attempt = async (options, given = postgres, name = 'a', fn = mustNotRun) => {
    const { step } = await workFor(t, given || undefined, 'id', options)
    return inTransaction((tx) => step(tx, name, fn))
  }
  await t.rejects(attempt({ keep: 0, commit: undefined, rerun: true }), invalid(/"keep"/))
  await t.rejects(attempt({}, null), invalid(/"postgres"/))
  for (const commit of ['start', undefined]) await t.rejects(attempt({ commit }), invalid(/'manual'.*rerun/))
  for (const name of ['', 'a\0', '\ud800', 'x'.repeat(513), null]) {
    await t.rejects(attempt({}, postgres, name), invalid(/"name"/))
  }
  await t.rejects(attempt({}, postgres, 'a', Promise.resolve()), invalid(/must be a function/))
  t.equal(await attempt({ commit: undefined, rerun: true }, postgres, 'a', () => 1), 1)
})

t.test('the steps of an ID last for keep after the last use, and then expire together', async (t) => {
  const { postgres, schema, pool, column, inTransaction } = await database(t)
  const { step } = await workFor(t, postgres)
  const run = (name: string, value: number) => inTransaction((tx) => step(tx, name, () => value))
  const setLeft = (time: string) => pool.query(`UPDATE ${schema}.coordination_ids SET expires_at = now() + '${time}'`)
  const lastsAnHour = () => column(`SELECT expires_at > now() + '59 minutes' FROM ${schema}.coordination_ids`)
  await run('a', 1)
  for (const name of ['a', 'b']) {
    await setLeft('1 minute')
    t.same([await run(name, 1), await lastsAnHour()], [1, [true]])
  }
  const brief = await workFor(t, postgres, 'id', { keep: '1m' })
  await inTransaction((tx) => brief.step(tx, 'a', mustNotRun))
  t.same(await lastsAnHour(), [true], 'a shorter keep does not shorten it')

  await setLeft('-1 second')
  t.same([await run('b', 2), await run('a', 3), await run('b', 4)], [2, 3, 2])
})

t.test('keep counts from the end of a step that takes longer than that', async (t) => {
  const { postgres, schema, inTransaction } = await database(t)
  const { step } = await workFor(t, postgres, 'id', { keep: 100 })
  await inTransaction(async (tx) => {
    await step(tx, 'slow', () => sleep(200))
    const { rows } = await tx.query(`SELECT expires_at > recorded_at + '50 ms' AS lasts
      FROM ${schema}.coordination_ids JOIN ${schema}.coordination_steps USING (id)`)
    t.same(rows, [{ lasts: true }])
  })
})

t.test('expired rows are deleted in batches, apart from one that a transaction is using', async (t) => {
  const { postgres, schema, pool, column, inTransaction, leaveOpen } = await database(t)
  const count = async (table: string) => (await column(`SELECT count(*)::int FROM ${schema}.coordination_${table}`))[0]
  const [lasting, inUse] = [await workFor(t, postgres), await workFor(t, postgres, 'in use', { keep: 50 })]
  await inTransaction((tx) => lasting.step(tx, 'a', () => 1))
  await inTransaction((tx) => inUse.step(tx, 'a', () => 1))
  const end = await leaveOpen((tx) => inUse.step(tx, 'b', () => 1))
  const many = 'md5(n::text)::uuid, %s, now() - interval \'1 s\' FROM generate_series(1, 1700) AS n'
  await pool.query(`INSERT INTO ${schema}.coordination_ids SELECT ${many.replace('%s', '\'\'')};
    INSERT INTO ${schema}.coordination_fences SELECT ${many.replace('%s', '1, false')}`)

  await workFor(t, postgres)
  await until(async () => await count('fences') === 0 && await count('ids') <= 2)
  await end()
  await inTransaction((tx) => inUse.step(tx, 'c', () => 1))
  await until(async () => await count('ids') === 1)
  t.equal(await count('steps'), 1)
  t.equal(await inTransaction((tx) => lasting.step(tx, 'a', mustNotRun)), 1)
})

t.test('steps work on PGlite', async (t) => {
  const db = new PGlite()
  t.teardown(() => db.close())
  const { step } = await workFor(t, { db })
  let ended
  for (const fn of [() => 1, mustNotRun]) t.equal(await db.transaction((tx) => step(ended = tx, 'a', fn)), 1)
  for (const tx of [db, ended]) await t.rejects(step(tx, 'b', mustNotRun), invalid(/need an open transaction/))
})
