import { duration } from '../core/durations.js'
import type { GuardRequest } from '../core/guard/index.js'
import { abortSignal, boolean, callback, type Check, type Checks, integer, oneOf, refuse } from '../core/options.js'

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
