import { LONGEST } from '../common/durations.js'
import type { Limit } from './backend.js'

// The algorithms of the memory store. lua/algorithms.lua has the same ones.

/** What one budget has counted, until nothing of that counts any more. Fixed windows and calendars need no subclass. */
export class Window {
  readonly id: string
  used = 0
  endsAt: number
  /** The limit of the latest take. */
  limit: number
  /** The burst of a bucket's latest take, if it differs from `limit`. */
  burst: number | undefined

  constructor (id: string, endsAt: number, limit: number) {
    this.id = id
    this.endsAt = endsAt
    this.limit = Math.max(1, limit)
  }

  /** About how much of the heap this window takes. */
  get bytes (): number {
    return 200
  }

  /** Forgets what no longer counts at `time`. From then on the budget has the limit of `take`, unless that is 0. */
  age (_time: number, take?: Limit): void {
    if (take === undefined || take.limit === 0) return
    this.limit = take.limit
    this.burst = take.capacity === take.limit ? undefined : take.capacity
  }

  add (amount: number, _time: number): void {
    this.used += amount
  }

  /** Takes back `amount` of the use that was counted at `usedAt`. */
  remove (amount: number, _usedAt: number): void {
    this.used -= amount
  }

  /** When `used` will have fallen to `target`, which is below it. */
  fallsTo (_target: number): number {
    return this.endsAt
  }
}

/** The fiftieth of a sliding window's `length` in which `time` lies. Uses that end in the same one form a group. */
export function slotOf (time: number, length: number): number {
  return Math.floor(time / Math.max(1, Math.floor(length / 50)))
}

/** The most groups that can count at once. A window of 99 ms has a slot for each millisecond. */
export const MOST_GROUPS = 101

/** Uses that are close in time are kept together, and are forgotten when the last of them is. */
class SlidingWindow extends Window {
  readonly #length: number
  /** The groups of uses, oldest first. There is at most one for each fiftieth of the window. */
  readonly #groups: { endsAt: number, amount: number }[] = []

  constructor (id: string, time: number, length: number, limit: number) {
    super(id, time + length, limit)
    this.#length = length
  }

  override get bytes (): number {
    return 400 + 80 * this.#groups.length
  }

  override age (time: number, take?: Limit): void {
    super.age(time, take)
    for (let oldest = this.#groups[0]; oldest !== undefined && oldest.endsAt <= time; oldest = this.#groups[0]) {
      this.used -= oldest.amount
      this.#groups.shift()
    }
  }

  override add (amount: number, time: number): void {
    this.used += amount
    this.endsAt = time + this.#length
    const newest = this.#groups.at(-1)
    if (newest === undefined || this.#slotOf(newest.endsAt) < this.#slotOf(this.endsAt)) {
      this.#groups.push({ endsAt: this.endsAt, amount })
    } else {
      newest.endsAt = this.endsAt
      newest.amount += amount
    }
  }

  override remove (amount: number, usedAt: number): void {
    const slot = this.#slotOf(usedAt + this.#length)
    const group = this.#groups.find(({ endsAt }) => this.#slotOf(endsAt) === slot)
    if (group === undefined) return
    const removed = Math.min(amount, group.amount)
    this.used -= removed
    group.amount -= removed
    if (group.amount === 0) this.#groups.splice(this.#groups.indexOf(group), 1)
    this.endsAt = this.#groups.at(-1)?.endsAt ?? this.endsAt
  }

  override fallsTo (target: number): number {
    let left = this.used
    return this.#groups.find(({ amount }) => (left -= amount) <= target)?.endsAt ?? this.endsAt
  }

  #slotOf (time: number): number {
    return slotOf(time, this.#length)
  }
}

/** A bucket, from when it is first drawn on until it is full again. It counts in integers, so nothing drifts. */
class BucketWindow extends Window {
  readonly #length: number
  #refilledAt: number
  /** How much of the next unit has been refilled. A unit has as many parts as the window has milliseconds. */
  #parts = 0

  constructor (id: string, time: number, length: number, limit: number) {
    super(id, time, limit)
    this.#length = length
    this.#refilledAt = time
  }

  override age (time: number, take?: Limit): void {
    const parts = this.#parts + (time - this.#refilledAt) * this.limit
    this.#parts = parts % this.#length
    this.used -= Math.round((parts - this.#parts) / this.#length)
    this.#refilledAt = time
    super.age(time, take)
    this.endsAt = this.fallsTo(0)
  }

  override add (amount: number): void {
    this.used += amount
    this.endsAt = this.fallsTo(0)
  }

  override remove (amount: number): void {
    this.add(-amount)
  }

  override fallsTo (target: number): number {
    const parts = (this.used - target) * this.#length - this.#parts
    return this.#refilledAt + Math.min(Math.ceil(parts / this.limit), LONGEST)
  }
}

/** An empty window. For a calendar, `length` is what is left of the period. */
export function openWindow (take: Limit, id: string, time: number, length: number): Window {
  const { algorithm, limit } = take
  const window = algorithm === 'sliding'
    ? new SlidingWindow(id, time, length, limit)
    : algorithm === 'bucket' ? new BucketWindow(id, time, length, limit) : new Window(id, time + length, limit)
  window.age(time, take)
  return window
}
