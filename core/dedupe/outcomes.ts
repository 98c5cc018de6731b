import { type CoordinationError, NotReplayable, Timeout } from '../common/errors.js'

/** An outcome is a string whose first character tells its kind. This is part of the stored format. */
export const Kind = { response: 'R', value: 'V', error: 'E', unreplayable: 'N', timedOut: 'T' } as const

/** What became of an ID: its work may run again, its outcome is kept, or that and the work has committed. */
export type Fate = 'freed' | 'kept' | 'committed'

/** How a piece of work ended. */
export interface Ending {
  /** Gives the outcome. It is called only if the outcome is kept or awaited, and never throws. */
  encode (fate: Fate): string
  /** It threw, answered with a 5xx or broke off. */
  failed: boolean
  statusCode: unknown
  /** What it threw. */
  error?: unknown
  /** Its caller had left by then, so a failure may be only the work's answer to that. */
  callerLeft?: boolean
  /** It had no effect and is of use only to callers like its own, so it is kept only after a commit. */
  disposable?: boolean
}

/** The outcome of work whose result cannot be given to duplicates. `reason` follows "its outcome". */
export function unreplayable (reason: string): string {
  return Kind.unreplayable + reason
}

export const TOO_LARGE = unreplayable('is larger than maxBytes')
export const UNFIT = unreplayable('answers other request headers, such as another Accept or If-Match')
export const UNREADABLE = unreplayable('is in a form that this instance cannot read')

/** What a duplicate gets for an outcome that holds no result. */
export function errorFor (outcome: string): CoordinationError {
  if (outcome === Kind.timedOut) return new Timeout('The work for this ID timed out')
  const reason = (outcome.startsWith(Kind.unreplayable) ? outcome : UNREADABLE).slice(1)
  return new NotReplayable(`The work for this ID has run, but its outcome ${reason}`)
}
