import createError from '@fastify/error'

/** An error of this suite. */
export interface CoordinationError extends Error {
  /** One of the keys of `errorCodes`. */
  code: string
  /** The HTTP status that fits this error. */
  statusCode: number
  /** How long to wait before a retry can help, where that is known. Guards send it as `Retry-After`. */
  retryAfterMs?: number
}

/** The class of one error code. */
export interface CoordinationErrorClass {
  new (message: string, options?: { cause: unknown }): CoordinationError
  readonly prototype: CoordinationError
}

function define (name: string, statusCode: number): CoordinationErrorClass {
  return createError(`FST_COORD_${name}`, '%s', statusCode)
}

export const InvalidOption = define('INVALID_OPTION', 500)
export const InvalidId = define('INVALID_ID', 400)
export const StoreUnavailable = define('STORE_UNAVAILABLE', 503)
export const Closing = define('CLOSING', 503)
export const TooManyWaiters = define('TOO_MANY_WAITERS', 503)
export const QueueFull = define('QUEUE_FULL', 503)
export const Timeout = define('TIMEOUT', 504)
export const LockBusy = define('LOCK_BUSY', 409)
export const LockLost = define('LOCK_LOST', 500)
export const Duplicate = define('DUPLICATE', 429)
export const IdRequired = define('ID_REQUIRED', 400)
export const IdReused = define('ID_REUSED', 422)
export const OutcomeUnknown = define('OUTCOME_UNKNOWN', 409)
export const NotReplayable = define('NOT_REPLAYABLE', 409)
export const QuotaExceeded = define('QUOTA_EXCEEDED', 429)
export const UnknownTitle = define('UNKNOWN_TITLE', 404)
export const NotHolder = define('NOT_HOLDER', 403)
export const TooManyTurns = define('TOO_MANY_TURNS', 409)
export const Cooldown = define('COOLDOWN', 409)
export const TurnEnded = define('TURN_ENDED', 409)
export const Changed = define('CHANGED', 409)

/** Each error's `code`, mapped to its class for `instanceof`. */
export const errorCodes = Object.freeze({
  FST_COORD_INVALID_OPTION: InvalidOption,
  FST_COORD_INVALID_ID: InvalidId,
  FST_COORD_STORE_UNAVAILABLE: StoreUnavailable,
  FST_COORD_CLOSING: Closing,
  FST_COORD_TOO_MANY_WAITERS: TooManyWaiters,
  FST_COORD_QUEUE_FULL: QueueFull,
  FST_COORD_TIMEOUT: Timeout,
  FST_COORD_LOCK_BUSY: LockBusy,
  FST_COORD_LOCK_LOST: LockLost,
  FST_COORD_DUPLICATE: Duplicate,
  FST_COORD_ID_REQUIRED: IdRequired,
  FST_COORD_ID_REUSED: IdReused,
  FST_COORD_OUTCOME_UNKNOWN: OutcomeUnknown,
  FST_COORD_NOT_REPLAYABLE: NotReplayable,
  FST_COORD_QUOTA_EXCEEDED: QuotaExceeded,
  FST_COORD_UNKNOWN_TITLE: UnknownTitle,
  FST_COORD_NOT_HOLDER: NotHolder,
  FST_COORD_TOO_MANY_TURNS: TooManyTurns,
  FST_COORD_COOLDOWN: Cooldown,
  FST_COORD_TURN_ENDED: TurnEnded,
  FST_COORD_CHANGED: Changed
})

const NO_EFFECT = Symbol('no effect')

/** Marks `error` as that of a store call which is known to have changed nothing. */
export function withoutEffect (error: Error): Error {
  return Object.defineProperty(error, NO_EFFECT, { value: true })
}

/** Whether `withoutEffect` has marked `error`. */
export function hadNoEffect (error: unknown): boolean {
  return error instanceof Error && NO_EFFECT in error
}

/** The cause of a `STORE_UNAVAILABLE` for a value that the store does not take, however often it is sent. */
export class TooLarge extends Error {}

/** The cause of a `STORE_UNAVAILABLE` from a store that has no room for anything new. */
export class Full extends Error {}

export function isFull (error: unknown): boolean {
  return error instanceof StoreUnavailable && error.cause instanceof Full
}

/**
 * Makes an error with no stack trace. It is for those that background work gives to thousands of callers at once, where
 * the trace would show nothing of the caller and be most of the cost.
 */
export function withoutStack<Made> (make: () => Made): Made {
  const { stackTraceLimit } = Error
  Reflect.set(Error, 'stackTraceLimit', 0)
  const error = make()
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit)
  return error
}

/** Marks `error` as one that a retry after `ms` can get past. */
export function retryAfter (ms: number, error: CoordinationError): CoordinationError {
  error.retryAfterMs = ms
  return error
}

export function idReused (): Error {
  return new IdReused('This ID was already used for a different request')
}

/** Gives the text that operators are shown for an error that the app's code threw. It is short enough to be stored. */
export function messageOf (error: unknown): string {
  const message = error instanceof Error ? String(error.message || error.name) : typeof error === 'string' ? error : ''
  return (message || describe(error)).slice(0, 200).toWellFormed()
}

/**
 * The options of an error that concerns `key`. A key often names a user, so it goes to the log with the error's cause,
 * and stays out of the message, which HTTP clients get to see.
 */
export function aboutKey (key: string): { cause: Error } {
  return { cause: withoutStack(() => new Error(`The key is ${describe(key)}`)) }
}

/** Names a bad value in a message, briefly and without printing what an object holds. */
export function describe (value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value)
  if (typeof value === 'bigint') return `${value}n`
  if (typeof value === 'function') return 'a function'
  if (Array.isArray(value)) return 'an array'
  return typeof value === 'object' && value !== null ? 'an object' : String(value)
}

/**
 * A copy of an error and its causes, for a failure that several callers share. Apps write a caller's details onto the
 * errors that they catch, and on a shared object those would end up in another caller's log.
 */
export function copyError<Thrown> (error: Thrown): Thrown {
  if (!(error instanceof Error)) return error
  const copy = Object.assign(withoutStack(() => new Error(error.message)), error, { stack: error.stack })
  if (error.cause !== undefined) copy.cause = copyError(error.cause)
  return Object.setPrototypeOf(copy, Object.getPrototypeOf(error))
}
