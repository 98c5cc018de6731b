import { duration, longDuration, LONGEST } from '../common/durations.js'
import { describe, InvalidOption } from '../common/errors.js'
import { keyFault } from '../common/keys.js'
import {
  abortSignal, type Check, type Checks, integer, isRecord, oneOf, priority, readOptions, refuse
} from '../common/options.js'
import { type Algorithm, type BlockEnd, type Limit, nameBudget } from './backend.js'
import { Calendar } from './calendar.js'

const MAX_LIMITS = 16

/** The members of one limit, as far as they were given. */
export type LimitSettings = { [Name in keyof typeof limitChecks]: ReturnType<typeof limitChecks[Name]> | undefined }

/** With no `share`, an instance's share follows from the number of instances. */
export type FallbackSetting = { share: number | undefined } | false

interface Behaviour {
  wait: number
  signal: AbortSignal | undefined
  priority: number
  blockFor: number
  fallback: FallbackSetting
}

interface TakeSettings extends LimitSettings, Behaviour {
  limits: Limit[] | undefined
}

export const amount = integer({ min: 0 })

export const limitChecks = {
  limit: amount,
  cost: amount,
  algorithm: oneOf('fixed', 'sliding', 'bucket', 'calendar'),
  window: longDuration(),
  burst: integer(),
  period: oneOf('hour', 'day', 'week', 'month', 'year'),
  timeZone: (value, name) => typeof value === 'string' ? value : refuse(name, 'the name of a time zone', value),
  anchor (value, name) {
    if (value === null || value instanceof Date || typeof value === 'string') return value ?? undefined
    return refuse(name, 'a Date or an ISO 8601 date', value)
  }
} satisfies Record<string, Check<unknown>>

/** Which members are required depends on the algorithm, so none has a default yet. */
export const NO_LIMIT: LimitSettings = {
  limit: undefined,
  cost: undefined,
  algorithm: undefined,
  window: undefined,
  burst: undefined,
  period: undefined,
  timeZone: undefined,
  anchor: undefined
}

const MEMBERS = Object.keys(NO_LIMIT) as (keyof LimitSettings)[]

const NOT_FOR: Record<Algorithm, (keyof LimitSettings)[]> = {
  fixed: ['burst', 'period', 'timeZone', 'anchor'],
  sliding: ['burst', 'period', 'timeZone', 'anchor'],
  bucket: ['period', 'timeZone', 'anchor'],
  calendar: ['burst', 'window']
}

/** Checks that the members go together. `name` is the limit's name in `limits`. */
export function toLimit (settings: LimitSettings, name?: string): Limit {
  const { algorithm = 'fixed', cost = 1, burst, timeZone = 'UTC' } = settings
  const path = name === undefined ? '' : `limits.${name}.`
  for (const member of NOT_FOR[algorithm]) {
    if (settings[member] === undefined) continue
    const needed = member === 'burst' ? 'bucket' : 'calendar'
    const home = member === 'window' ? 'A calendar has a "period"' : `It needs algorithm "${needed}"`
    throw new InvalidOption(`Option "${path}${member}" does not apply to the algorithm "${algorithm}". ${home}.`)
  }

  const limit = amount(settings.limit, `${path}limit`)
  const timing = algorithm === 'calendar'
    ? Calendar.of(limitChecks.period(settings.period, `${path}period`), timeZone, settings.anchor, path)
    : settings.window ?? limitChecks.window(undefined, `${path}window`)
  const budget = nameBudget(algorithm, timing, name)
  // A bucket that never refills would lend its burst for good.
  return { name, algorithm, budget, cost, limit, capacity: limit === 0 ? 0 : burst ?? limit, timing }
}

/** Checks `limits`. A limit that is `undefined` counts as left out. */
export const namedLimits: Check<Limit[]> = (value, option) => {
  if (!isRecord(value)) refuse(option, 'an object with a limit under each name', value)
  // A plan may inherit limits from another, as options may.
  const names: string[] = []
  for (const name in value) if (value[name] !== undefined) names.push(name)
  if (names.length === 0 || names.length > MAX_LIMITS) {
    throw new InvalidOption(`Option "${option}" must have 1 to ${MAX_LIMITS} limits, not ${names.length}`)
  }
  return names.map((name) => {
    const fault = keyFault(name)
    if (fault !== undefined) throw new InvalidOption(`The name ${describe(name)} in option "${option}" ${fault}`)
    const path = `${option}.${name}`
    if (!isRecord(value[name])) refuse(path, 'a limit, such as { limit: 100, window: "1m" }', value[name])
    return toLimit(readOptions(value[name], limitChecks, NO_LIMIT, `${path}.`), name)
  })
}

/** Throws if the options that have `limits` also have a member of a single limit. */
export function assertOnlyNamed (settings: Record<keyof LimitSettings, unknown>): void {
  const stray = MEMBERS.find((member) => settings[member] !== undefined)
  if (stray === undefined) return
  throw new InvalidOption(`Option "${stray}" cannot go with "limits", where each limit has its own`)
}

const share: Check<number | undefined> = (value, name) =>
  typeof value === 'number' && value >= 0 && value <= 1 ? value : refuse(name, 'a number from 0 to 1', value)

const fallback: Check<FallbackSetting> = (value, name) => {
  if (typeof value === 'boolean') return value && { share: undefined }
  if (!isRecord(value)) refuse(name, 'true, false or { share }', value)
  return readOptions(value, { share }, { share: undefined }, `${name}.`)
}

