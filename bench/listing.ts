// Times the operators' listings on a Redis with a million keys. Exits with 1 if a target is missed.

import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { createCoordination, type Page } from '../core/index.js'
import { provide, REDIS } from '../scripts/programs.js'
import { startRedis } from '../test/support/redis.js'
import { figuresOf, misses, report, type Result } from './support/figures.js'
import { describeMachine } from './support/machine.js'
import { publish } from './support/publish.js'
import { median } from './support/statistics.js'

const KEYS = { locks: 50_000, quotas: 150_000, dedupe: 800_000 }
const AT_ONCE = 2000
/** A search for what is rare goes through the whole store, and any other reads this many pages. */
const PAGES = 200

const { values: { write = false } } = parseArgs({ options: { write: { type: 'boolean' } } })

process.env.REDIS_SERVER = provide(REDIS)
const server = await startRedis()
const client = server.client()
const suite = await createCoordination({ redis: server.url, storeTimeout: '1m' })
const { locks, dedupe, quotas } = suite

async function fill (count: number, call: (id: string) => Promise<unknown>): Promise<void> {
  for (let from = 0; from < count; from += AT_ONCE) {
    await Promise.all(Array.from({ length: AT_ONCE }, (_, i) => call(`key-${from + i}`)))
  }
}

/** `expected` is how many items the whole listing has, for one that is to be read to its end. */
async function measure (
  scenario: string, list: (cursor: string | null) => Promise<Page<unknown>>, expected?: number
): Promise<Result> {
  await client.slowlog('RESET')
  const times: number[] = []
  let [cursor, found]: [string | null, number] = [null, 0]
  do {
    const start = performance.now()
    const page: Page<unknown> = await list(cursor)
    times.push(performance.now() - start)
    found += page.items.length
    cursor = page.cursor
  } while (cursor !== null && (expected !== undefined || times.length < PAGES))
  assert.ok(expected === undefined ? found > 0 : found === expected, `${scenario} found ${found}`)

  const commands = await client.slowlog('GET', -1) as [id: number, at: number, micros: number, words: string[]][]
  // Emptying a long log is itself slow, and is logged.
  const ofListing = commands.filter(([, , , [name]]) => name?.toLowerCase() !== 'slowlog')
  const longest = Math.max(...ofListing.map(([, , micros]) => micros)) / 1000
  const figures = [
    { name: 'pages read', value: times.length },
    { name: 'median page, ms', value: median(times) },
    { name: 'slowest page, ms', value: Math.max(...times), target: { atMost: 200 } },
    { name: 'longest hold of Redis, ms', value: longest, target: { atMost: 10 } }
  ]
  return { scenario, figures }
}

try {
  await fill(KEYS.dedupe, (id) => dedupe.run(id, () => id, { keep: '1d' }))
  await fill(KEYS.quotas, (key) => quotas.take(key, { algorithm: 'sliding', limit: 10, window: '1d' }))
  await fill(KEYS.locks, (key) => locks.acquire(key, { ttl: '1d', renew: false }))
  await dedupe.run('lost', () => sleep(20), { keep: '1d', timeout: 1 }).catch(String)
  assert.ok(await client.dbsize() > 1_000_000)
  await client.config('SET', 'slowlog-log-slower-than', '50')
  await client.config('SET', 'slowlog-max-len', '100000')

  const results = [
    await measure('locks', (cursor) => locks.list({ cursor })),
    await measure('one lock', (cursor) => locks.list({ cursor, prefix: 'key-49999' }), 1),
    await measure('IDs', (cursor) => dedupe.list({ cursor })),
    await measure('1,000 IDs', (cursor) => dedupe.list({ cursor, limit: 1000 })),
    await measure('one unknown ID', (cursor) => dedupe.list({ cursor, state: 'unknown' }), 1),
    await measure('quotas', (cursor) => quotas.list({ cursor }))
  ]
  const machine = await describeMachine(client)
  console.log(`${report(results)}\n\n${machine}`)
  if (write) await publish('listing', figuresOf(results), machine)
  if (misses(results) > 0) process.exitCode = 1
} finally {
  await suite.close()
  await server.stop()
}
