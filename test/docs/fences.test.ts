// Runs the SQL of the locking guide on PostgreSQL, for two holders who overlap because the first one froze.
import { PGlite } from '@electric-sql/pglite'
import tap from 'tap'
import { readPage } from './pages.js'

const [create, read, write] = /```sql\n([^`]+)```/.exec(readPage('docs/guides/locking.md').text)[1].split(';')
const FENCES = { A: 1_800_000_000_000_001, B: 1_800_000_000_000_002 }

const db = new PGlite()
tap.teardown(() => db.close())
await db.query(create)

/** Sells one item, and pauses between its read and its write. */
async function* sell (sku: string, fence: number) {
  const { rows: [row] } = await db.query(read, [sku, fence])
  yield
  return row !== undefined && (await db.query(write, [sku, fence, row.count - 1])).affectedRows === 1
}

for (const [order, expected] of Object.entries({ AABB: 2, ABAB: 1, ABBA: 1, BAAB: 1, BABA: 1, BBAA: 1 })) {
  tap.test(`each sale takes one item when the holders read and write in the order ${order}`, async (t) => {
    await db.query('INSERT INTO stock (sku, count) VALUES ($1, 10)', [order])
    const holders = { A: sell(order, FENCES.A), B: sell(order, FENCES.B) }
    let sales = 0
    for (const holder of order) if ((await holders[holder].next()).value === true) sales++
    t.equal(sales, expected)
    t.strictSame((await db.query('SELECT count FROM stock WHERE sku = $1', [order])).rows, [{ count: 10 - sales }])
  })
}
