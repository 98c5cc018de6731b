import { describe, InvalidOption } from './errors.js'
import { keyFault } from './keys.js'
import type { Logger } from './logger.js'

/** Gives an option's value in the form that the code uses, or throws `INVALID_OPTION` naming it. */
export type Check<T> = (value: unknown, name: string) => T

/** One check for each member of `Settings`. */
export type Checks<Settings> = { [Name in keyof Settings]-?: Check<Settings[Name]> }

/** Throws the `INVALID_OPTION` that says what the option `name` must be. */
export function refuse (name: string, expected: string, value: unknown): never {
  // A URL that was put in the wrong option may hold a password.
  const shown = typeof value === 'string' ? value.slice(0, 2000).replace(/:\/\/.*@/s, '://…@') : value
  throw new InvalidOption(`Option "${name}" must be ${expected}, not ${describe(shown)}`)
}

export function isRecord (value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/**
 * Lays checked options over `defaults`. An `undefined` value counts as left out, and an unknown name throws.
 * A member without a default is required: its check is called with `undefined`. Errors put `path` before a name.
 */
export function readOptions<Settings extends object> (
  given: unknown, checks: Checks<Settings>, defaults: NoInfer<Partial<Settings>>, path = ''
): Settings {
  if (given !== undefined && !isRecord(given)) {
    throw new InvalidOption(`Options must be an object, not ${describe(given)}`)
  }
  const settings = { ...defaults }
  for (const name in given) {
    if (!isNameOf(checks, name)) throw new InvalidOption(unknownName(path + name, checks))
    if (given[name] !== undefined) settings[name] = checks[name](given[name], path + name)
  }
  for (const name in checks) {
    if (!(name in settings)) settings[name] = checks[name](undefined, path + name)
  }
  return settings as Settings
}

/** One feature's options inside the suite's. This checks their names, and leaves the values to the feature. */
export function nested<Options> (checks: object): Check<Options> {
  return (value, name) => {
    if (!isRecord(value)) refuse(name, 'an object', value)
    const unknown = Object.keys(value).find((key) => !Object.hasOwn(checks, key))
    if (unknown !== undefined) throw new InvalidOption(unknownName(unknown, checks))
    return value as Options
  }
}

/** Throws unless the work that is passed to `run` or `lead` is a function. */
export function assertFunction (fn: unknown): void {
  if (typeof fn !== 'function') throw new InvalidOption(`The work must be a function, not ${describe(fn)}`)
}

function isNameOf<T extends object> (checks: T, name: string): name is keyof T & string {
  return Object.hasOwn(checks, name)
}

/** The message for an option that `checks` does not have. */
function unknownName (name: string, checks: object): string {
  return `Unknown option ${describe(name)}; the options are: ${Object.keys(checks).join(', ') || 'none'}`
}

export const boolean: Check<boolean> = (value, name) =>
  typeof value === 'boolean' ? value : refuse(name, 'true or false', value)

export const abortSignal: Check<AbortSignal> = (value, name) =>
  value instanceof AbortSignal ? value : refuse(name, 'an AbortSignal', value)

function isLogger (value: unknown): value is Logger {
  return isRecord(value) && typeof value.warn === 'function' && typeof value.error === 'function'
}

export const logger: Check<Logger> = (value, name) =>
  isLogger(value) ? value : refuse(name, 'a logger with the methods warn and error', value)

/** Checks text that must stay within the limits of a key. */
export const label: Check<string> = (value, name) => {
  if (typeof value === 'string' && keyFault(value) === undefined) return value
  return refuse(name, 'a non-empty string of up to 512 bytes', value)
}

export function integer ({ min = 1, max = Number.MAX_SAFE_INTEGER, infinite = false } = {}): Check<number> {
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`
  const expected = `an integer ${range}${infinite ? ' or Infinity' : ''}`
  return (value, name) => {
    if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value
    return infinite && value === Infinity ? Infinity : refuse(name, expected, value)
  }
}

/** The HTTP status of a refusal. */
export const errorStatus = integer({ min: 400, max: 599 })

/** Waiters with a higher priority are served first. */
export const priority = integer({ min: -1000, max: 1000 })

export function oneOf<const T> (...choices: T[]): Check<T> {
  const expected = choices.map(describe).join(' or ')
  return (value, name) => choices.find((choice) => choice === value) ?? refuse(name, expected, value)
}

/** Checks that an option is a function. Its signature is taken on trust. */
export function callback<F extends (...args: never[]) => unknown> (): Check<F> {
  return (value, name) => typeof value === 'function' ? value as F : refuse(name, 'a function', value)
}

/**
 * Checks an option that is a value, or a function that gives one. Either way the result is a function whose answer is
 * checked.
 */
export function valueOrCallback<Input, T> (check: Check<T>): Check<(input: Input) => T | Promise<T>> {
  return (value, name) => {
    if (typeof value !== 'function') {
      const fixed = check(value, name)
      return () => fixed
    }
    return (input) => {
      const answer: unknown = value(input)
      return answer instanceof Promise ? answer.then((settled) => check(settled, name)) : check(answer, name)
    }
  }
}
