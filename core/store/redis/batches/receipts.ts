import { randomToken } from '../../../common/tokens.js'
import type { Tag } from '../keyspace.js'

/** How many free keys of one tag are kept for reuse. */
const MOST_FREE = 64

/** Where Redis keeps a batch's reply, and the number that tells the batch from earlier users of that key. */
export interface Receipt {
  readonly key: string
  readonly number: string
}

/**
 * Names the keys under which Redis remembers a batch's reply, so that sending the batch again is harmless. A key is
 * used again once its batch has been answered, so Redis holds as many as there were batches in flight.
 */
export class Receipts {
  readonly #owner = randomToken().slice(0, 10)
  readonly #free = new Map<Tag, string[]>()
  #keysMade = 0
  #batches = 0

  /** A receipt that must be `longLived` gets a new key, as a late copy of an earlier batch would shorten its life. */
  take (tag: Tag, longLived: boolean): Receipt {
    const used = longLived ? undefined : this.#free.get(tag)?.pop()
    const key = used ?? `${tag.prefix}receipt:${this.#owner}:${this.#keysMade++}`
    return { key, number: String(++this.#batches) }
  }

  /**
   * Frees a key for reuse. Call this only for a batch that was answered, since a copy of one that failed may still be
   * on its way.
   */
  giveBack (tag: Tag, { key }: Receipt): void {
    const free = this.#free.get(tag) ?? []
    if (free.length < MOST_FREE) free.push(key)
    this.#free.set(tag, free)
  }
}
