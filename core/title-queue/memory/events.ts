import { toEpoch } from '../../runtime/time.js'
import type { CountedMap } from '../../store/memory/heap-limit.js'
import type { Namespace } from '../../store/memory/namespace.js'
import { bytesOf, ownCopy } from '../../store/memory/strings.js'
import {
  type Change, type Delivery, type HistoryQuery, type Note, type Progress, type StoredEvent, UNHANDLED_FACTOR
} from '../backend.js'
import { ownerOf } from '../input/who.js'
import type { ConsumerState } from '../types.js'
import { Ranking } from './ranking.js'

interface Cursor {
  /** The number of the last event that the consumer has handled or missed. */
  number: number
  seenAt: number
  lastError?: string | undefined
}

/** An event's place among those of one title or one user. */
interface Mention {
  readonly of: string
  readonly number: number
}

interface Kept {
  readonly event: StoredEvent
  readonly time: number
  readonly ofTitle: Mention
  readonly ofUser: Mention
}

const byMention = (a: Mention, b: Mention): number => a.of === b.of ? a.number - b.number : a.of < b.of ? -1 : 1

const EVENT_BYTES = 880
const NOTES_KEPT = 1000
const CURSOR_BYTES = 120
/** lua/events.lua has the same constant, and explains it. */
const ABANDONED_MS = 604_800_000

/** A queue's events, its notes and its consumers' cursors, as the Lua keeps them in `events` and `records`. */
export class Events {
  readonly #namespace: Namespace
  /** The events by their number, from `#first` to `#last`. */
  readonly #kept: CountedMap<Kept>
  readonly #byTitle = new Ranking(byMention)
  readonly #byUser = new Ranking(byMention)
  readonly #cursors: CountedMap<Cursor>
  /** The notes by their ID, oldest first. Their times are on the store's own clock. */
  readonly #notes: CountedMap<Note>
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
    this.#notes = namespace.map((note) => CURSOR_BYTES + bytesOf(JSON.stringify(note)))
  }

  add (change: Change): void {
    const { at, since } = change
    const id = String(this.#namespace.nextFence())
    const event = { ...change, at: toEpoch(at), since: toEpoch(since), id, number: ++this.#last }
    const ofTitle = { of: event.titleId, number: event.number }
    const ofUser = { of: ownerOf(event.who).userId, number: event.number }
    this.#kept.set(String(event.number), { event, time: at, ofTitle, ofUser })
    this.#byTitle.add(ofTitle)
    this.#byUser.add(ofUser)
  }

  addNote (note: Note): void {
    this.#notes.set(note.id, structuredClone(note))
  }

  /**
   * Forgets the consumers that were abandoned, the events and notes from `until` and before, and all events but the
   * newest `most`. Those that a consumer has yet to handle may be `UNHANDLED_FACTOR` times as many.
   */
  trim (until: number, most: number): void {
    for (const [id, { at }] of this.#notes) {
      if (at > until && this.#notes.size <= NOTES_KEPT) break
      this.#notes.delete(id)
    }
    let handled = this.#last
    for (const [name, { number, seenAt }] of this.#cursors) {
      if (seenAt + ABANDONED_MS <= until) this.#cursors.delete(name)
      else handled = Math.min(handled, number)
    }
    for (; this.#first <= this.#last; this.#first++) {
      const { time, ofTitle, ofUser } = this.#at(this.#first)
      if (time > until && this.#last - this.#first < (this.#first > handled ? UNHANDLED_FACTOR : 1) * most) break
      this.#kept.delete(String(this.#first))
      this.#byTitle.delete(ofTitle)
      this.#byUser.delete(ofUser)
    }
  }

  history ({ titleId, userId, before, limit }: HistoryQuery): StoredEvent[] {
    const [index, of] = userId === undefined ? [this.#byTitle, titleId] : [this.#byUser, userId]
    const newest = this.#lastBefore(Number(before ?? Infinity))
    if (of === undefined) {
      return Array.from({ length: Math.min(limit, newest + 1 - this.#first) }, (_, i) => this.#at(newest - i).event)
    }
    const end = index.rankOf({ of, number: newest + 1 })
    const first = Math.max(index.rankOf({ of, number: 0 }), end - limit)
    return index.slice(first, end - first).map(({ number }) => this.#at(number).event).reverse()
  }

  notes ({ titleId, before, limit }: HistoryQuery): Note[] {
    return Array.from(this.#notes, ([, note]) => ({ ...note, at: toEpoch(note.at) }))
      .filter((note) => Number(note.id) < Number(before ?? Infinity))
      .filter((note) => titleId === undefined || (note.titleId ?? titleId) === titleId)
      .slice(-limit)
      .reverse()
  }

  consume (name: string, { handled, lastError }: Progress, limit: number, now: number): Delivery {
    const cursor = this.#cursors.get(name) ?? { number: this.#first - 1, seenAt: now }
    if (handled !== undefined && handled.number > cursor.number) {
      Object.assign(cursor, { number: handled.number, lastError: undefined })
    }
    const number = Math.max(cursor.number, this.#first - 1)
    const length = Math.min(limit, this.#last - number)
    const events = Array.from({ length }, (_, i) => this.#at(number + 1 + i).event)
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

  #at (number: number): Kept {
    const kept = this.#kept.get(String(number))
    if (kept === undefined) throw new RangeError(`Event number ${number} is not kept`)
    return kept
  }

  /** The number of the newest event whose ID is below `id`. */
  #lastBefore (id: number): number {
    let [low, high] = [this.#first - 1, this.#last]
    while (low < high) {
      const middle = Math.ceil((low + high) / 2)
      if (Number(this.#at(middle).event.id) < id) low = middle
      else high = middle - 1
    }
    return low
  }
}
