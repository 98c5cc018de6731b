import { duration, longDuration } from '../common/durations.js'
import { InvalidOption } from '../common/errors.js'
import { abortSignal, boolean, type Checks, integer, isRecord, oneOf, readOptions, refuse } from '../common/options.js'
import type { Constraints, Place } from './keys.js'

export interface WorkSettings {
  keep: number
  rerun: boolean
  commit: 'start' | 'manual' | undefined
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

export const LARGEST_OUTCOME = 256 * 1024 * 1024

const ROUTE = /^[A-Z-]+ [/*]/

export const workChecks: Checks<WorkSettings> = {
  keep: longDuration({ zero: true }),
  rerun: boolean,
  commit: oneOf('start', 'manual'),
  timeout: duration({ infinite: true }),
  wait: duration({ zero: true, infinite: true }),
  maxWaiters: integer({ min: 0, infinite: true }),
  ttl: duration(),
  maxBytes: integer({ max: LARGEST_OUTCOME }),
  skipOnError: boolean
}

export const runChecks: Checks<RunSettings> = {
  ...workChecks,
  onDuplicate: oneOf('reject', 'share'),
  signal: abortSignal
}

/** `commit` cannot be a default, since it would change what every guard and `run` in the app promises. */
export const defaultChecks: Checks<WorkSettings> = {
  ...workChecks,
  commit () {
    throw new InvalidOption('Option "commit" cannot be a default. Give it to a guard or to run.')
  }
}

function isConstraints (value: unknown): value is Constraints {
  return isRecord(value) && !(Symbol.iterator in value) && Object.values(value).every((one) => typeof one === 'string')
}

export const idChecks: Checks<Place> = {
  route (value, name) {
    if (typeof value === 'string' && ROUTE.test(value)) return value
    return refuse(name, 'a method and a path, such as "POST /pay"', value)
  },
  scope: (value) => value,
  constraints (value, name) {
    return isConstraints(value) ? value : refuse(name, 'an object of strings, such as { host: "a.example" }', value)
  }
}

export const workDefaults: WorkSettings = {
  keep: 0,
  rerun: false,
  commit: undefined,
  timeout: 30 * 60_000,
  wait: undefined,
  maxWaiters: 1000,
  ttl: 10_000,
  maxBytes: 1024 * 1024,
  skipOnError: false
}

/** Reads a call's options. With `commit`, defaults for `rerun` and `skipOnError` are ignored, as they weaken it. */
export function readWorkOptions<Settings extends WorkSettings> (
  given: unknown, checks: Checks<Settings>, defaults: Settings
): Settings {
  const commit = (isRecord(given) ? given.commit : undefined) ?? defaults.commit
  if (commit === undefined) return readOptions(given, checks, defaults)

  const settings = readOptions(given, checks, { ...defaults, rerun: false, skipOnError: false })
  if (settings.keep === 0) {
    throw new InvalidOption('Option "commit" needs option "keep", which is how long a commit lasts')
  }
  if (settings.rerun) {
    throw new InvalidOption('Option "rerun" cannot go with "commit", which idempotent() always has. With '
      + '`commit: \'manual\'`, work that fails before commit() runs again.')
  }
  return settings
}
