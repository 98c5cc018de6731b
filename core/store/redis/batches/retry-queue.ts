import { backOff } from '../../../runtime/back-off.js'
import type { Clock } from '../../../runtime/clock.js'
import { now } from '../../../runtime/time.js'
import type { Tag } from '../keyspace.js'
import type { BatchInFlight } from './batch-in-flight.js'

const FIRST_PAUSE_MS = 20
const LONGEST_PAUSE_MS = 100

/** The batches that wait to be written again. Those of one tag go together and in order, when the first is due. */
export class RetryQueue {
  readonly #clock: Clock
  readonly #onDue: (flights: BatchInFlight[]) => void
  readonly #waiting = new Map<Tag, BatchInFlight[]>()

  constructor (clock: Clock, onDue: (flights: BatchInFlight[]) => void) {
    this.#clock = clock
    this.#onDue = onDue
  }

  firstFor (tag: Tag): BatchInFlight | undefined {
    return this.#waiting.get(tag)?.[0]
  }

  add (flight: BatchInFlight): void {
    const { tag } = flight.batch
    const pause = backOff(flight.retries++, FIRST_PAUSE_MS, LONGEST_PAUSE_MS)
    const earlier = this.#waiting.get(tag)
    if (earlier !== undefined) return void earlier.push(flight)
    const flights = [flight]
    this.#waiting.set(tag, flights)
    this.#clock.alarm(() => {
      this.#waiting.delete(tag)
      this.#onDue(flights)
    }).set(now() + pause)
  }
}
