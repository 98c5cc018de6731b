import { randomToken } from '../../../common/tokens.js'
import type { Tag } from '../keyspace.js'

/** How many free keys of one tag are kept for reuse. */
const MOST_FREE = 64

/** The longest that the suite tries to find out whether a call ran. */
export const LONGEST_RECEIPT_MS = 600_000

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
  /** The free keys of each tag, by the least time for which their receipts had to live. */
  readonly #free = new Map([0, LONGEST_RECEIPT_MS].map((life) => [life, new Map<Tag, string[]>()]))
  #keysMade = 0
  #batches = 0

  /**
   * A key is reused only for a receipt of the same `minLife`, since a late copy of an earlier batch gives the key that
   * batch's life again.
   */
  take (tag: Tag, minLife: number): Receipt {
    const key = this.#free.get(minLife)?.get(tag)?.pop() ?? `${tag.prefix}receipt:${this.#owner}:${this.#keysMade++}`
    return { key, number: String(++this.#batches) }
  }

  /**
   * Frees a key for reuse. Call this only for a batch that was answered, since a copy of one that failed may still be
   * on its way. The key of an unusual `minLife` goes to the receipts that need none.
   */
  giveBack (tag: Tag, { key }: Receipt, minLife: number): void {
    const byTag = this.#free.get(minLife) ?? this.#free.get(0)
    const free = byTag?.get(tag) ?? []
    if (free.length < MOST_FREE) free.push(key)
    byTag?.set(tag, free)
  }
}
