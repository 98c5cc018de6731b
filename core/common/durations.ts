import { parse } from '@lukeed/ms'
import { InvalidOption } from './errors.js'
import { type Check, refuse } from './options.js'
import { reportSlip } from './slips.js'

/** Milliseconds, or a string such as `'500ms'`, `'60s'` or `'5 minutes'`. */
export type Duration = number | string

/** Keeps every deadline within the 14 digits that Lua prints exactly. */
export const LONGEST = 100 * 365.25 * 24 * 60 * 60 * 1000

/** The longest delay that a timer holds, which is almost 25 days. With a longer one it fires at once. */
export const LONGEST_TIMER = 2 ** 31 - 1

const UNITS = [
  'ms|msecs?|milliseconds?', 's|secs?|seconds?', 'm|mins?|minutes?', 'h|hrs?|hours?', 'd|days?', 'w|wks?|weeks?',
  'y|yrs?|years?'
]

/** Matches a number with one unit or none. */
const ONE_AMOUNT = new RegExp(`^(\\d*\\.?\\d+) *(${UNITS.join('|')})?$`, 'i')

/** The ways to write a month. A capital M alone is a month to some libraries, and a minute to others. */
const MONTHS = /^P?(\d*\.?\d+) *(M|[Mm][Oo][A-Za-z]*|[Mm][Tt][Hh][Ss]?)$/

function toMilliseconds (value: unknown, name: string): number {
  if (typeof value === 'number') return value
  if (typeof value !== 'string' || value.length >= 100) return NaN
  const text = value.trim()
  const [, amount, unit] = MONTHS.exec(text) ?? []
  if (amount !== undefined) refuseMonths(name, text, unit === 'M' ? amount : undefined)
  // The parser alone reads '5ms30s' or '1mh' as something, and '0s' as nothing.
  return ONE_AMOUNT.test(text) ? parse(text) ?? 0 : NaN
}

function refuseMonths (name: string, text: string, minutes: string | undefined): never {
  const fault = minutes === undefined
    ? 'but months differ in length.'
    : `which could mean minutes or months. For minutes, write "${minutes}m".`
  throw new InvalidOption(`Option "${name}" is "${text}", ${fault} For a month, write "30d", or give a quota a `
    + 'calendar month with { algorithm: "calendar", period: "month" }.')
}

/** Checks a duration and gives it in whole milliseconds. Zero and `Infinity` pass only where allowed. */
export function duration ({ zero = false, infinite = false } = {}): Check<number> {
  const range = `${zero ? 'from' : 'above'} 0 up to 100 years${infinite ? ' or Infinity' : ''}`
  const expected = `a duration ${range}, such as 500 or '60s'`
  return (value, name) => {
    const ms = toMilliseconds(value, name)
    const fits = (ms > 0 && ms <= LONGEST) || (zero && ms === 0) || (infinite && ms === Infinity)
    // The small step down keeps float noise, as in 1.1 * 1000, from adding a millisecond.
    return fits ? Math.max(Math.ceil(ms - 1e-6), Math.sign(ms)) : refuse(name, expected, value)
  }
}

/** Whether a number is one that people write for seconds, as 30, 900 and 86400 are, and rarely for milliseconds. */
const looksLikeSeconds = (value: number): boolean =>
  value > 0 && value % 500 !== 0 && value <= 2_592_000 && (value <= 60 || value % 60 === 0)

/** As `duration`, for something that usually lasts seconds or longer. Other libraries take such options in seconds. */
export function longDuration (allowed?: Parameters<typeof duration>[0]): Check<number> {
  const check = duration(allowed)
  return (value, name) => {
    const ms = check(value, name)
    // An environment variable gives its number as a string.
    if (looksLikeSeconds(Number(value))) {
      // The name of a limit or a title may be a part of `name`, and there can be any number of those.
      const option = /^\w+(?=\()|\w+$/.exec(name)?.[0] ?? ''
      reportSlip(option, `option "${name}" is ${ms} milliseconds. For seconds write '${ms}s', or else write '${ms}ms'.`)
    }
    return ms
  }
}
