import { describe, InvalidId } from './errors.js'
import { reportSlip } from './slips.js'

/** A non-empty string of up to 512 bytes. A safe integer counts as its decimal string. */
export type Key = string | number

const MAX_KEY_BYTES = 512

/** What a template string makes of a missing value, an object or a promise. */
const MISPRINT = /\b(undefined|null|NaN)\b|\[object (Object|Promise)]/

/** Gives the part of `key` that looks like a slip in a template string, if it has one. */
export function misprintIn (key: string): string | undefined {
  return MISPRINT.exec(key)?.[0]
}

/** Says why `text` cannot be stored as a key, or nothing if it can. */
export function keyFault (text: string): string | undefined {
  if (text === '') return 'must not be empty'
  // A UTF-16 unit is three bytes at most, so short keys need no counting.
  if (text.length * 3 > MAX_KEY_BYTES && (text.length > MAX_KEY_BYTES || Buffer.byteLength(text) > MAX_KEY_BYTES)) {
    return `must be at most ${MAX_KEY_BYTES} bytes`
  }
  // Every lone surrogate has the same UTF-8 form, so such keys would collide in Redis.
  return text.isWellFormed() ? undefined : 'must be well-formed Unicode'
}

/** Gives the string form of a key or ID, or throws `INVALID_ID` naming it as `name`. */
export function toKey (value: unknown, name: string): string {
  if (Number.isSafeInteger(value)) return String(value)
  if (typeof value !== 'string') {
    throw new InvalidId(`${name} must be a string or a safe integer, not ${describe(value)}`)
  }
  const fault = keyFault(value)
  if (fault !== undefined) throw new InvalidId(`${name} ${fault}`)
  const misprint = misprintIn(value)
  if (misprint !== undefined) {
    reportSlip(`${name} ${misprint}`, `${name} contains "${misprint}". If a value is missing from it, or was not `
    + 'awaited, then all callers share it.')
  }
  return value
}
