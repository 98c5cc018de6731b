import type { CountedMap } from '../store/memory/heap-limit.js'
import type { Namespace, Table } from '../store/memory/namespace.js'
import { type Journal, JOURNAL_LENGTH, type JournalEntry } from './journal.js'

export class MemoryJournal implements Journal, Table {
  /** The entries' numbers by their texts, oldest first. The map counts the size of its keys by itself. */
  readonly #numbers: CountedMap<number>
  #last = 0

  constructor (namespace: Namespace) {
    this.#numbers = namespace.map(() => 0)
  }

  keys (): Iterable<string> {
    return this.#numbers.keys()
  }

  async add (text: string): Promise<void> {
    if (this.#numbers.get(text) === undefined) this.#numbers.set(text, ++this.#last)
    for (const [old, number] of this.#numbers) {
      if (number > this.#last - JOURNAL_LENGTH) break
      this.#numbers.delete(old)
    }
  }

  async read (before: number, limit: number): Promise<JournalEntry[]> {
    const entries = Array.from(this.#numbers, ([text, number]) => ({ number, text }))
    return entries.filter(({ number }) => number < before).slice(-limit).reverse()
  }
}
