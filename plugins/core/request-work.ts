import type { CoordinationError } from './errors.js'

interface Work {
  interrupt (reason: CoordinationError): void
}

/** The part of the store's lifecycle that makes `app.close()` wait for a request. */
export interface WorkTracker {
  beginWork (work: Work): void
  endWork (work: Work): void
}

/**
 * Stands in for a request with its trackers, and lets go of it at the end. V8 keeps what was deleted from a long-lived
 * Set reachable until the next full collection, so a request that was put there itself would be copied to the old heap.
 */
export class RequestWork implements Work {
  #request: Work | undefined
  #trackers: readonly WorkTracker[] = []

  constructor (request: Work) {
    this.#request = request
  }

  begin (tracker: WorkTracker): void {
    if (this.#trackers.includes(tracker)) return
    this.#trackers = [...this.#trackers, tracker]
    tracker.beginWork(this)
  }

  interrupt (reason: CoordinationError): void {
    this.#request?.interrupt(reason)
  }

  end (): void {
    this.#request = undefined
    for (const tracker of this.#trackers) tracker.endWork(this)
  }
}
