import { Closing, type CoordinationError, NotReplayable, Timeout } from '../common/errors.js'
import type { WorkSettings } from './options.js'

// What the end of a piece of work leaves behind: an outcome for its duplicates, and a time for which its ID stays
// taken. A time of 0 means that the ID is free, and that the work may run again.

/** What duplicates get, as a string whose first character tells its kind. This is part of the stored format. */
export type Outcome = string

export function isOutcome (answer: unknown): answer is Outcome {
  return typeof answer === 'string'
}

/** A time-out that is kept counts as an unknown outcome. It only tells operators why, and no waiter is given it. */
export const OutcomeKind = { response: 'R', value: 'V', error: 'E', unreplayable: 'N', timedOut: 'T' } as const

/** What became of an ID: its work may run again, its outcome is kept, or it is kept and the work has committed. */
export type Fate = 'freed' | 'kept' | 'committed'

/** How a piece of work ended. */
export interface Ending {
  /** Gives the outcome. It is called only if the outcome is kept or awaited, and never throws. */
  encode (fate: Fate): Outcome
  /** Whether the work threw, answered with a 5xx or broke off. */
  failed: boolean
  statusCode: unknown
  /** What the work threw. */
  error?: unknown
  /**
   * Whether the work's caller had left when it ended. A failure may then be no more than the work's reaction to that.
   */
  callerLeft?: boolean
  /**
   * Whether the work had no effect and its outcome suits only callers like its own, as a 304 does. Such an outcome is
   * kept only if a failure would be.
   */
  disposable?: boolean
}

/** The outcome of work whose result cannot be given to duplicates. `reason` continues the words "its outcome". */
export function unreplayable (reason: string): Outcome {
  return OutcomeKind.unreplayable + reason
}

export const TOO_LARGE = unreplayable('is larger than maxBytes')
export const TOO_LARGE_FOR_STORE = unreplayable('is larger than the store takes')
export const NO_ROOM = unreplayable('is larger than the store had room for')
export const HEADERS_DIFFER = unreplayable('answers other request headers, such as another Accept or If-Match')
export const BROKE_OFF = unreplayable('broke off')
export const UNREADABLE = unreplayable('is in a form that this instance cannot read')

/** The error that a duplicate gets for an outcome that holds no result. */
export function errorFor (outcome: Outcome): CoordinationError {
  if (outcome === OutcomeKind.timedOut) return new Timeout('The work for this ID timed out')
  const reason = (outcome.startsWith(OutcomeKind.unreplayable) ? outcome : UNREADABLE).slice(1)
  return new NotReplayable(`The work for this ID has run, but its outcome ${reason}`)
}

function isFailure ({ failed, statusCode }: Ending): boolean {
  return failed || (typeof statusCode === 'number' && statusCode >= 400)
}

/** Whether the work seems to have failed only because its caller left or its app is closing. */
export function wasCutShort (ending: Ending): boolean {
  return (ending.callerLeft === true && isFailure(ending)) || ending.error instanceof Closing
}

/**
 * How long the ID stays taken if work that has not called `commit()` fails, times out or dies. The claim is stored with
 * this time, which is why `commit: 'start'` needs no call of its own.
 */
export function keepAfterFailure ({ keep, rerun, commit }: WorkSettings): number {
  return rerun || commit === 'manual' ? 0 : keep
}

/** How long the ID stays taken if work that has not called `commit()` ends with `ending`. */
export function keepAfter (ending: Ending, settings: WorkSettings): number {
  return isFailure(ending) || ending.disposable === true ? keepAfterFailure(settings) : settings.keep
}
