import { Full, retryAfter, StoreUnavailable } from '../../common/errors.js'
import type { Room } from '../store.js'
import { bytesOf } from './strings.js'

/** How much a memory store holds and may hold, in all its namespaces together. */
export class HeapLimit {
  /** An estimate of the heap that the store's state takes. Only a `CountedMap` changes it. */
  usedBytes = 0
  readonly #maxBytes: number

  constructor (maxBytes: number) {
    this.#maxBytes = maxBytes
  }

  get isFull (): boolean {
    return this.usedBytes >= this.#maxBytes
  }

  get room (): Room | undefined {
    return this.#maxBytes === Infinity ? undefined : { size: this.#maxBytes, free: this.#maxBytes - this.usedBytes }
  }

  /** What the log and `health()` say while the store is full. */
  get problem (): string {
    return `The memory store is full: it has reached its maxBytes of ${this.#maxBytes}, `
      + 'and refuses new locks, claims, windows and turns.'
  }

  /**
   * An operation calls this before it stores anything new, as with `needRoom` in Lua. One that prolongs or ends
   * something does not, so that what has begun can finish.
   */
  needRoom (): void {
    if (this.isFull) throw this.refusal()
  }

  /** The cause goes to the log with the error, and stays out of the message, which HTTP clients get to see. */
  refusal (): Error {
    const cause = new Full(this.problem)
    return retryAfter(1000, new StoreUnavailable('The coordination store is unavailable', { cause }))
  }
}

/** Estimates the heap that one entry takes, apart from its key. test/store/memory-heap.test.ts checks the estimates. */
export type Weigh<Value> = (value: Value) => number

/**
 * A map whose entries count against a heap limit. An entry gives back exactly what it was charged, so the count cannot
 * drift. Set a value again after it has grown or shrunk, and it is weighed again.
 */
export class CountedMap<Value> {
  readonly #entries = new Map<string, { value: Value, readonly keyBytes: number, valueBytes: number }>()
  readonly #heapLimit: HeapLimit
  readonly #weigh: Weigh<Value>

  constructor (heapLimit: HeapLimit, weigh: Weigh<Value>) {
    this.#heapLimit = heapLimit
    this.#weigh = weigh
  }

  get size (): number {
    return this.#entries.size
  }

  keys (): Iterable<string> {
    return this.#entries.keys()
  }

  * [Symbol.iterator] (): Iterator<[string, Value]> {
    for (const [key, { value }] of this.#entries) yield [key, value]
  }

  get (key: string): Value | undefined {
    return this.#entries.get(key)?.value
  }

  set (key: string, value: Value): void {
    let entry = this.#entries.get(key)
    if (entry === undefined) {
      entry = { value, keyBytes: bytesOf(key), valueBytes: 0 }
      this.#entries.set(key, entry)
      this.#heapLimit.usedBytes += entry.keyBytes
    }
    const valueBytes = this.#weigh(value)
    this.#heapLimit.usedBytes += valueBytes - entry.valueBytes
    entry.value = value
    entry.valueBytes = valueBytes
  }

  delete (key: string): void {
    const entry = this.#entries.get(key)
    if (entry === undefined) return
    this.#heapLimit.usedBytes -= entry.keyBytes + entry.valueBytes
    this.#entries.delete(key)
  }
}
