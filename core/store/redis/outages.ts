import type { EventEmitter } from 'node:events'
import { now } from '../../runtime/time.js'

/** A connection that is back sooner than this has only delayed its calls. */
const OUTAGE_MS = 1000

/** Counts how often a client has been disconnected for more than a moment. */
export class OutageCounter {
  readonly #client: EventEmitter
  #past = 0
  #downSince = Infinity

  constructor (client: EventEmitter) {
    this.#client = client.on('close', this.#onDown).on('ready', this.#onUp)
  }

  /** Includes an outage that is still going on. */
  get count (): number {
    return this.#past + Number(now() - this.#downSince > OUTAGE_MS)
  }

  stop (): void {
    this.#client.off('close', this.#onDown).off('ready', this.#onUp)
  }

  readonly #onDown = (): void => {
    this.#downSince = Math.min(this.#downSince, now())
  }

  readonly #onUp = (): void => {
    this.#past = this.count
    this.#downSince = Infinity
  }
}
