import { DateTime } from 'luxon'
import { refuse } from '../common/options.js'
import { RecentMap } from '../common/recent-map.js'
import { reportSlip } from '../common/slips.js'
import { DAY, TimeZone } from './time-zone.js'

export type Period = 'hour' | 'day' | 'week' | 'month' | 'year'

/** The start and the end of one period, and the end of the next, in epoch milliseconds. */
export type Boundaries = readonly [start: number, end: number, nextEnd: number]

const HOUR = 3_600_000
const USUAL_LENGTH = { day: DAY, week: 7 * DAY, month: 730.5 * HOUR, year: 8766 * HOUR }

/** A Monday that starts a year, and so starts a period of every kind. */
const NO_ANCHOR = '2024-01-01'

/** A whole date comes first, since a time alone would mean another moment each day. SQL has a space for the T. */
const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](.{2,40}))?$/i

/** An app can have a billing date for each user. The calendars of this many take about 30 MB. */
const calendars = new RecentMap<Calendar>(100_000)

/** Periods in a time zone that count from an anchor. */
export class Calendar {
  readonly period: Period
  readonly #zone: TimeZone
  /** What the zone's clocks showed at the anchor, as a wall time. */
  readonly #anchor: number
  #latest: Boundaries | undefined

  /** Checks the options, whose names start with `path`. */
  static of (period: Period, timeZone: string, anchor: Date | string | undefined, path: string): Calendar {
    const key = JSON.stringify([period, timeZone, anchor instanceof Date ? [String(anchor.getTime())] : anchor])
    let calendar = calendars.get(key)
    if (calendar === undefined) {
      const zone = TimeZone.named(timeZone, `${path}timeZone`)
      calendar = new Calendar(period, zone, wallTimeOf(anchor ?? NO_ANCHOR, zone, `${path}anchor`))
      calendars.set(key, calendar)
      if (anchor !== undefined && Math.abs(new Date(anchor).getTime() - Date.now()) <= 2) {
        reportSlip('anchor', 'option "anchor" is the present moment. If it is made anew for each call, then each call '
        + 'starts a period of its own, and nothing is limited. Give a date that you have stored.')
      }
    }
    return calendar
  }

  private constructor (period: Period, zone: TimeZone, anchor: number) {
    this.period = period
    this.#zone = zone
    this.#anchor = anchor
  }

  /** The boundaries of the period that has `time`. */
  around (time: number): Boundaries {
    const latest = this.#latest
    if (latest !== undefined && latest[0] <= time && time < latest[1]) return latest
    return this.#latest = this.period === 'hour' ? this.#hourAround(time) : this.#datesAround(time, this.period)
  }

  /** Hours are counted in elapsed time, so one that the clocks repeat is two periods. */
  #hourAround (time: number): Boundaries {
    const first = this.#startOf(0)
    const start = first + Math.floor((time - first) / HOUR) * HOUR
    return [start, start + HOUR, start + 2 * HOUR]
  }

  #datesAround (time: number, period: Exclude<Period, 'hour'>): Boundaries {
    let count = Math.floor((time - this.#anchor) / USUAL_LENGTH[period])
    let [start, end] = [this.#startOf(count), this.#startOf(count + 1)]
    while (start > time) [start, end] = [this.#startOf(--count), start]
    while (end <= time) [start, end] = [end, this.#startOf(++count + 1)]
    return [start, end, this.#startOf(count + 2)]
  }

  /** The start is counted from the anchor each time, so that a short month does not shorten those after it. */
  #startOf (count: number): number {
    const { period } = this
    if (period === 'month' || period === 'year') {
      return this.#zone.momentOf(addMonths(this.#anchor, period === 'year' ? 12 * count : count))
    }
    return this.#zone.momentOf(this.#anchor + count * (period === 'hour' ? HOUR : USUAL_LENGTH[period]))
  }
}

/** A month that lacks the day of `wallTime` gives its last. */
function addMonths (wallTime: number, months: number): number {
  const date = new Date(wallTime)
  const day = date.getUTCDate()
  date.setUTCMonth(date.getUTCMonth() + months + 1, 0)
  return date.setUTCDate(Math.min(day, date.getUTCDate()))
}

function wallTimeOf (anchor: Date | string, zone: TimeZone, option: string): number {
  const wallTime = anchor instanceof Date ? zone.wallTimeAt(anchor.getTime()) : parse(anchor, zone)
  const year = new Date(wallTime).getUTCFullYear()
  if (year >= 0 && year <= 9999) return wallTime
  return refuse(option, 'a valid Date, or a date such as "2026-01-31" or "2026-01-31T09:30:00Z"', String(anchor))
}

/** Gives `NaN` for text that is no date. */
function parse (text: string, zone: TimeZone): number {
  const [, date, time = '00:00'] = ISO_DATE.exec(text.trim()) ?? []
  if (date === undefined) return NaN
  const parsed = DateTime.fromISO(`${date}T${time.toUpperCase().replace(/ (?=[Z+-])/, '')}`, { zone: 'utc' }).toMillis()
  return /[z+[-]/i.test(time) ? zone.wallTimeAt(parsed) : parsed
}
