import { createHash } from 'node:crypto'

/** A repeatable stream of choices. */
export class Random {
  #state: number

  constructor (seed: string) {
    this.#state = createHash('sha256').update(seed).digest().readUInt32BE()
  }

  between (low: number, high: number): number {
    this.#state = (Math.imul(this.#state, 1_664_525) + 1_013_904_223) >>> 0
    return low + (high - low) * this.#state / 2 ** 32
  }

  chance (probability: number): boolean {
    return this.between(0, 1) < probability
  }

  pick<Item> (items: readonly Item[]): Item {
    return items[Math.floor(this.between(0, items.length))]
  }

  shuffle<Item> (items: readonly Item[]): Item[] {
    return items
      .map((item) => ({ item, rank: this.between(0, 1) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ item }) => item)
  }
}
