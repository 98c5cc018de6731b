import { Bag } from '../common/bag.js'
import { Closing, type CoordinationError, withoutStack } from '../common/errors.js'
import { deferred, ignore, nextPass } from '../common/promises.js'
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
 * 3. `finish`: the features' finalizers run, and the work that they start is drained too. Then calls are refused.
 */
export class Lifecycle {
  /** The callers who wait for something. They are interrupted as soon as closing begins. */
  readonly waits = new Bag<Interruptible>()
  readonly #work = new Bag<Interruptible>()
  readonly #finalizers: (() => Promise<unknown>)[] = []
  readonly #clock: Clock
  readonly #closeTimeout: number
  #drained = deferred()
  #phase: 'open' | 'closing' | 'overdue' | 'closed' = 'open'

  constructor (clock: Clock, closeTimeout: number) {
    this.#clock = clock
    this.#closeTimeout = closeTimeout
  }

  /** True from the moment that closing begins. */
  get closing (): boolean {
    return this.#phase !== 'open'
  }

  get closed (): boolean {
    return this.#phase === 'closed'
  }

  /** Throws `CLOSING` once the instance has closed. */
  assertUsable (): void {
    if (this.#phase === 'closed') throw closingError()
  }

  /** Makes closing wait for `work` until `endWork`. */
  beginWork (work: Interruptible): void {
    this.#work.add(work)
  }

  endWork (work: Interruptible): void {
    if (this.#work.delete(work) && this.#work.size === 0 && this.closing) this.#drained.resolve()
  }

  /** Makes closing wait for `step`, which cannot be cut short. */
  async during<T> (step: Promise<T>): Promise<T> {
    const work = { interrupt: ignore }
    this.beginWork(work)
    try {
      return await step
    } finally {
      this.endWork(work)
    }
  }

  /** Runs `finalizer` after the work has drained, while the store can still be used. */
  onFinish (finalizer: () => Promise<unknown>): void {
    this.#finalizers.push(finalizer)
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
      // The end of one piece of work may start the next, as when one `run` follows another.
      await nextPass()
    }
  }

  async finish (): Promise<void> {
    await this.drain()
    this.#interruptAll()
    await Promise.allSettled(this.#finalizers.map((finalizer) => finalizer()))
    await this.drain()
    this.#phase = 'closed'
    this.#interruptAll()
  }

  #interruptAll (): void {
    this.#interrupt(this.waits)
    this.#interrupt(this.#work)
    this.#drained.resolve()
  }

  /** Runs in the background, so that the targets do not inherit the async context of whoever began the closing. */
  #interrupt (targets: Bag<Interruptible>): void {
    for (const target of targets.list()) {
      if (targets.delete(target)) this.#clock.background.run(() => target.interrupt(withoutStack(closingError)))
    }
  }
}
