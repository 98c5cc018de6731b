import { randomToken } from '../../common/tokens.js'
import type { Tag } from './keyspace.js'

/**
 * The keys under which Redis remembers a batch's reply, so that sending the batch again is harmless. A key is used again
 * once its batch has been answered, so Redis holds as many as there were batches in flight.
 */
export class Receipts {
  readonly #owner = randomToken().slice(0, 10)
  readonly #free = new Map<Tag, string[]>()
  #made = 0

  take (tag: Tag): string {
    return this.#free.get(tag)?.pop() ?? `${tag.prefix}receipt:${this.#owner}:${this.#made++}`
  }

  giveBack (tag: Tag, receipt: string): void {
    const free = this.#free.get(tag) ?? []
    if (free.length < 64) free.push(receipt)
    this.#free.set(tag, free)
  }
}
