import type { Logger } from '../../../common/logger.js'
import { now } from '../../../runtime/time.js'
import type { Primary, ServerInfo } from './primaries.js'

/** Decides, under `replicas: 'auto'`, whether the calls to one primary wait for a replica. */
export class ReplicaWatch {
  readonly #primary: Primary
  readonly #log: Logger
  readonly #longestWait: number
  /** When the last replica was found to have gone. */
  #leftAt = -Infinity
  /** Why calls have stopped waiting, and the connection on which that was found. */
  #lag: { why: string, socket: object | undefined } | undefined

  constructor (primary: Primary, log: Logger, longestWait: number) {
    this.#primary = primary
    this.#log = log
    this.#longestWait = longestWait
  }

  /** A primary that loses its replica may be about to be replaced by it, so calls go on waiting for a while. */
  get waits (): boolean {
    return this.#lag === undefined && (this.#hasReplica || now() - this.#leftAt < this.#longestWait)
  }

  get lagging (): boolean {
    return this.#lag !== undefined
  }

  /** A sentence for `health()`, while a replica is online and calls do not wait for it. */
  get problem (): string | undefined {
    return this.#lag && `Calls do not wait for a replica (${this.#lag.why}), so a failover can lose the last writes.`
  }

  onInfo (info: ServerInfo, before: ServerInfo | undefined): void {
    if (before === undefined) this.#leftAt = -Infinity
    else if (before.replicas > 0 && info.replicas === 0 && this.#lag === undefined) this.#leftAt = now()
    // The fault may have been the old connection's, or the old server's.
    if (info.replicas === 0 || this.#lag?.socket !== this.#primary.socket) this.#lag = undefined
  }

  /** Stops the waiting, because no replica has confirmed a write within the longest wait. */
  giveUp (why: string): void {
    this.#leftAt = -Infinity
    if (this.#lag !== undefined || !this.#hasReplica) return
    this.#lag = { why, socket: this.#primary.socket }
    this.#log.warn(`fastify-coordination: ${String(this.problem)}`)
  }

  onCaughtUp (): void {
    this.#lag = undefined
  }

  get #hasReplica (): boolean {
    return (this.#primary.info?.replicas ?? 0) > 0
  }
}
