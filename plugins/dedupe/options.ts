import type { RouteGenericInterface } from 'fastify'
import { type Duration, duration } from '../core/durations.js'
import type { GuardRequest } from '../core/guard.js'
import type { Key } from '../core/keys.js'
import { abortSignal, boolean, callback, type Check, type Checks, integer, oneOf, refuse } from '../core/options.js'

/** What guards and `run` have in common. */
export interface DedupeWorkOptions {
  /** How long a finished outcome answers later duplicates. Default: 0, which frees the ID at once. */
  keep?: Duration
  /** With `keep`: whether work that failed, timed out or died may run again. Default: false, which means at most once. */
  rerun?: boolean
  /** The longest that the work may run. Then its signal aborts and waiters get `TIMEOUT`. Default: 30 minutes. */
  timeout?: Duration
  /** The longest that a duplicate waits before `TIMEOUT`. Default: `timeout`. */
  wait?: Duration
  /** How many duplicates of one ID may wait on one instance before `TOO_MANY_WAITERS`. Default: 1,000. */
  maxWaiters?: number
  /** How long a claim outlives a dead instance. It is renewed while the work runs. Default: 10 seconds. */
  ttl?: Duration
  /** The largest outcome that duplicates can get; beyond it they get `NOT_REPLAYABLE`. Default: 1 MiB. */
  maxBytes?: number
  /** With the store down, run the work unprotected and log, in place of `STORE_UNAVAILABLE`. Default: false. */
  skipOnError?: boolean
}

export interface DedupeRunOptions extends DedupeWorkOptions {
  /** Whether a duplicate of work in flight gets `DUPLICATE`, or waits for its outcome. Default: `'reject'`. */
  onDuplicate?: 'reject' | 'share'
  /** Cancels the wait, but not work that has started. Default: none. */
  signal?: AbortSignal
}

export interface DedupeGuardOptions<Route extends RouteGenericInterface = RouteGenericInterface> extends DedupeWorkOptions {
  /** The header that holds the ID, or a function that gives it. Default: `'idempotency-key'`. */
  id?: string | ((request: GuardRequest<Route>) => Key | undefined | Promise<Key | undefined>)
  /** Whether a request with no ID gets `ID_REQUIRED`. Default: false, which lets it pass untouched. */
  required?: boolean
  /** Whose ID it is, usually the user, or `'public'`. A guard that shares or keeps responses must have one. */
  scope?: 'public' | ((request: GuardRequest<Route>) => Key | Promise<Key>)
  /** What must be equal in duplicates, or else they get `ID_REUSED`; `false` for nothing. Default: path, query and body. */
  fingerprint?: false | ((request: GuardRequest<Route>) => unknown)
  /** The status of `DUPLICATE`. Default: 409 where the ID is the `Idempotency-Key` header, and otherwise 429. */
  statusCode?: number
}

/** Defaults for every guard and every `run`. */
export type DedupeOptions = DedupeGuardOptions

export interface DedupeForgetOptions {
  /** The guarded route as it was declared, with any prefix, such as `'POST /orders/:id/pay'`. Default: none, for an ID of `run`. */
  route?: string
  /** What the guard's `scope` gave. Default: `'public'`. */
  scope?: Key
}

export interface WorkSettings {
  keep: number
  rerun: boolean
  timeout: number
  wait: number | undefined
  maxWaiters: number
  ttl: number
  maxBytes: number
  skipOnError: boolean
}

export interface RunSettings extends WorkSettings {
  onDuplicate: 'reject' | 'share'
  signal: AbortSignal | undefined
}

type RequestCallback = (request: GuardRequest) => unknown

export interface GuardSettings extends WorkSettings {
  id: string | RequestCallback
  required: boolean
  scope: 'public' | RequestCallback | undefined
  fingerprint: false | RequestCallback | undefined
  statusCode: number | undefined
}

export const IDEMPOTENCY_KEY = 'idempotency-key'

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/
const ROUTE = /^[A-Z-]+ [/*]/

function callbackOr<T> (expected: string, read: (value: unknown) => T | undefined): Check<T | RequestCallback> {
  return (value, name) => typeof value === 'function'
    ? callback<RequestCallback>()(value, name)
    : read(value) ?? refuse(name, `a function or ${expected}`, value)
}

const workChecks: Checks<WorkSettings> = {
  keep: duration({ zero: true }),
  rerun: boolean,
  timeout: duration({ infinite: true }),
  wait: duration({ zero: true, infinite: true }),
  maxWaiters: integer({ min: 0, infinite: true }),
  ttl: duration(),
  maxBytes: integer({ max: 256 * 1024 * 1024 }),
  skipOnError: boolean
}

export const runChecks: Checks<RunSettings> = { ...workChecks, onDuplicate: oneOf('reject', 'share'), signal: abortSignal }

export const guardChecks: Checks<GuardSettings> = {
  ...workChecks,
  id: callbackOr('a header name', (value) => typeof value === 'string' && HEADER_NAME.test(value) ? value.toLowerCase() : undefined),
  required: boolean,
  scope: callbackOr('"public"', (value) => value === 'public' ? value : undefined),
  fingerprint: callbackOr('false', (value) => value === false ? value : undefined),
  statusCode: integer({ min: 400, max: 599 })
}

export const forgetChecks: Checks<{ route: string | undefined, scope: unknown }> = {
  route: (value, name) => typeof value === 'string' && ROUTE.test(value) ? value : refuse(name, 'a method and a path, such as "POST /pay"', value),
  scope: (value) => value
}

export const dedupeDefaults: GuardSettings = {
  keep: 0,
  rerun: false,
  timeout: 30 * 60_000,
  wait: undefined,
  maxWaiters: 1000,
  ttl: 10_000,
  maxBytes: 1024 * 1024,
  skipOnError: false,
  id: IDEMPOTENCY_KEY,
  required: false,
  scope: undefined,
  fingerprint: undefined,
  statusCode: undefined
}
