// backends: all
import { mock } from 'node:test'
import tap, { type Test } from 'tap'
import { Calendar } from '../../core/quotas/calendar.js'
import { Random } from '../faults/random.js'
import { allowListings } from '../on-call/support.js'
import { startApp } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'

const [HOUR, DAY] = [3_600_000, 86_400_000]

eachBackend((t, backend) => {
  t.test('a period ends for every instance at its boundary', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const anchor = new Date(Date.now() + 1500)
    const limit = { algorithm: 'calendar', limit: 1, period: 'hour', anchor }
    const first = await a.quotas.take('k', limit)
    t.has(first, { allowed: true, resetAt: anchor.getTime() })
    const next = await until(() => b.quotas.take('k', limit).then((result) => result.allowed && result))
    t.equal(next.resetAt, anchor.getTime() + HOUR)
    await first.refund()
    t.has(await a.quotas.peek('k', limit), { used: 1 }, 'a refund stays in its own period')
  })

  t.test('calendars whose periods end together share a budget, however they are written', async (t) => {
    const { quotas } = await backend.app(t)
    const year = { algorithm: 'calendar', limit: 9, period: 'year', anchor: '2024-02-28T12:34' }
    const spellings = [
      { timeZone: 'Asia/Kolkata' }, { timeZone: 'Asia/Calcutta' }, { timeZone: 'Asia/Colombo' },
      { timeZone: 'Asia/Kolkata', anchor: '2025-02-28T12:34' }, { anchor: '2024-02-28T07:04' }
    ]
    for (const [index, spelling] of spellings.entries()) {
      t.has(await quotas.take('k', { ...year, ...spelling }), { remaining: 8 - index })
    }
    t.has(await quotas.take('k', { ...year, timeZone: 'Asia/Karachi' }), { remaining: 8 })
    t.has(await quotas.take('k', { limits: { '@ $&': { ...year, timeZone: 'Asia/Kolkata' } } }), { remaining: 8 })
    await allowListings(backend)
    t.same((await quotas.list()).items[0].limits.map(({ name }) => name), [null, '@ $&', null])
  })

  t.test('a day and a week that end together are two budgets', async (t) => {
    const { quotas } = await backend.app(t)
    const anchor = new Date(Date.now() + HOUR)
    for (const period of ['day', 'week']) {
      const use = await quotas.take('k', { algorithm: 'calendar', limit: 1, period, anchor })
      t.has(use, { allowed: true, resetAt: anchor.getTime() })
    }
  })

  if (backend.kind === 'memory') return
  for (const days of [1, -1, 400]) {
    t.test(`Redis's clock picks the period for an instance that is ${days} days off`, async (t) => {
      const [right, wrong] = await backend.apps(t, 2)
      const trueNow = Date.now
      const anchor = new Date(trueNow() - 600_000)
      const limits = Object.fromEntries(['hour', 'day', 'month'].map((period) => {
        return [period, { algorithm: 'calendar', limit: 5, period, anchor }]
      }))
      const first = await right.quotas.take('k', { limits })
      t.equal(first.limits.day.resetAt, anchor.getTime() + DAY)

      Date.now = () => trueNow() + days * DAY
      t.teardown(() => { Date.now = trueNow })
      const second = await wrong.quotas.take('k', { limits })
      for (const period in limits) t.same(second.limits[period], { ...first.limits[period], remaining: 3 })
      Date.now = trueNow
      await second.settle({ hour: 0, day: 3 })
      t.has((await right.quotas.peek('k', { limits })).limits, { hour: { used: 1 }, day: { used: 4 } })
    })
  }
})

/** From `start`, uses up one period after another, and gives their ends. Each must hold to its last millisecond. */
async function endsFrom (t: Test, start: string, timing: object, count: number): Promise<string[]> {
  mock.timers.enable({ apis: ['Date', 'setTimeout'], now: new Date(start) })
  try {
    const app = await startApp(t, { redis: false })
    const take = () => app.quotas.take('k', { algorithm: 'calendar', limit: 1, ...timing })
    const ends: string[] = []
    while (ends.length < count) {
      const { allowed, resetAt } = await take()
      t.equal(allowed, true)
      mock.timers.tick(resetAt - 1 - Date.now())
      t.has(await take(), { allowed: false, retryAfterMs: 1, resetAt })
      mock.timers.tick(1)
      ends.push(new Date(resetAt).toISOString().slice(0, 16))
    }
    return ends
  } finally {
    mock.timers.reset()
  }
}

const berlin = { timeZone: 'Europe/Berlin' }

