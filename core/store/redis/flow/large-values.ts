import type { Call } from '../call.js'
import type { Script } from '../script.js'

/** Large values count as more than a burst if they have waited without a break for this long, and more still come. */
const BURST_MS = 1000

/**
 * Keeps large values from piling up on a slow link. They cannot be refused, since they are the outcomes of work that is
 * done, so it is the work that makes them which is held back. A burst holds nothing back, as long as it only shrinks.
 */
export class LargeValueLimit {
  /** The script that the latest large value was for. Only new work for that script leads to more. */
  #script: Script | undefined
  #waitingSince: number | undefined
  /** What was sent within `BURST_MS`, which tells the speed of the link. */
  #sentAtFirst = 0
  /** The most bytes that may wait. It starts at the size of the burst, and falls to half a second's worth. */
  #limit = Infinity

  admits ({ operation }: Call, waitingBytes: number): boolean {
    return waitingBytes <= this.#limit || operation.script !== this.#script
  }

  /** `call` has been sent, and `waitingBytes` are left. */
  onSent ({ operation, size }: Call, waitingBytes: number, time: number): void {
    this.#script = operation.script
    if (waitingBytes === 0) return this.reset()
    this.#waitingSince ??= time
    if (time - this.#waitingSince < BURST_MS) {
      this.#sentAtFirst += size
    } else {
      const lowered = this.#limit === Infinity ? waitingBytes : this.#limit - size / 2
      this.#limit = Math.max(lowered, this.#sentAtFirst / 2)
    }
  }

  /** No large value waits any more. */
  reset (): void {
    this.#waitingSince = undefined
    this.#sentAtFirst = 0
    this.#limit = Infinity
  }
}
