// budgets.json has unnamed fixed windows, which last for decades, and calendars. No period lasts that long, so these
// tests move the end of each calendar's window to that of the current period, and leave every other byte.
import tap, { type Test } from 'tap'
import { startRedis } from '../support/redis.js'
import { readFixture, RELEASES } from './fixtures.js'
import { boot, LONG } from './scenario.js'
import { load, type StoredKey } from './snapshot.js'

const server = await startRedis()
const redis = server.client()
const app = await boot(server)
const { quotas } = app
tap.teardown(() => app.close().finally(server.stop))

const MOVE_ENDS = `
  local windows = cmsgpack.unpack(redis.call('GET', KEYS[1]))
  for _, window in pairs(windows) do window[1] = tonumber(ARGV[1]) end
  redis.call('SET', KEYS[1], cmsgpack.pack(windows), 'PXAT', ARGV[1])`

const storedAs = (keys: StoredKey[], key: string) => keys.filter((row) => row.key.replace(/^.*?}:.*?:/, '') === key)

/** Leaves Redis with what the release stored for `key`, and no other budget. */
async function loadKey (keys: StoredKey[], key: string): Promise<void> {
  await quotas.reset(key)
  await load(redis, storedAs(keys, key))
}

const listed = async (key: string) => (await quotas.list({ prefix: key })).items.flatMap(({ limits }) => limits)

for (const commit of RELEASES) {
  const { windows, keys } = readFixture(commit, 'budgets')

  tap.test(`an open unnamed window keeps its count and its end, and is stored anew (${commit})`, async (t) => {
    for (const { key, options, resetAt } of windows) {
      await loadKey(keys, key)
      const state = { remaining: 3, used: options.cost, resetAt }
      t.strictSame(await listed(key), [{ name: null, algorithm: 'fixed', used: options.cost, limit: null, resetAt }])
      t.strictSame(await quotas.peek(key, { limit: options.limit }), state)
      t.has(await quotas.take(key, { ...options, cost: 4 }), { allowed: false, remaining: 3, resetAt })
      const use = await quotas.take(key, { ...options, cost: 3 })
      t.has(use, { allowed: true, remaining: 0, resetAt })
      await use.refund()
      t.strictSame(await quotas.peek(key, options), state)
      t.has(await listed(key), [{ used: options.cost, limit: options.limit }])
      const [stored, ...others] = await redis.keys(`*}:quota*:${key}`)
      t.same([await redis.type(stored), await redis.pexpiretime(stored), others], ['string', resetAt, []])
    }
  })

  tap.test(`a window of another length neither sees it nor disturbs it (${commit})`, async (t) => {
    await loadKey(keys, 'round')
    t.has(await quotas.take('round', { limit: 5, window: '1h' }), { allowed: true, remaining: 4 })
    t.has(await quotas.take('round', { limits: { a: { limit: 5, window: LONG } } }), { allowed: true, remaining: 4 })
    t.same((await listed('round')).map(({ used }) => used).sort(), [1, 1, 7])
    t.has(await quotas.peek('round', { limit: 10, window: LONG }), { used: 7 })
    t.has(await quotas.take('round', { limit: 10, window: LONG }), { allowed: true, remaining: 2 })
  })

  tap.test(`a reset forgets it (${commit})`, async (t) => {
    await loadKey(keys, 'round')
    t.equal(await quotas.reset('round'), true)
    t.has(await quotas.take('round', { limit: 10, window: LONG }), { remaining: 9 })
  })

  tap.test(`a window that was computed to end with a period counts on in that calendar (${commit})`, async (t) => {
    const year = { algorithm: 'calendar', limit: 10, period: 'year', anchor: new Date(Date.now() - 1000) } as const
    const { resetAt } = await quotas.peek('unused', year)
    for (const [late, remaining] of [[40, 2], [-1000, 2], [60_000, 9]]) {
      await loadKey(keys, 'round')
      await redis.hset(storedAs(keys, 'round')[0].key, 'ends', resetAt + late)
      t.has(await quotas.take('round', year), { remaining, resetAt })
    }
  })
}

const { calendars, keys } = readFixture('3f0dea3', 'budgets')

function inZone (options, timeZone: string) {
  if (options.limits === undefined) return { ...options, timeZone, cost: 1 }
  return { limits: { 'a plan, @1': inZone(options.limits['a plan, @1'], timeZone) } }
}

async function countsOn (t: Test, key: string, options): Promise<void> {
  const { resetAt } = await quotas.peek('unused', options)
  const [stored] = storedAs(keys, key)
  await load(redis, [{ ...stored, expiresAt: null }])
  await redis.eval(MOVE_ENDS, 1, stored.key, resetAt)

  const name = options.limits === undefined ? null : 'a plan, @1'
  t.strictSame(await listed(key), [{ name, algorithm: 'calendar', used: 7, limit: 10, resetAt }])
  t.has(await quotas.peek(key, options), { used: 7, resetAt })
  const use = await quotas.take(key, options)
  t.has(use, { allowed: true, remaining: 2, resetAt })
  t.notMatch(await redis.get(stored.key), /asia/)
  await use.refund()
  t.has(await quotas.peek(key, options), { used: 7 })
}

for (const zone of ['Asia/Kolkata', 'Asia/Calcutta']) {
  tap.test(`in ${zone}, a calendar has what was counted under either name of the zone, or under both`, async (t) => {
    for (const { key, options } of calendars) await countsOn(t, key, inZone(options, zone))
  })
}

tap.test('a key with 64 budgets beside its unnamed window keeps all 65', async (t) => {
  await loadKey(keys, 'crowded')
  t.has(await quotas.take('crowded', { limit: 10, window: LONG }), { allowed: true, remaining: 2 })
  t.has(await quotas.take('crowded', { limits: { 63: { limit: 10, window: LONG } } }), { allowed: true, remaining: 8 })
  t.equal((await listed('crowded')).length, 65)
})
