import { now } from '../../runtime/time.js'
import type { Connection } from './connection.js'

/** Resets a connection on which Redis has been silent for a whole time-out, since a socket can die without an error. */
export class Watchdog {
  readonly #connection: Connection
  #silentSince = 0
  #stopped = false

  constructor (connection: Connection) {
    this.#connection = connection
  }

  onReply (time: number): void {
    this.#silentSince = time
  }

  /** A batch that was sent at `sentAt` has timed out. */
  onTimeout (sentAt: number): void {
    if (this.#silentSince >= sentAt) return
    // The count starts again, so that the next connection gets a whole time-out to prove itself.
    const restartedAt = this.#silentSince = now()
    // This turn's I/O is read first, in case it was this process that stood still.
    setImmediate(() => {
      if (this.#silentSince === restartedAt && !this.#stopped) this.#connection.reset()
    })
  }

  stop (): void {
    this.#stopped = true
  }
}
