// Keeps the console's Overview open on a Redis with 100,000 keys. Measures how soon new trouble shows there, and what
// the page costs Redis. Exits with 1 if a target is missed.

import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import Fastify from 'fastify'
import type { Redis } from 'ioredis'
import { chromium, type Page } from 'playwright-core'
import { keyIn, Keyspace } from '../core/store/redis/keyspace.js'
import coordination, { adminRoutes } from '../index.js'
import { CHROMIUM, provide, REDIS } from '../scripts/programs.js'
import { QUIET } from '../test/support/browser.js'
import { startRedis } from '../test/support/redis.js'
import { figuresOf, misses, report, type Result } from './support/figures.js'
import { describeMachine } from './support/machine.js'
import { publish } from './support/publish.js'

const STORES = {
  'kept outcomes': { outcomes: 100_000, quotas: 0, locks: 0 },
  'a mix': { outcomes: 60_000, quotas: 30_000, locks: 10_000 },
  'held locks': { outcomes: 0, quotas: 0, locks: 100_000 }
}
const KEYSPACE = new Keyspace('coord', '', 'fence')
const AT_ONCE = 2000
/** Trouble keeps coming for longer than one round of the page's search, so some of it comes at the worst time. */
const TROUBLE_EVERY_MS = 2000
const TROUBLES = 25
const GIVE_UP_MS = 180_000

const { values: { write = false } } = parseArgs({ options: { write: { type: 'boolean' } } })

async function fill (count: number, call: (id: string) => Promise<unknown>): Promise<void> {
  for (let from = 0; from < count; from += AT_ONCE) {
    await Promise.all(Array.from({ length: AT_ONCE }, (_, i) => call(`key-${from + i}`)))
  }
}

async function cpuSeconds (client: Redis): Promise<number> {
  const info = await client.info('cpu')
  return [...info.matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)].reduce((sum, [, time]) => sum + Number(time), 0)
}

/** Gives the longest time from a piece of trouble until the tile has counted it. */
async function longestDelay (page: Page, tile: string, cause: (id: string) => Promise<unknown>): Promise<number> {
  const causedAt: number[] = []
  const causing = (async () => {
    for (let i = 0; i < TROUBLES; i++) {
      await cause(`trouble-${i}`)
      causedAt.push(Date.now())
      await sleep(TROUBLE_EVERY_MS)
    }
  })()
  let [shown, longest] = [0, 0]
  for (const began = Date.now(); shown < TROUBLES; await sleep(250)) {
    assert.ok(Date.now() - began < GIVE_UP_MS, `${tile} shows ${shown} of ${TROUBLES}`)
    const figure = parseInt(await page.getByRole('link', { name: tile }).locator('b').innerText()) || 0
    if (figure > shown) longest = Math.max(longest, Date.now() - (causedAt[shown] ?? Date.now()))
    shown = figure
  }
  await causing
  return longest / 1000
}

async function measure (page: Page, scenario: string, keys: typeof STORES['a mix']): Promise<Result> {
  const server = await startRedis()
  const client = server.client()
  const app = Fastify({ forceCloseConnections: true })
  try {
    await app.register(coordination, { redis: server.url })
    await app.register(adminRoutes, { authorize: () => true })
    const url = await app.listen({ host: '127.0.0.1', port: 0 })
    const { dedupe, quotas, locks } = app
    const lasting = { ttl: '1d', renew: false }
    await fill(keys.outcomes, (id) => dedupe.run(id, () => id, { keep: '1d' }))
    await fill(keys.quotas, (key) => quotas.take(key, { limit: 10, window: '1d' }))
    await fill(keys.locks, (key) => locks.acquire(key, lasting))
    assert.ok(await client.dbsize() >= 100_000)

    // A lock's value starts with its fence, which is the time of its grant. So this makes a lease ten minutes old.
    async function holdLong (key: string): Promise<void> {
      await locks.acquire(key, lasting)
      await client.setrange(keyIn(KEYSPACE.tagOf(key), 'lock', key), 0, `${Date.now() - 600_000}000`)
    }
    const timeOut = (id: string): Promise<unknown> => dedupe.run(id, () => sleep(20), { keep: '1d', timeout: 1 })

    const [began, cpuBefore] = [Date.now(), await cpuSeconds(client)]
    await page.goto(url)
    const [outcome, lock] = await Promise.all([
      longestDelay(page, 'Unknown outcomes', timeOut), longestDelay(page, 'Locks held', holdLong)
    ])
    const share = 100 * (await cpuSeconds(client) - cpuBefore) / ((Date.now() - began) / 1000)
    await page.goto('about:blank')
    const figures = [
      { name: 'an unknown outcome shows within, s', value: outcome, target: { atMost: 60 } },
      { name: 'a long-held lock shows within, s', value: lock, target: { atMost: 60 } },
      { name: 'Redis CPU, % of a core', value: share, target: { atMost: 5 } }
    ]
    machine = await describeMachine(client)
    return { scenario, figures }
  } finally {
    await app.close()
    client.disconnect()
    await server.stop()
  }
}

let machine = ''
process.env.REDIS_SERVER = provide(REDIS)
const browser = await chromium.launch({ executablePath: provide(CHROMIUM), args: QUIET })
try {
  const page = await browser.newPage()
  const results: Result[] = []
  for (const [scenario, keys] of Object.entries(STORES)) results.push(await measure(page, scenario, keys))
  console.log(`${report(results)}\n\n${machine}`)
  if (write) await publish('console', figuresOf(results), machine)
  if (misses(results) > 0) process.exitCode = 1
} finally {
  await browser.close()
}
