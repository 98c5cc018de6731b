import { RecentMap } from '../common/recent-map.js'
import { now } from '../runtime/time.js'
import type { Limit, Use, Verdict } from './backend.js'
import { blockLeftOf, longestDelay } from './readings.js'

/** The refusals of this many keys take about 30 MB. */
const MOST_KEYS = 50_000

/** A key needs to be among the freed ones only until the refusals that were under way have arrived. */
const MOST_FREED = 10_000

/** The latest refusal of each key, which this instance can repeat without asking the store. */
export class Refusals {
  readonly #latest = new RecentMap<{ verdict: Verdict, askedAt: number, delay: number }>(MOST_KEYS)
  /** When each key last got room back. This is unset until a caller asks for a repeat. */
  #freedAt: RecentMap<number> | undefined

  /** The store counts the delay from no earlier than `askedAt`, so a repeat never outlasts the refusal. */
  remember (key: string, verdict: Verdict, askedAt: number): void {
    // Once a block is over, the next refusal may start another.
    const delay = blockLeftOf(verdict) || longestDelay(verdict)
    // A refusal can reach its caller after a refund or a reset that the store ran later.
    const mayBeOver = askedAt <= (this.#freedAt?.get(key) ?? -Infinity)
    if (delay > 0 && !mayBeOver) this.#latest.set(key, { verdict, askedAt, delay })
  }

  /**
   * Gives the key's latest refusal if it was for the same limits, is younger than `maxAge`, and would still stand after
   * `wait`. A use that would start a block gets none, since only the store can start it.
   */
  repeat (key: string, { limits, blockFor }: Use, maxAge: number, wait: number): Verdict | undefined {
    this.#freedAt ??= new RecentMap(MOST_FREED)
    const known = this.#latest.get(key)
    if (known === undefined) return undefined
    const { verdict: { time, usedAt, readings, blockedUntil }, askedAt, delay } = known
    if (blockFor && blockedUntil === undefined) return undefined
    const age = Math.ceil(now() - askedAt)
    if (age >= delay) this.#latest.delete(key)
    if (age >= maxAge || age + wait >= delay || readings.length !== limits.length) return undefined
    if (!readings.every(({ limit }, index) => isSame(limit, limits[index]))) return undefined
    const aged = readings.map(({ limit, used, resetInMs, roomInMs, windowId }) => {
      return { limit, used, resetInMs: Math.max(0, resetInMs - age), roomInMs: Math.max(0, roomInMs - age), windowId }
    })
    return { allowed: false, time: time + age, usedAt: usedAt + age, readings: aged, place: undefined, blockedUntil }
  }

  /** Call it when the key may have got room back. */
  forget (key: string): void {
    this.#freedAt?.set(key, now())
    if (!this.#latest.isEmpty) this.#latest.delete(key)
  }
}

function isSame (one: Limit, other: Limit | undefined): boolean {
  return one.budget === other?.budget && one.cost === other.cost && one.limit === other.limit
    && one.capacity === other.capacity && one.timing === other.timing
}
