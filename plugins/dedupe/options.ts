import { boolean, callback, type Check, type Checks, errorStatus, refuse } from '../../core/common/options.js'
import { defaultChecks, workChecks, workDefaults, type WorkSettings } from '../../core/dedupe/options.js'
import type { GuardRequest } from '../guard/index.js'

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

function readHeaderName (value: unknown): string | undefined {
  return typeof value === 'string' && HEADER_NAME.test(value) ? value.toLowerCase() : undefined
}

function callbackOr<T> (expected: string, read: (value: unknown) => T | undefined): Check<T | RequestCallback> {
  return (value, name) => typeof value === 'function'
    ? callback<RequestCallback>()(value, name)
    : read(value) ?? refuse(name, `a function or ${expected}`, value)
}

export const guardChecks: Checks<GuardSettings> = {
  ...workChecks,
  id: callbackOr('a header name', readHeaderName),
  required: boolean,
  scope: callbackOr('"public"', (value) => value === 'public' ? value : undefined),
  fingerprint: callbackOr('false', (value) => value === false ? value : undefined),
  statusCode: errorStatus
}

export const pluginChecks: Checks<GuardSettings> = { ...guardChecks, ...defaultChecks }

export const guardDefaults: GuardSettings = {
  ...workDefaults,
  id: IDEMPOTENCY_KEY,
  required: false,
  scope: undefined,
  fingerprint: undefined,
  statusCode: undefined
}

export function idempotentDefaults (plugin: GuardSettings): GuardSettings {
  return { ...plugin, required: true, keep: 24 * 3_600_000, wait: plugin.wait ?? 30_000, commit: 'start' }
}
