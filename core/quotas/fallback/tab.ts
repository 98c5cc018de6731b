import { now } from '../../runtime/time.js'
import type { Change, Changed, Limit, LocalQuotas } from '../backend.js'
import type { Sighting, Sightings } from './sightings.js'

/** What was seen in a sliding window is taken to stop counting in this many even steps. */
const SLIDING_STEPS = 10

/** What one window owes the store. */
export interface Debt {
  /** The limit as the caller gave it. */
  readonly limit: Limit
  /** The window in this instance's own quotas. It is empty for a use that the store itself has counted. */
  readonly windowId: string
  /** What the store has yet to count. A negative amount is for it to give back. */
  amount: number
  /** Where the store has counted what it was sent. */
  stored: Pick<Change, 'windowId' | 'usedAt'> | undefined
}

/** Rounds up, but not for the noise in a product such as 0.1 * 30. */
function shareOf (amount: number, share: number): number {
  return Math.max(amount < 0 ? -Infinity : 0, Math.ceil(amount * share * (1 - Number.EPSILON)))
}

/** One key, from when this instance first decides on it alone until the store has all that it used. */
export class Tab {
  readonly key: string
  /** How many uses are being decided, and whether changes are on their way to the store. */
  deciding = 0
  sending = false
  /** When the block ends that was started here, until the store has it. */
  unsentBlockEnd: number | undefined
  readonly #local: LocalQuotas
  /** The debt of each budget's latest window. A budget is here from when it has been set up. */
  readonly #latest = new Map<string, Debt | undefined>()
  /** When each fixed window that was seen in the store ends. The first window here ends with it. */
  #seenEnds: Map<string, number> | undefined
  /** The debts that have fallen below 0, of any window. */
  #refunds: Set<Debt> | undefined

  constructor (key: string, local: LocalQuotas) {
    this.key = key
    this.#local = local
  }

  get isSettled (): boolean {
    const isIdle = this.deciding === 0 && !this.sending && this.unsentBlockEnd === undefined
    return isIdle && this.#debts().every(({ amount }) => amount === 0)
  }

  /**
   * Gives this instance's `share` of a limit. If the budget was seen in the store, it starts here partly used, so that
   * only the share of what was left there can be taken.
   */
  shareOf (whole: Limit, share: number, sightings: Sightings): Limit {
    const own = { ...whole, limit: shareOf(whole.limit, share), capacity: shareOf(whole.capacity, share) }
    if (this.#latest.has(whole.budget)) return own
    this.#latest.set(whole.budget, undefined)
    const seen = sightings.of(this.key, whole)
    if (seen === undefined) return own
    const used = own.capacity - shareOf(whole.capacity - seen.used, share)
    if (used > 0) this.#setUp(own, used, seen)
    else if (whole.algorithm === 'fixed') (this.#seenEnds ??= new Map()).set(whole.budget, seen.lastEnd)
    return own
  }

  /** Notes that a window here has counted `amount`, and gives its debt. */
  charge (limit: Limit, windowId: string, amount: number): Debt {
    let debt = this.#latest.get(limit.budget)
    if (debt?.windowId !== windowId) debt = { limit, windowId, amount: 0, stored: undefined }
    const seenEnd = this.#seenEnds?.get(limit.budget) ?? 0
    if (seenEnd > now()) this.#local.endBy(this.key, windowId, seenEnd)
    this.#latest.set(limit.budget, debt)
    debt.amount += amount
    return debt
  }

  giveBack (debt: Debt, amount: number): void {
    debt.amount -= amount
    if (debt.amount < 0) (this.#refunds ??= new Set()).add(debt)
  }

  /**
   * Has `record` tell the store what is owed, as far as it still counts. The debts are struck off first, so nothing is
   * sent twice. They come back only if the call fails in a way that `didNothing`.
   */
  async send (
    record: (changes: Change[]) => Promise<Changed>, didNothing: (error: unknown) => boolean
  ): Promise<void> {
    const entries = this.#debts().flatMap((debt) => {
      const { limit, windowId, stored = { windowId: '', usedAt: 0 } } = debt
      const amount = Math.min(debt.amount, this.#local.usedIn(this.key, windowId))
      debt.amount = 0
      return amount === 0 ? [] : [{ debt, change: { limit, amount, ...stored } }]
    })
    this.#refunds = undefined
    const changes = entries.map(({ change }) => change)
    if (changes.length === 0) return
    this.sending = true
    try {
      const { results, usedAt } = await record(changes)
      for (const [index, { debt, change }] of entries.entries()) {
        if (change.amount > 0) debt.stored = { windowId: results[index]?.windowId ?? '', usedAt }
      }
    } catch (error) {
      if (didNothing(error)) for (const { debt, change } of entries) this.giveBack(debt, -change.amount)
      throw error
    } finally {
      this.sending = false
    }
  }

  #debts (): Debt[] {
    return [...new Set([...this.#latest.values(), ...this.#refunds ?? []])].filter((debt) => debt !== undefined)
  }

  /** Counts `amount` such that it stops counting when what was `seen` does. */
  #setUp (limit: Limit, amount: number, { seenAt, firstEnd, lastEnd }: Sighting): void {
    const { algorithm, timing } = limit
    const steps = algorithm === 'sliding' ? Math.min(amount, SLIDING_STEPS) : 1
    for (let step = 1; step <= steps; step++) {
      const end = steps === 1 ? lastEnd : firstEnd + (lastEnd - firstEnd) * (step - 1) / (steps - 1)
      const time = algorithm === 'bucket' || typeof timing !== 'number' ? seenAt : end - timing
      const part = Math.floor(amount * step / steps) - Math.floor(amount * (step - 1) / steps)
      this.#local.countAt(this.key, limit, part, Math.floor(time))
    }
  }
}
