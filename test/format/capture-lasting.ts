// Writes lasting.json, whose keys stay live for fifty years: `npx tsx test/format/capture-lasting.ts <commit>`.
import assert from 'node:assert/strict'
import type { Lease } from '../../index.js'
import { ignore } from '../../core/common/promises.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { writeFixture } from './fixtures.js'
import { AHEAD, boot, ERROR, LONG, LONG_VALUE, ODD_KEYS, ODD_TURN, PAYMENT, POLL, UPLOAD, VALUE } from './scenario.js'
import { snapshot } from './snapshot.js'

const server = await startRedis()
const redis = server.client({ protocol: 2 })
const app = await boot(server)
const forever = (): Promise<never> => new Promise(ignore)
const held = ({ key, handle, fence, expiresAt }: Lease) => ({ key, handle, fence, expiresAt })

async function locks () {
  const take = async (key: string | number, options = {}) =>
    held(await app.locks.acquire(key, { ttl: LONG, wait: Infinity, ...options }))
  const lone = await take('lone', { owner: 'ana: café' })
  const pool = [await take('pool', { permits: 2, owner: 'first' }), await take('pool', { permits: 2 })]
  const readers = [await take('document', { shared: true }), await take('document', { shared: true })]
  const line = await take('line')
  for (const [ahead, owner] of ['second', 'third'].entries()) {
    void take('line', { owner })
    await until(async () => (await app.locks.inspect('line')).waiting > ahead)
  }
  const spread = []
  for (const key of ODD_KEYS) spread.push(await take(key))
  const tags = async () => new Set((await redis.keys('*:lock:key-*')).map((key) => key.split(':')[2]))
  while ((await tags()).size < 16) spread.push(await take(`key-${spread.length}`))
  await app.redlock.acquire('vote', { ttl: LONG })
  return { lone, pool, readers, line, spread }
}

async function outcomes () {
  const keep = { keep: LONG }
  await app.dedupe.run('value', () => VALUE, keep)
  await app.dedupe.run('long "value" 🔑', () => LONG_VALUE, keep)
  await app.dedupe.run('function', () => ignore, keep)
  await assert.rejects(app.dedupe.run('error', () => Promise.reject(Object.assign(new Error(), ERROR)), keep))
  assert.equal((await app.inject(PAYMENT)).statusCode, 201)
  assert.equal((await app.inject(UPLOAD)).statusCode, 200)

  const dying = await boot(server)
  await new Promise(
    (resolve) => void app.dedupe.run('running', () => (resolve(true), forever()), { ...keep, ttl: LONG, timeout: LONG })
  )
  // This leaves a waiting instance's ID in the claim.
  dying.dedupe.run('running', ignore, { onDuplicate: 'share' }).catch(ignore)
  await new Promise((resolve) =>
    dying.dedupe.run('died', () => (resolve(true), forever()), { ...keep, ttl: 500 }).catch(ignore)
  )
  await dying.close()
  void app.dedupe.run('timed-out', forever, { ...keep, timeout: 100 })
  for (const id of ['died', 'timed-out']) {
    await until(() => app.dedupe.run(id, ignore, keep).catch((error) => error.code === 'FST_COORD_OUTCOME_UNKNOWN'))
  }
}

async function windows () {
  for (let i = 0; i < 2; i++) assert.equal((await app.inject(POLL)).statusCode, 200)
  return (await app.quotas.take('export:ana', { limit: 10, window: LONG, cost: 7 })).resetAt
}

// No turn ends here: its reason is remembered for 10 minutes only. See capture-short-lived.ts.
async function titles () {
  const terms = { hold: LONG, idleTimeout: false } as const
  for (const userId of ['ana', 'zed', 'bob']) await app.titleQueue.request({ userId, titleId: 'halo' })
  await app.titleQueue.request({ userId: 'cy', titleId: 'halo' }, { idleTimeout: LONG })
  await app.titleQueue.request(ODD_TURN)

  const remote = app.createTitleQueue('remote', { ...terms, prepare: 'remote' })
  for (const [userId, titleId] of [['zed', 'tv'], ['ana', 'phone'], ['bob', 'tv']] as const) {
    await remote.request({ userId, titleId, data: { build: `${userId} é`, flags: [1, null] } })
  }

  const paused = app.createTitleQueue('paused: é', { ...terms, capacity: 2 })
  await paused.pause()
  for (const userId of ['zed', 'ana', 'bob']) await paused.request({ userId, titleId: 'seat' })

  const busy = app.createTitleQueue('busy', { ...terms, ttl: LONG, prepareTimeout: LONG, prepare: forever })
  await busy.request({ userId: 'ana', titleId: 'tv' })
  await until(async () => (await busy.list()).titles[0]?.preparing.length)
  await busy.request({ userId: 'bob', titleId: 'phone' })

  const holders = (await app.titleQueue.list()).titles.flatMap(({ titleId, holders }) =>
    holders.map(({ remainingMs, ...holder }) => ({ titleId, ...holder }))
  )
  return { holders, line: await app.titleQueue.line('halo') }
}

/** The one raw write: counters as a server with a clock two centuries fast would have left them. */
async function fencesAhead () {
  const ahead = await boot(server, AHEAD)
  const grant = async () => ({
    lock: await ahead.locks.run('key', ({ fence }) => fence),
    redlock: await ahead.redlock.run('key', ({ fence }) => fence)
  })
  await grant()
  for (const key of await redis.keys(`${AHEAD.keyPrefix}*fence`))
    await redis.set(key, key.endsWith('redlock-fence') ? '8100000000000000' : '8000000000000000')
  return grant()
}

await outcomes()
const facts = {
  ...(await locks()),
  quotaResetAt: await windows(),
  titles: await titles(),
  ahead: await fencesAhead(),
  capturedAt: Date.now()
}

// The app is still open, since closing it would take its waiters out of line.
const keys = (await snapshot(redis)).filter(({ key }) => !key.endsWith('}:instances'))
const decades = Date.now() + 49 * 365 * 86_400_000
assert.deepEqual(keys.filter(({ expiresAt }) => expiresAt !== null && expiresAt < decades), [], 'every key has to last')

const rows = keys.map((key) => `    ${JSON.stringify(key)}`).join(',\n')
const known = Object.entries(facts).map(([name, fact]) => `    "${name}": ${JSON.stringify(fact)}`).join(',\n')
writeFixture('lasting', `{\n  "facts": {\n${known}\n  },\n  "keys": [\n${rows}\n  ]\n}`)
await server.stop()
process.exit(0)
