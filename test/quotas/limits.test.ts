// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { allowListings } from '../on-call/support.js'
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { algorithms, lasting } from './support.js'

const HOUR = 3_600_000
const invalid = (message: RegExp) => ({ ...code('INVALID_OPTION'), message })

eachBackend((t, backend) => {
  for (const algorithm of algorithms) {
    const ten = lasting(algorithm, 10)

    t.test(`${algorithm}: of 50 takes at once over three instances, exactly the limit is allowed`, async (t) => {
      const apps = await backend.apps(t, 3)
      const results = await Promise.all(Array.from({ length: 50 }, (_, i) => apps[i % 3].quotas.take('k', ten)))
      const allowed = results.filter((result) => result.allowed)
      t.same(allowed.map(({ remaining }) => remaining).sort(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
      t.ok(results.every(({ allowed, retryAfterMs }) => allowed ? retryAfterMs === 0 : retryAfterMs > HOUR))
    })

    t.test(`${algorithm}: a cost that can never fit has no time to retry, and leaves nothing`, async (t) => {
      const app = await backend.app(t)
      for (const options of [{ cost: 11 }, { limit: 0 }, { cost: 11, wait: Infinity }]) {
        t.has(await app.quotas.take('k', { ...ten, ...options }), { allowed: false, retryAfterMs: null })
      }
      t.has(await app.quotas.take('k', { ...ten, cost: 0 }), { allowed: true, remaining: 10 })
      t.same(await backend.keys(app), [])
    })

    t.test(`${algorithm}: a changed limit applies at once, and keeps what was used`, async (t) => {
      const { quotas } = await backend.app(t)
      await quotas.take('k', { ...ten, cost: 8 })
      t.has(await quotas.take('k', { ...ten, limit: 5 }), { allowed: false, remaining: 0 })
      t.has(await quotas.take('k', { ...ten, limit: 100 }), { allowed: true, remaining: 91 })
    })

    t.test(`${algorithm}: settle gives back, charges an excess into debt, and is not undone by a refund`, async (t) => {
      const { quotas } = await backend.app(t)
      const [over, under] = [await quotas.take('k', { ...ten, cost: 5 }), await quotas.take('k', { ...ten, cost: 5 })]
      await Promise.all([over.settle(0), over.settle(2), over.refund()])
      t.has(await quotas.peek('k', ten), { used: 7, remaining: 3 })
      await under.settle(20)
      await under.refund()
      t.has(await quotas.peek('k', ten), { used: 22, remaining: 0 })
      const refused = await quotas.take('k', { ...ten, cost: 0 })
      t.equal(refused.allowed, false, 'a debt refuses even what is free')
      await refused.settle(5)
      t.has(await quotas.peek('k', ten), { used: 22 })
    })

    t.test(`${algorithm}: large amounts are exact`, async (t) => {
      const { quotas } = await backend.app(t)
      // A bucket refills at its limit, so this one is large by its burst.
      const large = { ...ten, [algorithm === 'bucket' ? 'burst' : 'limit']: Number.MAX_SAFE_INTEGER }
      await quotas.take('k', { ...large, cost: Number.MAX_SAFE_INTEGER - 2 })
      const last = await quotas.take('k', large)
      t.has(last, { allowed: true, remaining: 1 })
      await last.settle(Number.MAX_SAFE_INTEGER)
      t.has(await quotas.peek('k', large), { used: Number.MAX_SAFE_INTEGER })
    })
  }

  t.test('a debt ends with its window, and a bucket refills through it', async (t) => {
    const app = await backend.app(t)
    const limits = {
      fixed: { limit: 2, window: 200 },
      sliding: { algorithm: 'sliding', limit: 2, window: 200 },
      bucket: { algorithm: 'bucket', limit: 2, window: 200 }
    }
    const use = await app.quotas.take('k', { limits })
    await use.settle({ fixed: 1000, sliding: 1000, bucket: 1000 })
    await sleep(250)
    const left = await app.quotas.peek('k', { limits })
    t.has(left.limits, { fixed: { used: 0, resetAt: null }, sliding: { used: 0, resetAt: null } })
    t.ok(left.limits.bucket.used > 500 && left.limits.bucket.used < 1000)
  })

  t.test('a bucket holds its burst, and then allows one for each share of the window', async (t) => {
    const { quotas } = await backend.app(t)
    const bucket = { algorithm: 'bucket', limit: 100, window: '100h', burst: 3 }
    t.has(await quotas.take('k', { ...bucket, cost: 3 }), { allowed: true, remaining: 0 })
    const { retryAfterMs } = await quotas.take('k', { ...bucket, cost: 2 })
    t.ok(retryAfterMs <= 2 * HOUR && retryAfterMs > 2 * HOUR - 60_000)
    t.has(await quotas.take('k', { ...bucket, cost: 4 }), { retryAfterMs: null })
  })

  t.test('named limits are charged all or none, and the result is that of the tightest', async (t) => {
    const { quotas } = await backend.app(t)
    const plan = (tokens: number) => ({
      limits: { requests: lasting('sliding', 5), tokens: { ...lasting('calendar', 1000), cost: tokens } }
    })
    const first = await quotas.take('k', plan(400))
    t.has(first, { allowed: true, remaining: 600, limits: { requests: { remaining: 4 }, tokens: { remaining: 600 } } })
    t.equal(first.resetAt, first.limits.tokens.resetAt)
    t.notOk('refusedBy' in first)
    t.has(await quotas.take('k', plan(601)), { allowed: false, refusedBy: 'tokens', remaining: 600 })
    t.has(await quotas.take('k', plan(1)), { allowed: true, remaining: 3 })

    await first.settle({ tokens: 100 })
    t.has(await quotas.peek('k', plan(1)), { used: 2, limits: { requests: { used: 2 }, tokens: { used: 101 } } })
    await (await quotas.take('k', plan(50))).refund()
    t.has(await quotas.peek('k', plan(1)), { limits: { requests: { used: 2 }, tokens: { used: 101 } } })
  })

  t.test('of two limits that refuse, the one that does so for longer is named', async (t) => {
    const { quotas } = await backend.app(t)
    const limits = { short: { limit: 1, window: '1h' }, long: { limit: 1, window: '1d' }, wide: lasting('fixed', 9) }
    await quotas.take('k', { limits })
    const refused = await quotas.take('k', { limits })
    t.equal(refused.refusedBy, 'long')
    t.ok(refused.retryAfterMs > 23 * HOUR && refused.retryAfterMs <= 24 * HOUR)
  })

  t.test('a budget is its key, name, algorithm and timing, and reset forgets them all', async (t) => {
    const app = await backend.app(t)
    const hour = { limit: 1, window: '1h' }
    const calendar = { algorithm: 'calendar', limit: 1, period: 'year' }
    const budgets = [
      hour, { ...hour, window: '2h' },
      { limits: { a: hour } }, { limits: { b: hour } }, { limits: { a: { ...hour, window: '2h' } } },
      { ...hour, algorithm: 'sliding' }, { ...hour, algorithm: 'bucket' }, calendar, { ...calendar, period: 'month' },
      { ...calendar, timeZone: 'Asia/Tokyo' }, { ...calendar, anchor: '2020-05-05' }
    ]
    for (const options of budgets) t.equal((await app.quotas.take('k', options)).allowed, true)
    const same = [
      { ...hour, window: 3_600_000 }, { limits: { a: { ...hour, window: '60 minutes' } } },
      { ...calendar, timeZone: 'Etc/UTC' }, { ...calendar, timeZone: 'Japan' }, { ...calendar, anchor: '2023-05-05' },
      { ...calendar, timeZone: ' asia/TOKYO' }, { ...calendar, anchor: new Date('2020-05-05T00:00:00Z') },
      { ...calendar, anchor: '2020-05-05 02:00:00+02:00' }
    ]
    for (const options of [...budgets, ...same]) t.equal((await app.quotas.take('k', options)).allowed, false)
    t.same([await app.quotas.reset('k'), await app.quotas.reset('k')], [true, false])
    t.same(await backend.keys(app), [])
  })

  t.test('two unnamed fixed windows on one key each keep their own count', async (t) => {
    const { quotas } = await backend.app(t)
    const [daily, hourly] = [{ limit: 100, window: '1d' }, { limit: 5, window: '1h' }]
    await quotas.take('k', { ...daily, cost: 5 })
    const use = await quotas.take('k', hourly)
    t.has(use, { allowed: true, remaining: 4 })
    await allowListings(backend)
    t.has((await quotas.list()).items[0].limits, [{ name: null, used: 1, limit: 5 }, { used: 5, limit: 100 }])
    await use.refund()
    t.has([await quotas.peek('k', daily), await quotas.peek('k', hourly)], [{ used: 5 }, { used: 0 }])
  })

  t.test('reset refuses a choice of limits, which it would ignore', async (t) => {
    const { quotas } = await backend.app(t)
    const limits = { burst: lasting('fixed', 9), month: lasting('calendar', 9) }
    await quotas.take('k', { limits })
    for (const choice of ['burst', { limits }]) await t.rejects(quotas.reset('k', choice), invalid(/every limit/))
    t.same(await Promise.all(['k', 'other'].map(quotas.reset)), [true, false])
  })

  t.test('a key lasts as long as its longest window', async (t) => {
    const app = await backend.app(t)
    const short = { algorithm: 'sliding', limit: 5, window: 100 }
    const long = await app.quotas.take('k', { limits: { long: { limit: 5, window: '1h' } } })
    await app.quotas.take('k', short)
    const [key] = await backend.keys(app)
    t.ok(await backend.lifeOf(key) > HOUR - 60_000)
    await long.refund()
    t.ok(await until(async () => (await backend.keys(app)).length === 0))
  })

  t.test('a limit that a plan inherits from another is not ignored', async (t) => {
    const { quotas } = await backend.app(t)
    const limits = Object.assign(Object.create({ base: lasting('fixed', 0) }), { extra: lasting('fixed', 9) })
    t.has(await quotas.take('k', { limits }), { allowed: false, refusedBy: 'base' })
  })

  t.test('a name is only text', async (t) => {
    const { quotas } = await backend.app(t)
    const names = ['__proto__', 'constructor', '0', 'a b', 'a  b', '"\\\n\0', 'ключ 🔑', 'n'.repeat(512)]
    const limits = Object.fromEntries(names.map((name, index) => [name, { ...lasting('sliding', 50), cost: index }]))
    await (await quotas.take('k', { limits })).settle(JSON.parse('{"__proto__":40}'))
    const left = (await quotas.peek('k', { limits })).limits
    t.same(names.map((name) => Object.getOwnPropertyDescriptor(left, name).value.used), [40, 1, 2, 3, 4, 5, 6, 7])
  })

  t.test('a key has 64 budgets at most, and a take beyond that charges nothing', async (t) => {
    const { quotas } = await backend.app(t)
    const sliding = (extra: number) => ({ algorithm: 'sliding', limit: 5, window: HOUR + extra })
    await Promise.all(Array.from({ length: 64 }, (_, i) => quotas.take('k', { limits: { a: sliding(i) } })))
    await t.rejects(quotas.take('k', { limits: { a: sliding(0), b: sliding(0) } }), invalid(/more than 64 budgets/))
    t.has(await quotas.take('k', { limits: { a: sliding(0) } }), { allowed: true, remaining: 3 })
    const error = await quotas.take('k', { limit: 1, window: HOUR }).catch((err) => err)
    t.match(error, { ...invalid(/more than 64 budgets.*"calendar"/), cause: { message: /"k"/ } })
    t.notMatch(error.message, /"k"/, 'a guard\'s caller may see the message, so it does not show the key')
  })

  t.test('a mistake is an error that names it, and charges nothing', async (t) => {
    const app = await backend.app(t)
    const [hour, month] = [{ limit: 1, window: '1h' }, { algorithm: 'calendar', limit: 1, period: 'month' }]
    const many = Object.fromEntries(Array.from({ length: 17 }, (_, i) => [i, hour]))
    for (const [options, message] of [
      [{ ...month, timeZone: 'Mars/Olympus' }, /"timeZone".*Mars\/Olympus/],
      [{ ...month, timeZone: 'BST' }, /"timeZone".*abbreviation.*BST/],
      [{ ...month, timeZone: '' }, /"timeZone"/],
      [{ limit: 1, window: '1M' }, /"window".*"1m".*"calendar"/],
      [{ limit: 1, window: '1 month' }, /"window".*"calendar"/],
      [{ ...month, anchor: '2026-02-30' }, /"anchor".*2026-02-30/],
      [{ ...month, anchor: '01/02/2026' }, /"anchor".*01\/02\/2026/],
      [{ ...month, anchor: new Date(NaN) }, /"anchor".*Invalid Date/],
      [{ ...month, anchor: 1_700_000_000 }, /"anchor"/],
      [{ ...month, period: undefined }, /"period"/],
      [{ ...month, window: '1h' }, /"window".*"period"/],
      [{ ...hour, burst: 5 }, /"burst".*"fixed".*"bucket"/],
      [{ ...hour, period: 'day' }, /"period".*"calendar"/],
      [{ ...hour, algorithm: 'leaky' }, /"algorithm".*leaky/],
      [{ ...hour, algorithm: 'bucket', burst: 0 }, /"burst"/],
      [{ ...hour, wait: -1 }, /"wait"/],
      [{ limits: {} }, /1 to 16/],
      [{ limits: many }, /1 to 16 limits, not 17/],
      [{ limits: [hour] }, /"limits"/],
      [{ limits: { '': hour } }, /name ""/],
      [{ limits: { a: hour, b: 5 } }, /"limits.b"/],
      [{ limits: { a: hour, b: { ...hour, windw: 1 } } }, /"limits.b.windw"/],
      [{ limits: { a: hour, b: { ...month, timeZone: 'x' } } }, /"limits.b.timeZone"/],
      [{ limits: { a: hour }, cost: 2 }, /"cost" cannot go with "limits"/]
    ]) await t.rejects(app.quotas.take('k', options), invalid(message))
    t.same(await backend.keys(app), [])
  })

  t.test('a mistake in settle is an error that names it, and the use can still be settled', async (t) => {
    const { quotas } = await backend.app(t)
    const limits = { requests: lasting('fixed', 9), tokens: lasting('fixed', 9) }
    const [named, single] = [await quotas.take('k', { limits }), await quotas.take('k', limits.tokens)]
    await t.rejects(named.settle({ requests: 0, token: 5 }), invalid(/unknown limit "token".*"requests", "tokens"/))
    await t.rejects(named.settle(5), invalid(/costs by name/))
    await t.rejects(single.settle({ tokens: 5 }), invalid(/a number/))
    for (const actual of [-1, 1.5, NaN, undefined]) await t.rejects(single.settle(actual), invalid(/"actual"/))
    await t.rejects(named.settle({ tokens: undefined }), invalid(/"actual.tokens"/))
    await named.settle({ tokens: 5 })
    t.has((await quotas.peek('k', { limits })).limits, { requests: { used: 1 }, tokens: { used: 5 } })
  })
})
