/** An item that a `Heap` orders. It can be in one heap at a time. */
export interface Ranked {
  rank: number
  /** Its place in the heap, or -1 while it is in none. */
  index: number
}

/** A min-heap from which any item can be removed in O(log n). */
export class Heap<Item extends Ranked> {
  readonly #items: Item[] = []

  get first (): Item | undefined {
    return this.#items[0]
  }

  add (item: Item): void {
    this.#sift(item, this.#items.push(item) - 1)
  }

  remove (item: Item): void {
    const last = this.#items.pop()
    if (last !== undefined && last !== item) this.#sift(last, item.index)
    item.index = -1
  }

  /** Puts `item` where it belongs, starting from the free place `index`. */
  #sift (item: Item, index: number): void {
    const items = this.#items
    for (;;) {
      let other = index > 0 ? items[(index - 1) >> 1] : undefined
      if (other === undefined || other.rank <= item.rank) {
        const left = items[2 * index + 1]
        const right = items[2 * index + 2]
        other = left !== undefined && right !== undefined && right.rank < left.rank ? right : left
        if (other === undefined || other.rank >= item.rank) break
      }
      const freed = other.index
      items[other.index = index] = other
      index = freed
    }
    items[item.index = index] = item
  }
}
