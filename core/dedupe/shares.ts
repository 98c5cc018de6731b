import { Full, retryAfter, StoreUnavailable } from '../common/errors.js'
import { ignore } from '../common/promises.js'
import { RecentMap } from '../common/recent-map.js'
import { now } from '../runtime/time.js'
import type { DedupeBackend } from './backend.js'

/** About what the store needs for an ID beside its key and its outcome. */
const ENTRY_BYTES = 250

/** With less than this part of the store free, a heavy party gets no new ID. */
const REFUSING_BELOW = 1 / 4

/** With less than this part free, the work that a heavy party had already started keeps no large outcome. */
const DROPPING_BELOW = 1 / 8

/** No party is heavy with less than this part of the store. The room is also measured again after so much. */
const SMALLEST_PART = 1 / 100

/** Outcomes from this size on are large. They can fill a store faster than its room is usually measured. */
const LARGE = 2048

/** Outcomes are counted together if they expire within this part of their `keep`. */
const GROUPING = 1 / 8

/** How many parties are counted. One that keeps much is among the latest for as long as it goes on. */
const MOST_PARTIES = 20_000

/** For how long after a refusal the health says so. */
const REPORT_MS = 60_000

/** What one party has in the store, in groups that expire together. */
type Holdings = { bytes: number, until: number }[]

/**
 * Keeps one party from filling the store with outcomes. A party is heavy if what this instance has stored for it is
 * more than the store has left. So as room runs out, those who have taken most of it are refused first.
 */
export class Shares {
  readonly #backend: DedupeBackend
  readonly #holdings = new RecentMap<Holdings>(MOST_PARTIES)
  /** The size of the large outcomes that the measured room does not show yet, and of those of them that landed. */
  #unseen = 0
  #landed = 0
  #refused = { at: -Infinity, party: '' }

  constructor (backend: DedupeBackend) {
    this.#backend = backend
  }

  /** Gives the error for a party that may not have a new ID now. */
  refusalOf (party: string, key: string): Error | undefined {
    if (!this.#isHeavy(party, key, REFUSING_BELOW)) return undefined
    this.#refused = { at: now(), party }
    const cause = new Full(describeShortage(party))
    return retryAfter(1000, new StoreUnavailable('The coordination store has no room for more of these IDs', { cause }))
  }

  /** Sentences for `health()`. */
  problems (): string[] {
    return now() - this.#refused.at < REPORT_MS ? [describeShortage(this.#refused.party)] : []
  }

  /** Counts an outcome of `size` that is about to be stored for `keep`. Gives `false` if there is no room for it. */
  admit (party: string, key: string, size: number, keep: number): boolean {
    if (size >= LARGE && this.#isHeavy(party, key, DROPPING_BELOW)) return false
    const [time, bytes] = [now(), ENTRY_BYTES + key.length + size]
    const holdings = this.#holdings.get(party) ?? []
    const group = holdings.findLast(({ until }) => until >= time + keep && until <= time + keep * (1 + GROUPING))
    if (group !== undefined) group.bytes += bytes
    else this.#holdings.set(party, [...holdings.filter(isLive), { bytes, until: time + keep * (1 + GROUPING) }])
    return true
  }

  /** Call this with the promise of the first try to store an outcome that was admitted. */
  watchLanding (key: string, size: number, stored: Promise<void>): void {
    if (size < LARGE || this.#backend.measureRoom === undefined) return
    this.#unseen += size
    void stored.then(async () => {
      const landed = this.#landed += size
      const room = this.#backend.roomFor(key)
      if (room !== undefined && landed < SMALLEST_PART * room.size) return
      this.#landed = 0
      if (room !== undefined) await this.#backend.measureRoom?.(key).catch(ignore)
      this.#unseen -= landed
    })
  }

  #isHeavy (party: string, key: string, freePart: number): boolean {
    const room = this.#backend.roomFor(key)
    if (room === undefined) return false
    const free = room.free - this.#unseen
    if (free >= freePart * room.size) return false
    const held = (this.#holdings.get(party) ?? []).filter(isLive).reduce((sum, { bytes }) => sum + bytes, 0)
    return held >= Math.max(free, SMALLEST_PART * room.size)
  }
}

function describeShortage (party: string): string {
  return `The store is running out of room, so ${party}, which has more in it than is left, gets no new ID.`
}

function isLive ({ until }: Holdings[number]): boolean {
  return until > now()
}
