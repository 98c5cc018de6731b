import { DateTime, FixedOffsetZone, IANAZone, type Zone } from 'luxon'
import { refuse } from '../common/options.js'
import { RecentMap } from '../common/recent-map.js'

export type Period = 'hour' | 'day' | 'week' | 'month' | 'year'

/** The start and the end of one period, and the end of the next, in epoch milliseconds. */
export type Boundaries = readonly [start: number, end: number, nextEnd: number]

const HOUR = 3_600_000
const USUAL_LENGTH = { day: 24 * HOUR, week: 168 * HOUR, month: 730.5 * HOUR, year: 8766 * HOUR }

/** A Monday that starts a year, and so starts a period of every kind. */
const NO_ANCHOR = '2024-01-01'

/** A whole date comes first, since a time alone would mean another moment each day. SQL has a space for the T. */
const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](.{2,40}))?$/i

/**
 * Node takes many abbreviations for a zone that their writer did not mean: BST is Bangladesh, and EST is Panama, which
 * has no summer time. So of the names with three or four letters, only those pass that can mean nothing else.
 */
const ABBREVIATION = /^(?!(uct|cet|eet|met|wet|hst|prc|roc|rok|cuba|eire|iran|zulu)$)[a-z]{3,4}$/

/** Calendars are cached, since time zones are slow to compute with and an app can have a billing date for each user. */
const calendars = new RecentMap<Calendar>(10_000)

/** Periods in a time zone that count from an anchor. */
export class Calendar {
  readonly period: Period
  readonly #zone: Zone
  /** What the zone's clocks showed at the anchor. It is kept in UTC, where every date and time exists once. */
  readonly #anchor: DateTime
  #latest: Boundaries | undefined

  /** Checks the options, whose names start with `path`. */
  static of (period: Period, timeZone: string, anchor: Date | string | undefined, path: string): Calendar {
    const key = JSON.stringify([period, timeZone, anchor instanceof Date ? [String(anchor.getTime())] : anchor])
    let calendar = calendars.get(key)
    if (calendar === undefined) {
      const zone = zoneNamed(timeZone, `${path}timeZone`)
      calendar = new Calendar(period, zone, wallTimeOf(anchor ?? NO_ANCHOR, zone, `${path}anchor`))
      calendars.set(key, calendar)
    }
    return calendar
  }

  private constructor (period: Period, zone: Zone, anchor: DateTime) {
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
    let count = Math.floor((time - this.#anchor.toMillis()) / USUAL_LENGTH[period])
    let [start, end] = [this.#startOf(count), this.#startOf(count + 1)]
    while (start > time) [start, end] = [this.#startOf(--count), start]
    while (end <= time) [start, end] = [end, this.#startOf(++count + 1)]
    return [start, end, this.#startOf(count + 2)]
  }

  /**
   * The start is counted from the anchor each time, so that a short month does not shorten those after it. A time that
   * the clocks skip moves forward, and one that they repeat counts the first time.
   */
  #startOf (count: number): number {
    const start = this.#anchor.plus({ [this.period]: count }).setZone(this.#zone, { keepLocalTime: true })
    return Math.min(...start.getPossibleOffsets().map((moment) => moment.toMillis()))
  }
}

function zoneNamed (given: string, option: string): Zone {
  const name = given.trim().toLowerCase()
  if (/^(etc\/)?(utc|gmt)$/.test(name)) return FixedOffsetZone.utcInstance
  if (ABBREVIATION.test(name)) {
    refuse(option, 'a place such as "Europe/London", since an abbreviation can stand for several time zones', given)
  }
  // luxon keeps every zone that it has been asked to create, valid or not.
  return IANAZone.isValidZone(name) ? IANAZone.create(name) : refuse(option, 'a time zone such as "Asia/Tokyo"', given)
}

function wallTimeOf (anchor: Date | string, zone: Zone, option: string): DateTime {
  const wallTime = anchor instanceof Date ? onClocksOf(zone, DateTime.fromJSDate(anchor)) : parse(anchor, zone)
  if (wallTime?.isValid === true && wallTime.year >= 0 && wallTime.year <= 9999) return wallTime
  return refuse(option, 'a valid Date, or a date such as "2026-01-31" or "2026-01-31T09:30:00Z"', String(anchor))
}

function parse (text: string, zone: Zone): DateTime | undefined {
  const [, date, time = '00:00'] = ISO_DATE.exec(text.trim()) ?? []
  if (date === undefined) return undefined
  const parsed = DateTime.fromISO(`${date}T${time.toUpperCase().replace(/ (?=[Z+-])/, '')}`, { zone: 'utc' })
  return /[z+[-]/i.test(time) ? onClocksOf(zone, parsed) : parsed
}

function onClocksOf (zone: Zone, moment: DateTime): DateTime {
  return moment.setZone(zone).setZone('utc', { keepLocalTime: true })
}
