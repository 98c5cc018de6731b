import { RecentMap } from '../../common/recent-map.js'
import { now } from '../../runtime/time.js'
import { type Change, type Limit, MAX_BUDGETS, type Verdict } from '../backend.js'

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
    if (blockedUntil === undefined) this.forgetBlock(key)
    for (const { limit, used, roomInMs, resetInMs } of readings) {
      this.#set(key, limit, { used, seenAt, firstEnd: seenAt + roomInMs, lastEnd: seenAt + resetInMs })
    }
  }

  /** This instance has changed a budget in the store by `amount`, without seeing the sum. */
  noteChange (key: string, { limit, amount }: Pick<Change, 'limit' | 'amount'>): void {
    const [seenAt, known, { timing }] = [now(), this.of(key, limit), limit]
    const end = seenAt + (typeof timing === 'number' ? timing : timing.around(Date.now())[1] - Date.now())
    const used = Math.max(0, (known?.used ?? 0) + amount)
    this.#set(key, limit, { seenAt, firstEnd: end, lastEnd: end, ...known, used })
  }

  noteBlock (key: string, leftMs: number): void {
    if (leftMs > this.blockLeftOf(key)) this.#blockEnds.set(key, now() + leftMs)
  }

  forgetBlock (key: string): void {
    if (!this.#blockEnds.isEmpty) this.#blockEnds.delete(key)
  }

  forgetBudgets (key: string): void {
    this.#budgets.delete(key)
  }

  #set (key: string, { budget }: Limit, sighting: Sighting): void {
    let budgets = this.#budgets.get(key)
    if (budgets === undefined || budgets.size > MAX_BUDGETS) this.#budgets.set(key, budgets = new Map())
    budgets.set(budget, sighting)
  }
}
