import type { TurnStatus } from '../core/title-queue/status-types.js'

export type * from '../core/title-queue/status-types.js'

export interface TitleClientOptions {
  /** Where `titleRoutes` is served, with its prefix. In a browser it may be relative to the page. */
  baseUrl: string | URL
  /** Sent with every request. A function is called each time, so it can renew a token. Default: none. */
  headers?: Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>) | undefined
  /** Makes the requests. Default: the global `fetch`. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined
}

export interface TitleClient {
  /**
   * Joins the title's line, and resolves once the user holds the title. It retries until its signal aborts. In Node, a
   * hold keeps the process alive.
   */
  acquire (turn: TitleRequest, options?: AcquireOptions): Promise<TitleHold>
}

export interface TitleRequest {
  /** Can be left out where the routes have a `user` option. */
  userId?: string | number | undefined
  /** The title to wait for. */
  titleId: string | number
  /**
   * Tells apart several turns of one user for the title, where the routes have `turnIds`. Otherwise `acquire` rejects
   * before it joins.
   */
  turnId?: string | number | undefined
  /** JSON for the queue's `prepare`, where the routes have a `data` option. */
  data?: unknown
  /**
   * Says that the hold is for work which takes a moment to stop. If the hold ends early, the title is then kept for
   * `stopWithinMs`, or until `release()` says that the work has stopped. Default: false.
   */
  working?: boolean | undefined
}

export interface AcquireOptions {
  /**
   * Cancels the wait and leaves the line. It has no effect after the grant. If leaving takes over 6 s, the turn is left
   * to `idleTimeout`. Default: none, so the wait is endless.
   */
  signal?: AbortSignal | undefined
  /** Gets each status that the server gives during the wait, the last one included. Default: none. */
  onUpdate?: ((status: TurnStatus) => void) | undefined
}

export interface TitleHold {
  /** Greater than that of every earlier grant of this title. */
  readonly fence: number
  /** The unit that this turn has been given, if the title has units. */
  readonly unit?: string
  /** When the hold ends, in epoch milliseconds by the server's clock. It follows extensions. */
  readonly expiresAt: number
  /**
   * Aborts when the hold ends, with a `TitleClientError` whose `reason` says why. A kick aborts it at once, and expiry
   * needs neither the server nor a correct clock.
   */
  readonly signal: AbortSignal
  /**
   * Set for a `working` turn: how long the work has to stop. It counts down from the end of the hold, and is 0 a little
   * before the title can pass on.
   */
  readonly stopWithinMs: number | undefined
  /**
   * Adds one more hold, as far as the queue's `maxHold` allows, and only one however often it has to retry. It rejects
   * if the hold has ended, and with a 404 if the queue has no `maxHold`.
   */
  extend (): Promise<void>
  /** Gives the title back. False if it was no longer held; safe to repeat. */
  release (): Promise<boolean>
}
