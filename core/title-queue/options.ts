import { duration, longDuration } from '../common/durations.js'
import { describe, InvalidOption } from '../common/errors.js'
import {
  abortSignal, callback, type Check, type Checks, integer, priority, readOptions, refuse
} from '../common/options.js'
import type { Rules, UnitList } from './backend.js'
import { foldCase } from './input/ids.js'
import { addTitle, listsOf, unitList, unitsOption } from './titles/units.js'
import type { Cleanup, Prepare, TurnChange } from './types.js'

/** Each option as its check gives it. One whose default is `undefined` may also be that. */
type GivenSettings = {
  [Name in keyof typeof queueChecks]: ReturnType<typeof queueChecks[Name]> | (typeof queueDefaults[Name] & undefined)
}

export interface QueueSettings extends GivenSettings {
  /**
   * The titles of `titles`, or else of a `units` object, each under its folded form. This is unset if any title is
   * allowed.
   */
  known: Map<string, string> | undefined
  /** This is unset if the options have no rules. */
  rules: Rules | undefined
}

function perTitle (check: Check<number>): Check<(titleId: string) => number> {
  return (value, name) => {
    if (typeof value === 'function') return (titleId) => check(value(titleId), `${name}(${describe(titleId)})`)
    const fixed = check(value, name)
    return () => fixed
  }
}

const orOff = (check: Check<number>): Check<number> => (value, name) => value === false ? 0 : check(value, name)

/** Gives each title under its folded form. */
const titles: Check<Map<string, string>> = (value, name) => {
  if (!Array.isArray(value) || value.length === 0) return refuse(name, 'an array of at least one title ID', value)
  const known = new Map<string, string>()
  for (const item of value) addTitle(known, item, name)
  return known
}

const task = <Task>(value: unknown, name: string): Task | 'remote' => {
  if (value === 'remote') return value
  return typeof value === 'function' ? value as Task : refuse(name, 'a function or "remote"', value)
}

const orFalse = <Value>(check: Check<Value>): Check<Value | false> =>
  (value, name) => value !== false && check(value, name)

const capacity = integer({ max: 1_000_000_000 })

export const queueChecks = {
  hold: perTitle(longDuration()),
  maxHold: longDuration(),
  stopTimeout: longDuration({ zero: true }),
  prepare: task<Prepare>,
  prepareTimeout: duration(),
  attempts: integer(),
  /** With 0, failures never pause anything. */
  pauseAfterFailures: orOff(integer()),
  concurrency: integer(),
  ttl: duration(),
  titles,
  capacity: perTitle(capacity),
  /** With 0, a turn never goes idle. */
  idleTimeout: orOff(longDuration()),
  maxWaiters: integer({ infinite: true }),
  maxPerUser: integer({ infinite: true }),
  onChange: callback<(change: TurnChange) => unknown>(),
  units: unitsOption,
  // These are stored, and `false` turns off what another instance has turned on.
  cleanup: orFalse(task<Cleanup>),
  holderIdleTimeout: orFalse(longDuration()),
  cooldown: orFalse(longDuration()),
  history: orFalse(longDuration()),
  maxHistory: integer(),
  taskEstimate: duration({ zero: true })
}

const DEFAULT_HOLD = 60_000

const queueDefaults = {
  hold: () => DEFAULT_HOLD,
  maxHold: undefined,
  stopTimeout: 15_000,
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
  onChange: undefined,
  units: undefined,
  cleanup: undefined,
  holderIdleTimeout: undefined,
  cooldown: undefined,
  history: undefined,
  maxHistory: undefined,
  taskEstimate: 0
}

function rulesOf ({ cleanup, holderIdleTimeout, cooldown, history, maxHistory }: GivenSettings): Rules | undefined {
  const rules: Rules = { cleanup: cleanup && true, holderIdleTimeout, cooldown, history, maxHistory }
  const given = Object.entries(rules).filter(([, value]) => value !== undefined)
  return given.length === 0 ? undefined : Object.fromEntries(given)
}

/**
 * Gives the titles of `units` the spelling that they have in `titles`. Without `titles`, requests follow the spelling
 * of `units`.
 */
function withSpellings ({ titles: known, units }: GivenSettings): Pick<QueueSettings, 'units' | 'known'> {
  if (!(units instanceof Map)) return { units, known }
  const spellings = new Map(known)
  const spelt = new Map<string, UnitList>()
  for (const [given, list] of units) {
    const titleId = known === undefined ? given : known.get(foldCase(given))
    if (titleId === undefined) {
      throw new InvalidOption(`Option "units" has ${describe(given)}, which is not among "titles"`)
    }
    spellings.set(foldCase(titleId), titleId)
    spelt.set(titleId, list)
  }
  return { units: new Map(listsOf(spelt.keys(), (titleId) => spelt.get(titleId))), known: spellings }
}

export function readQueueOptions (options: { hold?: unknown } | undefined): QueueSettings {
  const settings = readOptions<GivenSettings>(options, queueChecks, queueDefaults)
  // A hold that depends on the title may be the longer one, and then just cannot be extended.
  if (settings.maxHold !== undefined && typeof options?.hold !== 'function' && settings.maxHold < settings.hold('')) {
    refuse('maxHold', `at least "hold", which is ${settings.hold('')} ms`, settings.maxHold)
  }
  return { ...settings, ...withSpellings(settings), rules: rulesOf(settings) }
}

export interface WaitSettings {
  wait: number
  signal: AbortSignal | undefined
}

export const requestChecks: Checks<{ idleTimeout: number, priority: number }> = {
  idleTimeout: queueChecks.idleTimeout,
  priority
}
export const watchChecks: Checks<Pick<WaitSettings, 'signal'>> = { signal: abortSignal }
export const waitChecks: Checks<WaitSettings> = { wait: duration({ zero: true, infinite: true }), signal: abortSignal }
export const runChecks: Checks<WaitSettings & { priority: number }> = { ...waitChecks, priority }
export const lineChecks: Checks<{ offset: number, limit: number }> = {
  offset: integer({ min: 0 }),
  limit: integer({ max: 1000 })
}

const MAX_REASON_LENGTH = 500

/** An ID is checked where it is used, since a bad one is `INVALID_ID`. */
const id: Check<unknown> = (value) => value

type Versioned = { ifVersion: number | undefined }

export const versionChecks: Checks<Versioned> = { ifVersion: integer({ min: 0 }) }
export const resumeChecks: Checks<Versioned & { titleId: unknown, unit: unknown }> = {
  ...versionChecks, titleId: id, unit: id
}
export const pauseChecks: Checks<Versioned & { titleId: unknown, unit: unknown, reason: string }> = {
  ...resumeChecks,
  reason (value, name) {
    if (typeof value === 'string' && value.length <= MAX_REASON_LENGTH) return value.trim().toWellFormed()
    return refuse(name, `text of up to ${MAX_REASON_LENGTH} characters`, value)
  }
}
export const configurationChecks: Checks<Versioned & { capacity: number | undefined, units: UnitList | undefined }> = {
  ...versionChecks,
  capacity,
  units: unitList
}
export const historyChecks: Checks<{ titleId: unknown, userId: unknown, before: string | undefined, limit: number }> = {
  titleId: id,
  userId: id,
  before (value, name) {
    const isId = typeof value === 'string' && /^\d{1,16}$/.test(value.trim())
    return isId ? value.trim() : refuse(name, 'the id of an event', value)
  },
  limit: lineChecks.limit
}
