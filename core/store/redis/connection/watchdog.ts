import { ignore, nextPass } from '../../../common/promises.js'
import type { Alarm, Clock } from '../../../runtime/clock.js'
import { now } from '../../../runtime/time.js'
import type { Tag } from '../keyspace.js'
import type { Connection } from './connection.js'

/** A socket that has been quiet for this long may have been forgotten on the way. */
const QUIET_MS = 1000

/** How long the first call on such a socket may go unanswered before a new connection is tried. */
const DOUBT_MS = 300

/**
 * Notices when Redis has been silent for a whole time-out. It then resets the connection, since a socket can die
 * without an error, and a Cluster may have replaced a node that has frozen. A socket that was quiet before it went
 * silent is doubted much sooner, so that its first call is still served in time.
 */
export class Watchdog {
  /** Gets each tag whose server has just been found silent. */
  onSilence: (tag: Tag) => void = ignore
  readonly #connection: Connection
  readonly #storeTimeout: number
  readonly #heardAt = new Map<Tag, number>()
  readonly #silent = new Set<Tag>()
  readonly #clock: Clock
  /** For each tag whose first call after a quiet time is unanswered, the alarm that tries a new connection. */
  readonly #doubts = new Map<Tag, Alarm>()
  #anyHeardAt = 0
  #resetAt = 0

  constructor (connection: Connection, clock: Clock, storeTimeout: number) {
    this.#clock = clock
    this.#storeTimeout = storeTimeout
    this.#connection = connection
  }

  /** Whether a call for `tag` has timed out with no answer since, or the connection has been down for as long. */
  isSilent (tag: Tag): boolean {
    return this.#silent.has(tag) || this.#connection.isDownFor(this.#storeTimeout)
  }

  onWrite (tag: Tag, time: number): void {
    if (time - (this.#heardAt.get(tag) ?? time) < QUIET_MS || this.#doubts.has(tag)) return
    const doubt = this.#clock.alarm(() => {
      void nextPass()
        .then(() => this.#doubts.get(tag) === doubt ? this.#connection.replaceIfStale(tag.prefix) : undefined)
        .finally(() => this.#doubts.get(tag) === doubt && this.#doubts.delete(tag))
    })
    this.#doubts.set(tag, doubt.set(time + Math.min(DOUBT_MS, this.#storeTimeout / 4)))
  }

  onReply (tag: Tag, time: number): void {
    if (this.#doubts.size > 0) {
      this.#doubts.get(tag)?.clear()
      this.#doubts.delete(tag)
    }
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
