/** During a lasting overload, calls are admitted only up to this delay. */
const STANDING_DELAY_MS = 1000

/**
 * The line may take up only this share of that delay, since the throughput varies and a release or an outcome has to
 * follow.
 */
const STANDING_SHARE = 0.7

/**
 * Work that was admitted is given up only if it would still be late at this many times the measured throughput. The
 * first measurements of a burst can be that far off, while the garbage collector deals with its arrival. The factor
 * falls to 1 as the work's time runs out.
 */
const BENEFIT_OF_DOUBT = 3

/** Work in a line that is known to be long is refused before this last share of its time, and does not time out. */
const LAST_SHARE = 0.1

/**
 * Decides how much new work may wait, by the delay that it would have. A burst may use the whole `storeTimeout`. An
 * overload that has lasted for as long is held to a second, since a longer line would serve no more callers.
 */
export class Admission {
  readonly #throughput = new Throughput()
  readonly #storeTimeout: number
  readonly #standingDelay: number
  /** Since when the delay has been over `standingDelay`, or has been held to it, and when that was last seen. */
  #overloaded = { since: -Infinity, until: -Infinity }

  constructor (storeTimeout: number) {
    this.#storeTimeout = storeTimeout
    this.#standingDelay = Math.min(STANDING_DELAY_MS, storeTimeout / 2)
  }

  /** Whether to admit a call behind `ahead` others. Once sent, it is expected to take `onWire` milliseconds. */
  admits (ahead: number, onWire: number, time: number): boolean {
    if (ahead === 0 && !this.#isOverloaded(time)) this.#throughput.forget()
    const inLine = ahead / this.#throughput.perMs
    const since = this.#isOverloaded(time) ? this.#overloaded.since : time
    const lasts = time - since >= this.#storeTimeout
    if (inLine === 0 || inLine + onWire <= (lasts ? STANDING_SHARE : 1) * this.#standingDelay) return true
    this.#overloaded = { since, until: time }
    return !lasts && inLine + onWire <= (1 - LAST_SHARE) * this.#storeTimeout
  }

  /** Whether a call that waits behind `ahead` others can still be sent within `ms`. */
  mayBeSentWithin (ahead: number, ms: number): boolean {
    const { perMs } = this.#throughput
    const benefit = 1 + (BENEFIT_OF_DOUBT - 1) * (ms / this.#storeTimeout) ** 2
    return perMs === Infinity || ahead <= benefit * perMs * (ms - LAST_SHARE * this.#storeTimeout)
  }

  /** `sent` calls have left the line, and `left` are still in it. */
  onSent (sent: number, left: number, time: number): void {
    if (left === 0) this.#throughput.endSample()
    else if (sent > 0) this.#throughput.onServed(sent, time)
  }

  /** A line that is held short can run empty for a moment, which does not end the overload. */
  #isOverloaded (time: number): boolean {
    return time - this.#overloaded.until < 1.5 * this.#standingDelay
  }
}

const SAMPLE_MS = 150
const SAMPLES = 5
const FEWEST_SAMPLES = 3

/**
 * Measures how fast a line of calls moves. Only a line that does not run empty shows what Redis can do.
 * It takes the median of its samples, so that one pause of Redis or of this process does not count.
 */
class Throughput {
  /** The calls that leave the line each millisecond. This is infinite until it has been measured. */
  perMs = Infinity
  #samples: number[] = []
  /** Calls leave in groups. A sample counts the groups after the one at `from`, up to and including that at `to`. */
  #sample: { from: number, to: number, served: number } | undefined

  /** `calls` have just left the line, and others still wait. */
  onServed (calls: number, time: number): void {
    let sample = this.#sample ??= { from: time, to: time, served: 0 }
    if (time > sample.to && sample.to - sample.from >= SAMPLE_MS) {
      this.#add(sample.served / (sample.to - sample.from))
      sample = this.#sample = { from: sample.to, to: time, served: 0 }
    }
    sample.to = time
    if (time > sample.from) sample.served += calls
  }

  /** The line has run empty, so the time until it moves again says nothing. */
  endSample (): void {
    this.#sample = undefined
  }

  forget (): void {
    this.perMs = Infinity
    this.#samples.length = 0
  }

  #add (perMs: number): void {
    const samples = this.#samples = [...this.#samples.slice(1 - SAMPLES), perMs]
    if (samples.length >= FEWEST_SAMPLES) this.perMs = samples.toSorted((a, b) => a - b)[samples.length >> 1] ?? perMs
  }
}
