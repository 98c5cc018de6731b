import { ignore } from '../../../common/promises.js'
import { now } from '../../../runtime/time.js'
import type { Tag } from '../keyspace.js'
import type { Connection } from './connection.js'

/**
 * Notices when Redis has been silent for a whole time-out. It then resets the connection, since a socket can die
 * without an error, and a Cluster may have replaced a node that has frozen.
 */
export class Watchdog {
  /** Gets each tag whose server has just been found silent. */
  onSilence: (tag: Tag) => void = ignore
  readonly #connection: Connection
  readonly #storeTimeout: number
  readonly #heardAt = new Map<Tag, number>()
  readonly #silent = new Set<Tag>()
  #anyHeardAt = 0
  #resetAt = 0

  constructor (connection: Connection, storeTimeout: number) {
    this.#storeTimeout = storeTimeout
    this.#connection = connection
  }

  /** Whether a call for `tag` has timed out with no answer since, or the connection has been down for as long. */
  isSilent (tag: Tag): boolean {
    return this.#silent.has(tag) || this.#connection.isDownFor(this.#storeTimeout)
  }

  onReply (tag: Tag, time: number): void {
    this.#anyHeardAt = time
    this.#heardAt.set(tag, time)
    this.#silent.delete(tag)
  }

  /** A call that was made at `since` has timed out, although pending I/O has been read. */
  onTimeout (tag: Tag, since: number): void {
    if ((this.#heardAt.get(tag) ?? 0) >= since) return
    // The connection that follows a reset gets a whole time-out too.
    if (this.#resetAt < since && (this.#anyHeardAt < since || this.#connection.isCluster)) {
      this.#resetAt = now()
      this.#connection.reset()
    }
    if (this.#silent.has(tag)) return
    this.#silent.add(tag)
    this.onSilence(tag)
  }
}
