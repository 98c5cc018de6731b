import { nextPass } from '../common/promises.js'
import { timersAreFaked } from './time.js'

// A chain of promises never lets timers or sockets in, so work for a crowd is spread over passes of the event loop.
// Nothing is spread while a test has faked the timers, since it could move them on while the work is half done.

/** How many items `inSlices` handles in one pass of the event loop. */
export const SLICE = 1000
/** How many pieces of work a `Pacer` starts in one pass of the event loop. */
export const PER_PASS = 256

export function chunks<Item> (items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size))
}

/** Lets timers and sockets in. */
export async function yieldToLoop (): Promise<void> {
  if (!timersAreFaked()) await nextPass()
}

/** Calls `handle` with one slice of the items in each pass of the event loop, and with the first at once. */
export async function inSlices<Item> (items: Item[], handle: (slice: Item[]) => void): Promise<void> {
  for (let first = 0; first < items.length; first += SLICE) {
    if (first > 0 && !timersAreFaked()) await nextPass()
    handle(items.slice(first, first + SLICE))
  }
}

/** Starts pieces of work in the order in which they came, and only so many in one pass of the event loop. */
export class Pacer {
  readonly #perPass: number
  #startedAtOnce = 0
  #waiting = 0
  /** Resolves in the pass of the newest piece that waits. */
  #lastPass = Promise.resolve()
  #roomInLastPass = 0

  constructor (perPass = PER_PASS) {
    this.#perPass = perPass
  }

  /** Whether work would have to wait now. */
  get busy (): boolean {
    return this.#waiting > 0 || (this.#startedAtOnce >= this.#perPass && !timersAreFaked())
  }

  /** Calls `work` in the caller's async context, and at once unless the pacer is busy. */
  run<T> (work: () => Promise<T>): Promise<T> {
    if (this.busy) return this.#runLater(work)
    if (this.#startedAtOnce++ === 0) void nextPass().then(() => { this.#startedAtOnce = 0 })
    return work()
  }

  #runLater<T> (work: () => Promise<T>): Promise<T> {
    if (this.#waiting === 0 || this.#roomInLastPass === 0) {
      this.#lastPass = this.#lastPass.then(nextPass)
      this.#roomInLastPass = this.#perPass
    }
    this.#waiting++
    this.#roomInLastPass--
    return this.#lastPass.then(() => {
      this.#waiting--
      return work()
    })
  }
}