for (const [what, start, timing, ends] of [
  ['weeks start on Monday', '2026-12-26T12:00Z', { period: 'week' }, '2026-12-28T00:00 2027-01-04T00:00'],
  ['months are in UTC', '2027-12-31T23:59Z', { period: 'month' }, '2028-01-01T00:00 2028-02-01T00:00 2028-03-01T00:00'],
  [
    'a month that is anchored on the 31st ends on the last day of shorter ones',
    '2027-02-01T00:00Z', { period: 'month', anchor: '2027-01-31' }, '2027-02-28T00:00 2027-03-31T00:00 2027-04-30T00:00'
  ],
  [
    'that is the 29th in a leap year',
    '2028-02-01T00:00Z', { period: 'month', anchor: '2027-01-31T09:30Z' }, '2028-02-29T09:30 2028-03-31T09:30'
  ],
  [
    'a year that is anchored on a leap day comes back to it',
    '2030-06-01T00:00Z', { period: 'year', anchor: '2028-02-29' }, '2031-02-28T00:00 2032-02-29T00:00 2033-02-28T00:00'
  ],
  [
    'an anchor in the future counts backwards',
    '2027-02-01T00:00Z', { period: 'month', anchor: '2030-05-30' }, '2027-02-28T00:00 2027-03-30T00:00'
  ],
  [
    'the day on which summer time starts has 23 hours',
    '2027-03-27T12:00Z', { period: 'day', ...berlin }, '2027-03-27T23:00 2027-03-28T22:00 2027-03-29T22:00'
  ],
  [
    'the day on which it ends has 25',
    '2027-10-30T12:00Z', { period: 'day', ...berlin }, '2027-10-30T22:00 2027-10-31T23:00 2027-11-01T23:00'
  ],
  [
    'the hour that is repeated is two periods',
    '2027-10-30T23:30Z', { period: 'hour', ...berlin }, '2027-10-31T00:00 2027-10-31T01:00 2027-10-31T02:00'
  ],
  [
    'an anchor at a time that is skipped moves forward for that day',
    '2027-03-27T12:00Z', { period: 'day', ...berlin, anchor: '2027-01-01T02:30' }, '2027-03-28T01:30 2027-03-29T00:30'
  ],
  [
    'an anchor at a time that is repeated counts the first time',
    '2027-10-30T12:00Z', { period: 'day', ...berlin, anchor: '2027-01-01T02:30' }, '2027-10-31T00:30 2027-11-01T01:30'
  ],
  [
    'a day whose midnight is skipped starts at one',
    '2027-09-04T12:00Z', { period: 'day', timeZone: 'America/Santiago' }, '2027-09-05T04:00 2027-09-06T03:00'
  ],
  [
    'a Date as the anchor keeps its time on the zone\'s clocks',
    '2027-03-01T00:00Z', { period: 'month', ...berlin, anchor: new Date('2027-01-15T11:00Z') },
    '2027-03-15T11:00 2027-04-15T10:00'
  ],
  [
    'hours follow a zone that is 45 minutes off',
    '2027-01-01T00:00Z', { period: 'hour', timeZone: 'Asia/Kathmandu' }, '2027-01-01T00:15 2027-01-01T01:15'
  ]
]) {
  tap.test(what, async (t) => t.same(await endsFrom(t, start, timing, ends.split(' ').length), ends.split(' ')))
}

tap.test('an abbreviation is refused as a time zone, unless it can mean nothing else', async (t) => {
  const day = (zone: string) => Calendar.of('day', zone, undefined, '')
  for (const zone of ['BST', 'IST', 'CST', 'EST', 'MST', 'PST', 'AST', 'SST', 'ART', 'ECT', 'EDT', 'CEST', ' bst ']) {
    t.throws(() => day(zone), { code: 'FST_COORD_INVALID_OPTION', message: /abbreviation/ }, zone)
  }
  const names = ['UTC', 'GMT', 'CET', 'EET', 'WET', 'HST', 'Cuba', 'NZ', 'EST5EDT', 'Etc/GMT+5', 'US/Eastern']
  t.doesNotThrow(() => [...names, ...Intl.supportedValuesOf('timeZone')].map(day))
})

const ZONES = [
  'UTC', 'America/New_York', 'America/Havana', 'America/Santiago', 'Europe/London', 'Africa/Casablanca', 'Asia/Beirut',
  'Asia/Kolkata', 'Australia/Lord_Howe', 'Pacific/Chatham', 'Pacific/Kiritimati'
]

/** Names the period that has `time` by the date that the zone's clocks show. */
function labeller (period: string, timeZone: string): (time: number) => string | number {
  const { format } = new Intl.DateTimeFormat('sv', { timeZone })
  if (period === 'week') return (time) => Math.floor((Date.parse(format(time)) / DAY + 3) / 7)
  return (time) => format(time).slice(0, { day: 10, month: 7, year: 4 }[period])
}

tap.test('over ten years, periods change exactly when the date in their zone does', async (t) => {
  const random = new Random('calendars')
  const wrong: string[] = []
  for (const zone of ZONES) {
    for (const period of ['day', 'week', 'month', 'year'] as const) {
      const [calendar, label] = [Calendar.of(period, zone, undefined, ''), labeller(period, zone)]
      for (let i = 0; i < 100; i++) {
        const time = Math.floor(random.between(Date.UTC(2024, 0), Date.UTC(2034, 0)))
        const [start, end, nextEnd] = calendar.around(time)
        const edges = [start, end, nextEnd].flatMap((edge) => [edge - 1, edge])
        const [before, first, last, next, nextLast, after] = edges.map(label)
        const holds = first === label(time) && last === first && nextLast === next
        if (!holds || before === first || next === last || after === next) wrong.push(`${period} ${zone} ${time}`)
      }
    }
  }
  t.same(wrong, [])
})

tap.test('hours follow each other without a gap where the clocks move by half of one', async (t) => {
  const calendar = Calendar.of('hour', 'Australia/Lord_Howe', undefined, '')
  for (const change of ['2027-04-03T15:00Z', '2027-10-02T15:30Z'].map(Date.parse)) {
    for (let time = change - 3 * HOUR; time < change + 3 * HOUR; time += HOUR / 4) {
      const [start, end, nextEnd] = Calendar.of('hour', 'Australia/Lord_Howe', undefined, '').around(time)
      t.ok(start <= time && time < end)
      t.same(calendar.around(end).slice(0, 2), [end, nextEnd])
    }
  }
})
