import type { NoTurnStatus } from './types.js'

/** A refusal by the server, or the end of a turn. */
export class TitleClientError extends Error {
  override readonly name = 'TitleClientError'
  /** The server's code, if it sent one, or `FST_COORD_TURN_ENDED`. */
  readonly code: string | undefined
  /** The HTTP status of a refusal. */
  readonly statusCode: number | undefined
  /** Why the turn ended. */
  readonly reason: NoTurnStatus['reason'] | undefined
  /** How long to wait before asking again, for a refusal such as `FST_COORD_COOLDOWN`. */
  declare readonly retryAfterMs?: number

  constructor (
    message: string,
    { code, statusCode, reason, retryAfterMs }: Partial<Omit<TitleClientError, keyof Error>> = {}
  ) {
    super(message)
    if (retryAfterMs) this.retryAfterMs = retryAfterMs
    this.code = code
    this.statusCode = statusCode
    this.reason = reason
  }
}

export function turnEnded (reason: NoTurnStatus['reason']): TitleClientError {
  return new TitleClientError(`The turn has ended: ${reason}`, { code: 'FST_COORD_TURN_ENDED', reason })
}
