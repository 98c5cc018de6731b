import { toEpoch } from '../../runtime/time.js'
import type { CountedMap } from '../../store/memory/heap-limit.js'
import type { Namespace } from '../../store/memory/namespace.js'
import { bytesOf, ownCopy } from '../../store/memory/strings.js'
import {
  type Change, type Delivery, type HistoryQuery, type Progress, type StoredEvent, UNHANDLED_FACTOR
} from '../backend.js'
import { ownerOf } from '../input/who.js'
import type { ConsumerState } from '../types.js'

interface Cursor {
  /** The number of the last event that the consumer has handled or missed. */
  number: number
  seenAt: number
  lastError?: string | undefined
}

const EVENT_BYTES = 650
const CURSOR_BYTES = 120
/** lua/events.lua has the same constant, and explains it. */
const ABANDONED_MS = 604_800_000

/** A queue's history and its consumers' cursors, as lua/events.lua and lua/history.lua keep them. */
export class Events {
  readonly #namespace: Namespace
  /** The events by their number, from `#first` to `#last`. */
  readonly #kept: CountedMap<{ event: StoredEvent, time: number }>
  readonly #cursors: CountedMap<Cursor>
  #first = 1
  #last = 0

  constructor (namespace: Namespace) {
    this.#namespace = namespace
    // A turn and its events share their strings. The event of the turn's end is the last to go, so that one is charged
    // for them.
    this.#kept = namespace.map(({ event: { type, who, titleId, data } }) => {
      return EVENT_BYTES + (type === 'ended' ? bytesOf(who) + bytesOf(titleId) + bytesOf(data) : 0)
    })
    this.#cursors = namespace.map(({ lastError = '' }) => CURSOR_BYTES + bytesOf(lastError))
  }

  add (change: Change): void {
    const { at, since } = change
    const id = String(this.#namespace.nextFence())
    const event = { ...change, at: toEpoch(at), since: toEpoch(since), id, number: ++this.#last }
    this.#kept.set(String(event.number), { event, time: at })
  }

  /**
   * Forgets the consumers that were abandoned, the events from `until` and before, and all events but the newest
   * `most`. Those that a consumer has yet to handle may be `UNHANDLED_FACTOR` times as many.
   */
  trim (until: number, most: number): void {
    let handled = this.#last
    for (const [name, { number, seenAt }] of this.#cursors) {
      if (seenAt + ABANDONED_MS <= until) this.#cursors.delete(name)
      else handled = Math.min(handled, number)
    }
    for (; this.#first <= this.#last; this.#first++) {
      const time = this.#kept.get(String(this.#first))?.time ?? until
      if (time > until && this.#last - this.#first < (this.#first > handled ? UNHANDLED_FACTOR : 1) * most) break
      this.#kept.delete(String(this.#first))
    }
  }

  history ({ titleId, userId, before, limit }: HistoryQuery): StoredEvent[] {
    const matches = (event: StoredEvent): boolean =>
      userId === undefined ? (titleId ?? event.titleId) === event.titleId : ownerOf(event.who).userId === userId
    const events: StoredEvent[] = []
    for (let number = this.#lastBefore(Number(before ?? Infinity)); number >= this.#first; number--) {
      const event = this.#at(number)
      if (matches(event) && events.push(event) === limit) break
    }
    return events
  }

  consume (name: string, { handled, lastError }: Progress, limit: number, now: number): Delivery {
    const cursor = this.#cursors.get(name) ?? { number: this.#first - 1, seenAt: now }
    if (handled !== undefined && handled.number > cursor.number) {
      Object.assign(cursor, { number: handled.number, lastError: undefined })
    }
    const number = Math.max(cursor.number, this.#first - 1)
    const events = Array.from({ length: Math.min(limit, this.#last - number) }, (_, i) => this.#at(number + 1 + i))
    const error = events.length > 0 ? lastError ?? cursor.lastError : undefined
    this.#cursors.set(ownCopy(name), { number, seenAt: now, lastError: error && ownCopy(error) })
    return { events, missed: number - cursor.number }
  }

  consumers (): ConsumerState[] {
    return Array.from(this.#cursors, ([name, { number, lastError }]) => {
      const pending = this.#last - Math.max(number, this.#first - 1)
      return { name, pending, ...lastError !== undefined && { lastError } }
    })
  }

  #at (number: number): StoredEvent {
    const kept = this.#kept.get(String(number))
    if (kept === undefined) throw new RangeError(`Event number ${number} is not kept`)
    return kept.event
  }

  /** The number of the newest event whose ID is below `id`. */
  #lastBefore (id: number): number {
    let [low, high] = [this.#first - 1, this.#last]
    while (low < high) {
      const middle = Math.ceil((low + high) / 2)
      if (Number(this.#at(middle).id) < id) low = middle
      else high = middle - 1
    }
    return low
  }
}
