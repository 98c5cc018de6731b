import { RecentMap } from '../../common/recent-map.js'
import { now } from '../../runtime/time.js'
import { type Limit, MAX_BUDGETS, type Verdict } from '../backend.js'

/** The sightings of this many keys take about 25 MB. */
const MOST_KEYS = 50_000

/** What a budget had counted when this instance last saw it. The times are on the scale of `now()`. */
export interface Sighting {
  readonly used: number
  readonly seenAt: number
  /** When the first of what is counted stops counting, and when the last does. */
  readonly firstEnd: number
  readonly lastEnd: number
}

/** What this instance last saw in the store, of the keys that it has used lately. */
export class Sightings {
  readonly #budgets = new RecentMap<Map<string, Sighting>>(MOST_KEYS)
  /** Blocks are kept apart, so that a flood of new keys cannot push them out. */
  readonly #blockEnds = new RecentMap<number>(MOST_KEYS)

  has (key: string): boolean {
    return this.#budgets.get(key) !== undefined
  }

  /** Gives nothing once all that was seen has stopped counting. */
  of (key: string, { budget }: Limit): Sighting | undefined {
    const sighting = this.#budgets.get(key)?.get(budget)
    return sighting !== undefined && sighting.lastEnd > now() ? sighting : undefined
  }

  /** How long the key's block still lasts, as far as this instance knows. */
  blockLeftOf (key: string): number {
    return this.#blockEnds.isEmpty ? 0 : Math.max(0, Math.ceil((this.#blockEnds.get(key) ?? 0) - now()))
  }

  note (key: string, { readings, blockedUntil }: Verdict): void {
    const seenAt = now()
    if (blockedUntil === undefined) this.noteBlock(key, undefined)
    for (const { limit, used, roomInMs, resetInMs } of readings) {
      this.#set(key, limit, { used, seenAt, firstEnd: seenAt + roomInMs, lastEnd: seenAt + resetInMs })
    }
  }

  /** This instance has added `amount` to a budget in the store, without seeing the sum. */
  noteAdded (key: string, limit: Limit, amount: number): void {
    const [seenAt, known, { timing }] = [now(), this.of(key, limit), limit]
    const end = seenAt + (typeof timing === 'number' ? timing : timing.around(Date.now())[1] - Date.now())
    this.#set(key, limit, { seenAt, firstEnd: end, lastEnd: end, ...known, used: (known?.used ?? 0) + amount })
  }

  /** A block that has been lifted has no `leftMs`. */
  noteBlock (key: string, leftMs: number | undefined): void {
    if (leftMs === undefined) {
      if (!this.#blockEnds.isEmpty) this.#blockEnds.delete(key)
    } else if (leftMs > this.blockLeftOf(key)) {
      this.#blockEnds.set(key, now() + leftMs)
    }
  }

  #set (key: string, { budget }: Limit, sighting: Sighting): void {
    let budgets = this.#budgets.get(key)
    if (budgets === undefined || budgets.size > MAX_BUDGETS) this.#budgets.set(key, budgets = new Map())
    budgets.set(budget, sighting)
  }
}
