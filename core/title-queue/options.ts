import { duration } from '../common/durations.js'
import { describe, InvalidOption } from '../common/errors.js'
import { keyFault } from '../common/keys.js'
import { abortSignal, callback, type Check, type Checks, integer, readOptions, refuse } from '../common/options.js'
import { foldCase, tidy } from './input.js'
import type { Prepare, TurnChange } from './types.js'

export interface QueueSettings {
  hold: (titleId: string) => number
  maxHold: number | undefined
  prepare: Prepare | 'remote' | undefined
  prepareTimeout: number
  attempts: number
  /** 0 for never. */
  pauseAfterFailures: number
  concurrency: number
  ttl: number
  /** Each title under its folded form. */
  titles: Map<string, string> | undefined
  capacity: (titleId: string) => number
  /** 0 for never. */
  idleTimeout: number
  maxWaiters: number
  maxPerUser: number
  onChange: ((change: TurnChange) => unknown) | undefined
}

function perTitle (check: Check<number>): Check<(titleId: string) => number> {
  return (value, name) => {
    if (typeof value === 'function') return (titleId) => check(value(titleId), `${name}(${describe(titleId)})`)
    const fixed = check(value, name)
    return () => fixed
  }
}

const orOff = (check: Check<number>): Check<number> => (value, name) => value === false ? 0 : check(value, name)

const titles: Check<Map<string, string>> = (value, name) => {
  if (!Array.isArray(value) || value.length === 0) return refuse(name, 'an array of at least one title ID', value)
  const known = new Map<string, string>()
  for (const item of value) {
    const title = typeof item === 'string' || Number.isSafeInteger(item) ? tidy(String(item)) : ''
    if (keyFault(title) !== undefined) refuse(name, 'made of non-empty strings of up to 512 bytes', item)
    if (known.has(foldCase(title))) {
      throw new InvalidOption(`Option "${name}" has ${describe(title)} twice, since letter case does not count`)
    }
    known.set(foldCase(title), title)
  }
  return known
}

const prepare: Check<Prepare | 'remote'> = (value, name) => {
  if (value === 'remote') return value
  return typeof value === 'function' ? value as Prepare : refuse(name, 'a function or "remote"', value)
}

export const queueChecks: Checks<QueueSettings> = {
  hold: perTitle(duration()),
  maxHold: duration(),
  prepare,
  prepareTimeout: duration(),
  attempts: integer(),
  pauseAfterFailures: orOff(integer()),
  concurrency: integer(),
  ttl: duration(),
  titles,
  capacity: perTitle(integer({ max: 1_000_000_000 })),
  idleTimeout: orOff(duration()),
  maxWaiters: integer({ infinite: true }),
  maxPerUser: integer({ infinite: true }),
  onChange: callback<(change: TurnChange) => unknown>()
}

const DEFAULT_HOLD = 60_000

const queueDefaults: QueueSettings = {
  hold: () => DEFAULT_HOLD,
  maxHold: undefined,
  prepare: undefined,
  prepareTimeout: 60_000,
  attempts: 1,
  pauseAfterFailures: 0,
  concurrency: 1,
  ttl: 10_000,
  titles: undefined,
  capacity: () => 1,
  idleTimeout: 90_000,
  maxWaiters: 100_000,
  maxPerUser: Infinity,
  onChange: undefined
}

export function readQueueOptions (options: { hold?: unknown } | undefined): QueueSettings {
  const settings = readOptions(options, queueChecks, queueDefaults)
  // A hold that depends on the title may be the longer one, and then just cannot be extended.
  if (settings.maxHold !== undefined && typeof options?.hold !== 'function' && settings.maxHold < settings.hold('')) {
    refuse('maxHold', `at least "hold", which is ${settings.hold('')} ms`, settings.maxHold)
  }
  return settings
}

export interface WaitSettings {
  wait: number
  signal: AbortSignal | undefined
}

export const requestChecks: Checks<Pick<QueueSettings, 'idleTimeout'>> = { idleTimeout: queueChecks.idleTimeout }
export const watchChecks: Checks<Pick<WaitSettings, 'signal'>> = { signal: abortSignal }
export const waitChecks: Checks<WaitSettings> = { wait: duration({ zero: true, infinite: true }), signal: abortSignal }
export const lineChecks: Checks<{ offset: number, limit: number }> = {
  offset: integer({ min: 0 }),
  limit: integer({ max: 1000 })
}
