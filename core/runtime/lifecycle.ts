import { Bag } from '../common/bag.js'
import { Closing, type CoordinationError } from '../common/errors.js'
import { deferred, ignore, nextTurn } from '../common/promises.js'
import type { Clock } from './clock.js'
import { now } from './time.js'

/** Something that shutdown can cut short. */
export interface Interruptible {
  interrupt (reason: CoordinationError): void
}

export function closingError (): CoordinationError {
  return new Closing('The app is closing')
}

/**
 * The order of shutdown:
 * 1. `beginClosing`: waits are interrupted. Work goes on, and may still use the helpers.
 * 2. `drain`: ends when the work has, or at `closeTimeout`, when the rest of the work and new waits are interrupted.
 * 3. `finish`: the features tidy up, and the work that this starts is drained too. Then every call is refused.
 */
export class Lifecycle {
  /** Whatever waits for its turn: interrupted as soon as closing begins. */
  readonly waits = new Bag<Interruptible>()
  readonly #work = new Bag<Interruptible>()
  readonly #tidyUps: (() => Promise<unknown>)[] = []
  readonly #clock: Clock
  readonly #closeTimeout: number
  #drained = deferred()
  #phase: 'open' | 'closing' | 'overdue' | 'closed' = 'open'

  constructor (clock: Clock, closeTimeout: number) {
    this.#clock = clock
    this.#closeTimeout = closeTimeout
  }

  /** True from the moment that `app.close()` is called. */
  get closing (): boolean {
    return this.#phase !== 'open'
  }

  get closed (): boolean {
    return this.#phase === 'closed'
  }

  /** Throws `CLOSING` once the app has closed. */
  assertUsable (): void {
    if (this.#phase === 'closed') throw closingError()
  }

  /** Makes `app.close()` wait for `work` until `endWork`. */
  beginWork (work: Interruptible): void {
    this.#work.add(work)
  }

  endWork (work: Interruptible): void {
    if (this.#work.delete(work) && this.#work.size === 0 && this.closing) this.#drained.resolve()
  }

  /** Makes `app.close()` wait for `step`, which cannot be cut short. */
  async during<T> (step: Promise<T>): Promise<T> {
    const work = { interrupt: ignore }
    this.beginWork(work)
    try {
      return await step
    } finally {
      this.endWork(work)
    }
  }

  /** Runs `tidyUp` after the work has drained, while the store can still be used. */
  onFinish (tidyUp: () => Promise<unknown>): void {
    this.#tidyUps.push(tidyUp)
  }

  beginClosing (): void {
    if (this.closing) return
    this.#phase = 'closing'
    this.#clock.alarm(() => {
      this.#phase = 'overdue'
      this.#interruptAll()
    }, true).set(now() + this.#closeTimeout)
    this.#interrupt(this.waits)
  }

  async drain (): Promise<void> {
    this.beginClosing()
    while (this.#work.size > 0 && this.#phase === 'closing') {
      this.#drained = deferred()
      await this.#drained.promise
      // What follows the work's end may be more work, as in one `run` after another.
      await nextTurn()
    }
  }

  async finish (): Promise<void> {
    await this.drain()
    this.#interruptAll()
    await Promise.allSettled(this.#tidyUps.map((tidyUp) => tidyUp()))
    await this.drain()
    this.#phase = 'closed'
    this.#interruptAll()
  }

  #interruptAll (): void {
    this.#interrupt(this.waits)
    this.#interrupt(this.#work)
    this.#drained.resolve()
  }

  /** In the background, since a request may be what called `app.close()`. */
  #interrupt (targets: Bag<Interruptible>): void {
    for (const target of targets.list()) {
      if (targets.delete(target)) this.#clock.background.run(() => target.interrupt(closingError()))
    }
  }
}
