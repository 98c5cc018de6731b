import type { Call } from '../call.js'

const KB = 1024
/** These sizes hold about 64, 512 and 4,096 small calls, since a call counts as half a kilobyte more than it is. */
const SMALLEST = 32 * KB
const FIRST = 256 * KB
const LARGEST = 2048 * KB
/** Large values are counted apart, so that they neither keep small calls out nor are kept out by them. */
const FOR_LARGE_VALUES = 1024 * KB

/** How long calls may queue in Redis or on the link, where they can no longer be put in order. */
const MOST_QUEUEING_MS = 100

/**
 * How much may be on one socket without an answer. It grows while that gets more done, and shrinks when it only makes
 * the round trip longer. A call that has timed out still counts until it is answered, since it is still on the wire.
 */
export class SendWindow {
  /** When a large value was last sent, on the scale of `now()`. */
  largeValueSentAt = 0
  #size = FIRST
  #used = 0
  #usedByLargeValues = 0
  /** The last two samples of the round trip. The next sample comes from the first batch that is sent after `at`. */
  #samples = { earlier: 0, later: 0, at: 0, unused: false }
  /** The round trip with no queue in it. */
  #distance = Infinity

  /** The round trip, in milliseconds. One pause of Redis spoils only one sample, and so does not show. */
  get roundTrip (): number {
    return Math.min(this.#samples.earlier, this.#samples.later)
  }

  get hasRoomForNewWork (): boolean {
    return this.#used < this.#size
  }

  /** Filling every small gap would make ever smaller batches. */
  get isWorthRefilling (): boolean {
    return this.#used <= this.#size * 0.75
  }

  /** Renewals and promised calls have room of their own, which new work cannot fill. */
  get hasRoomForPromises (): boolean {
    return this.#used < 2 * this.#size
  }

  get hasRoomForLargeValues (): boolean {
    return this.#usedByLargeValues < FOR_LARGE_VALUES
  }

  add (call: Call): void {
    if (call.isLarge) this.#usedByLargeValues += call.size
    else this.#used += call.size
  }

  remove (call: Call): void {
    if (call.isLarge) this.#usedByLargeValues -= call.size
    else this.#used -= call.size
  }

  onAnswer (sentAt: number, time: number): void {
    const samples = this.#samples
    this.#distance = Math.min(this.#distance, time - sentAt)
    if (sentAt < samples.at) return
    samples.earlier = samples.later
    samples.later = time - sentAt
    samples.at = time
    samples.unused = true
  }

  /** Call this while calls wait for room. It changes the size once for each sample. */
  resize (): void {
    if (!this.#samples.unused) return
    this.#samples.unused = false
    // A round trip that even the smallest window cannot shorten is the distance to Redis, which may have grown.
    if (this.#size === SMALLEST) this.#distance = Math.max(this.#distance, this.roundTrip)
    const allowed = this.#distance + MOST_QUEUEING_MS
    // If all that was sent has been answered, a long round trip was this process's own slowness.
    if (this.#samples.later < allowed || this.#used === 0) {
      this.#size = Math.min(1.25 * this.#size, LARGEST)
    } else if (this.roundTrip > allowed) {
      this.#size = Math.max(Math.max(0.25, 0.9 * allowed / this.roundTrip) * this.#size, SMALLEST)
    }
  }
}