/** The options that `take` and the guard have in common, apart from the limits. */
export const behaviourChecks = { wait: duration({ zero: true, infinite: true }), blockFor: longDuration(), fallback }
export const behaviourDefaults = { wait: 0, blockFor: 0, fallback: false } as const

const takeChecks: Checks<TakeSettings> = {
  ...limitChecks, limits: namedLimits, ...behaviourChecks, signal: abortSignal, priority
}
const takeDefaults: TakeSettings = {
  ...NO_LIMIT, limits: undefined, ...behaviourDefaults, signal: undefined, priority: 0
}

function limitsIn (settings: TakeSettings): Limit[] {
  if (settings.limits === undefined) return [toLimit(settings)]
  assertOnlyNamed(settings)
  return settings.limits
}

export function readTakeOptions (options: unknown): Behaviour & { limits: Limit[] } {
  const settings = readOptions(options, takeChecks, takeDefaults)
  const { wait, signal, priority, blockFor, fallback } = settings
  return { limits: limitsIn(settings), wait, signal, priority, blockFor, fallback }
}

const blockLength = duration({ zero: true })

const blockChecks: Checks<{ for: number | undefined, until: number | undefined }> = {
  for (value, name) {
    if (typeof value !== 'number') return blockLength(value, name)
    if (value >= 1e12 && value < Infinity) refuse(name, 'a length of time; a moment belongs in "until"', value)
    // A length that was computed from a date may have run out by now.
    return blockLength(Math.max(0, value), name)
  },
  until (value, name) {
    // Providers send their reset times in epoch seconds, which as milliseconds lie in 1970.
    if (typeof value === 'number' && value >= 1e9 && value < 1e11) refuse(name, 'milliseconds, and not seconds', value)
    const time = value instanceof Date ? value.getTime() : value
    if (typeof time === 'number' && time <= Date.now() + LONGEST) return Math.max(0, Math.ceil(time))
    return refuse(name, 'a Date or epoch milliseconds, within 100 years', value instanceof Date ? time : value)
  }
}

export function readBlockOptions (options: unknown): BlockEnd {
  const { for: length, until } = readOptions(options, blockChecks, { for: undefined, until: undefined })
  if (length !== undefined && until === undefined) return { for: length }
  if (until !== undefined && length === undefined) return { until }
  throw new InvalidOption('A block needs exactly one of the options "for" and "until", as in { for: "15m" }')
}

/** What a `peek` without a timing asks for: the key's one unnamed budget, of this algorithm if one is given. */
export interface UnnamedLimit {
  readonly limit: number
  readonly algorithm: Algorithm | undefined
}

/** All the options of `take` are accepted, so that one object can serve both methods. */
export function readPeekOptions (options: unknown): Limit[] | UnnamedLimit {
  const settings = readOptions(options, takeChecks, takeDefaults)
  const { limits, window, burst, period, timeZone, anchor, limit, algorithm } = settings
  if ((limits ?? window ?? burst ?? period ?? timeZone ?? anchor) !== undefined) return limitsIn(settings)
  return { limit: amount(limit, 'limit'), algorithm }
}

/** Refuses what looks like a choice of limits after the key. An index passes, so that `map` can call `reset`. */
export function assertWholeReset (choice: unknown): void {
  if (choice === undefined || typeof choice === 'number') return
  throw new InvalidOption('reset() forgets every limit of the key, and takes nothing after the key')
}

/** Checks the real costs for `settle`, and gives one for each limit. A limit that is not named keeps its `latest`. */
export function readActualCosts (
  actual: unknown, limits: readonly Limit[], option: string, latest: readonly number[] = []
): number[] {
  if (!isRecord(actual) && limits.length === 1) return [amount(actual, option)]
  if (limits[0]?.name === undefined) refuse(option, 'a number, since the limit has no name', actual)
  const names = limits.map(({ name }) => describe(name)).join(', ')
  if (!isRecord(actual) || hidesItsMembers(actual)) {
    refuse(option, `a plain object with the costs by name (${names})`, actual)
  }

  const costs = new Map<string | undefined, unknown>(Object.entries(actual))
  const unknown = Object.keys(actual).find((given) => !limits.some(({ name }) => name === given))
  if (unknown !== undefined) {
    throw new InvalidOption(`Option "${option}" has the unknown limit ${describe(unknown)}; the limits are: ${names}`)
  }
  return limits.map(({ name, cost }, index) => {
    return costs.has(name) ? amount(costs.get(name), `${option}.${name}`) : latest[index] ?? cost
  })
}

/** A `Map`, or a promise that was not awaited, would read as an object that names no limit. */
function hidesItsMembers (value: object): boolean {
  return Symbol.toStringTag in value
}

/** Refuses an amount as the argument of `refund`. Anything else passes, so that it can be a listener or a `catch`. */
export function assertWholeRefund (part: unknown, limits: readonly Limit[]): void {
  const hasCost = ({ name }: Limit): boolean => name !== undefined && isRecord(part) && typeof part[name] === 'number'
  if (typeof part !== 'number' && (part instanceof Error || !limits.some(hasCost))) return
  throw new InvalidOption('refund() gives the whole use back, and takes no amount. Call settle() with the real cost.')
}
