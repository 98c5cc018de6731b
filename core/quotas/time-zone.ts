import { FixedOffsetZone, IANAZone, type Zone } from 'luxon'
import { refuse } from '../common/options.js'
import { RecentMap } from '../common/recent-map.js'

export const DAY = 86_400_000

/**
 * Node takes many abbreviations for a zone that their writer did not mean: BST is Bangladesh, and EST is Panama, which
 * has no summer time. So of the names with three or four letters, only those pass that can mean nothing else.
 */
const ABBREVIATION = /^(?!(uct|cet|eet|met|wet|hst|prc|roc|rok|cuba|eire|iran|zulu)$)[a-z]{3,4}$/

/** The zones by their name in lower case. Only valid ones are kept, so their number is bounded. */
const zones = new Map<string, TimeZone>()

/** Each zone's offset at the start of a day in UTC. Node takes tens of microseconds to work one out. */
const dailyOffsets = new RecentMap<number>(50_000)

/**
 * Converts between moments and what a zone's clocks show. Such a wall time is given as the moment at which the clocks
 * of UTC show the same.
 */
export class TimeZone {
  readonly #zone: Zone

  static named (given: string, option: string): TimeZone {
    const name = given.trim().toLowerCase()
    let zone = zones.get(name)
    if (zone === undefined) zones.set(name, zone = new TimeZone(findZone(name, given, option)))
    return zone
  }

  private constructor (zone: Zone) {
    this.#zone = zone
  }

  wallTimeAt (moment: number): number {
    return moment + this.#offsetAt(moment)
  }

  /** A time that the clocks skip moves forward, and one that they repeat counts the first time. */
  momentOf (wallTime: number): number {
    const beforeChange = wallTime - this.#offsetAt(wallTime - DAY)
    if (this.wallTimeAt(beforeChange) === wallTime) return beforeChange
    const afterChange = wallTime - this.#offsetAt(wallTime + DAY)
    return this.wallTimeAt(afterChange) === wallTime ? afterChange : beforeChange
  }

  /** Only on a day on which the clocks change does the offset have to be worked out for the very moment. */
  #offsetAt (moment: number): number {
    const day = Math.floor(moment / DAY)
    const offset = this.#offsetOn(day)
    return offset === this.#offsetOn(day + 1) ? offset : this.#workOutOffset(moment)
  }

  #offsetOn (day: number): number {
    const key = `${day} ${this.#zone.name}`
    let offset = dailyOffsets.get(key)
    if (offset === undefined) dailyOffsets.set(key, offset = this.#workOutOffset(day * DAY))
    return offset
  }

  #workOutOffset (moment: number): number {
    return Math.round(this.#zone.offset(moment) * 60_000)
  }
}

function findZone (name: string, given: string, option: string): Zone {
  if (/^(etc\/)?(utc|gmt)$/.test(name)) return FixedOffsetZone.utcInstance
  if (ABBREVIATION.test(name)) {
    refuse(option, 'a place such as "Europe/London", since an abbreviation can stand for several time zones', given)
  }
  // luxon keeps every zone that it has been asked to create, valid or not.
  return IANAZone.isValidZone(name) ? IANAZone.create(name) : refuse(option, 'a time zone such as "Asia/Tokyo"', given)
}
