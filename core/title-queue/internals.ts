import type { Store } from '../store/store.js'
import type { RepeatableCalls } from './repeats.js'
import type { TitleQueue } from './types.js'

/** What the routes need of a queue beyond its public methods. */
export interface QueueInternals extends RepeatableCalls {
  readonly name: string
  readonly store: Store
  /** Whether `maxHold` is set. */
  readonly extendable: boolean
  /** A title's ID as the queue spells it. Throws for one that is invalid or unknown. */
  toTitle (titleId: unknown): string
  /**
   * Calls `listener` when anything in the queue has changed, or may have, on any instance. It can be called often.
   * Returns the function that stops listening.
   */
  onActivity (listener: () => void): () => void
}

const internals = new WeakMap<TitleQueue, QueueInternals>()

export function setInternals (queue: TitleQueue, value: QueueInternals): void {
  internals.set(queue, value)
}

export function internalsOf (queue: TitleQueue): QueueInternals {
  const found = internals.get(queue)
  if (found === undefined) throw new TypeError('This is no title queue of the suite')
  return found
}
