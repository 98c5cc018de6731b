import type { Lifecycle } from '../runtime/lifecycle.js'
import { type Change, type Changed, type Limit, type Reading, tooManyBudgets, type Verdict } from './backend.js'
import { MOST_GROUPS, slotOf } from './windows.js'

/** A part of a use's cost, and where it was counted. It can be given back only there. */
interface Charge {
  amount: number
  readonly windowId: string
  readonly usedAt: number
}

/** What one use has been charged under one limit. */
class Bill {
  readonly #limit: Limit
  /**
   * What the use has paid. This includes what could not be given back because it no longer counted, so that nothing is
   * charged twice.
   */
  #paid: number
  /** The parts that may still count, oldest first. */
  readonly #charges: Charge[]

  constructor ({ limit, windowId }: Reading, usedAt: number) {
    this.#limit = limit
    this.#paid = limit.cost
    this.#charges = limit.cost > 0 ? [{ amount: limit.cost, windowId, usedAt }] : []
  }

  /** Gives the changes that lead to `cost`. The newest charges go back first, and are struck off here. */
  changesTo (cost: number): Change[] {
    const limit = this.#limit
    if (cost > this.#paid) return [{ limit, amount: cost - this.#paid, windowId: '', usedAt: 0 }]
    const changes: Change[] = []
    let owed = this.#paid - cost
    for (let charge = this.#charges.at(-1); charge !== undefined && owed > 0; charge = this.#charges.at(-1)) {
      const amount = Math.min(owed, charge.amount)
      changes.push({ limit, amount: -amount, windowId: charge.windowId, usedAt: charge.usedAt })
      owed -= amount
      charge.amount -= amount
      if (charge.amount === 0) this.#charges.pop()
    }
    return changes
  }

  /** Notes what the store made of one of those changes. */
  note (amount: number, windowId: string, usedAt: number): void {
    this.#paid += amount
    if (amount <= 0) return
    const newest = this.#charges.at(-1)
    if (newest?.windowId === windowId && this.#endTogether(newest.usedAt, usedAt)) newest.amount += amount
    else if (this.#charges.push({ amount, windowId, usedAt }) > MOST_GROUPS) this.#charges.shift()
  }

  #endTogether (one: number, other: number): boolean {
    const { algorithm, timing } = this.#limit
    if (algorithm !== 'sliding' || typeof timing !== 'number') return true
    return slotOf(one + timing, timing) === slotOf(other + timing, timing)
  }
}

type Send = (changes: readonly Change[]) => Promise<Changed>

/** Corrects the cost of one use, as often as its caller learns more. */
export class Settlement {
  readonly #key: string
  readonly #lifecycle: Lifecycle
  readonly #send: Send
  /** One bill for each limit. A use that was refused has none. */
  readonly #bills: Bill[]
  #costs: readonly number[]
  /** Each call waits for the one before it. A call that failed may have been counted, so the later ones fail too. */
  #latest: Promise<void> | undefined
  #refunded = false

  constructor (key: string, taken: Verdict, lifecycle: Lifecycle, send: Send) {
    this.#key = key
    this.#lifecycle = lifecycle
    this.#send = send
    this.#bills = taken.allowed ? taken.readings.map((reading) => new Bill(reading, taken.usedAt)) : []
    this.#costs = taken.readings.map(({ limit }) => limit.cost)
  }

  /** The latest cost under each limit, in the order of the limits. */
  get costs (): readonly number[] {
    return this.#costs
  }

  /** Replaces the cost under each limit. It does nothing after a refund. */
  settle (costs: readonly number[]): Promise<void> {
    const earlier = this.#latest
    if (earlier !== undefined && this.#refunded) return earlier
    this.#costs = costs
    this.#latest = earlier === undefined ? this.#apply() : this.#lifecycle.during(earlier.then(() => this.#apply()))
    return this.#latest
  }

  /** Gives the whole use back. It does nothing after a settlement. */
  refund (): Promise<void> {
    if (this.#latest !== undefined) return this.#latest
    this.#refunded = true
    return this.settle(this.#costs.map(() => 0))
  }

  /** This goes straight to the latest costs, so calls that come faster than the store answers share one operation. */
  async #apply (): Promise<void> {
    const entries = this.#bills.flatMap((bill, index) => {
      return bill.changesTo(this.#costs[index] ?? 0).map((change) => ({ bill, change }))
    })
    if (entries.length === 0) return
    const { results, usedAt } = await this.#send(entries.map(({ change }) => change))
    for (const [index, { bill, change }] of entries.entries()) {
      const { amount = 0, windowId = '' } = results[index] ?? {}
      if (change.amount > 0 && windowId === '') throw tooManyBudgets(this.#key)
      bill.note(amount, windowId, usedAt)
    }
  }
}
