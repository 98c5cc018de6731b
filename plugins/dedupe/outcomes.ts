import { type CoordinationError, NotReplayable, Timeout } from '../core/errors.js'

/** An outcome is a string whose first character tells its kind. This is part of the stored format. */
export const Kind = { response: 'R', value: 'V', error: 'E', unreplayable: 'N', timedOut: 'T' } as const

/** How a piece of work ended. */
export interface Ending {
  /** Gives the outcome. It is called only if the outcome is kept or awaited, and never throws. */
  encode (): string
  failed: boolean
  statusCode: unknown
}

/** Statuses which say that the work was not done and that the same request may yet succeed. */
export const NEVER_KEPT: ReadonlySet<unknown> = new Set([401, 403, 408, 409, 425, 429])

/** The outcome of work whose result cannot be given to duplicates. `reason` follows "its outcome". */
export function unreplayable (reason: string): string {
  return Kind.unreplayable + reason
}

export const TOO_LARGE = unreplayable('is larger than maxBytes')
export const UNREADABLE = unreplayable('is in a form that this instance cannot read')

/** What a duplicate gets for an outcome that holds no result. */
export function errorFor (outcome: string): CoordinationError {
  if (outcome === Kind.timedOut) return new Timeout('The work for this ID timed out')
  const reason = (outcome.startsWith(Kind.unreplayable) ? outcome : UNREADABLE).slice(1)
  return new NotReplayable(`The work for this ID has run, but its outcome ${reason}`)
}
