import { deserialize, serialize } from 'node:v8'
import { type CoordinationErrorClass, errorCodes } from '../common/errors.js'
import { isRecord } from '../common/options.js'
import { type Ending, errorFor, type Outcome, OutcomeKind, TOO_LARGE, UNREADABLE, unreplayable } from './outcomes.js'

// Turns what the function of a `run` returned or threw into an outcome, and back.

interface ErrorFields {
  name: string
  message: string
  code?: unknown
  statusCode?: unknown
}

/** JavaScript can throw anything, and a value that is not an Error is copied as it is. */
type Thrown = { fields: ErrorFields } | { value: unknown }

const ownErrors = new Map<unknown, CoordinationErrorClass>(Object.entries(errorCodes))

function encode (kind: string, value: unknown, maxBytes: number): Outcome {
  try {
    const bytes = serialize(value)
    return bytes.length > maxBytes ? TOO_LARGE : kind + bytes.toString('base64')
  } catch {
    return unreplayable('holds something that cannot be copied, such as a function')
  }
}

function decode (outcome: Outcome): unknown {
  try {
    return deserialize(Buffer.from(outcome.slice(1), 'base64'))
  } catch {
    throw errorFor(UNREADABLE)
  }
}

function fieldsOf ({ name, message, code, statusCode }: ErrorFields): ErrorFields {
  return { name, message, ...code !== undefined && { code }, ...statusCode !== undefined && { statusCode } }
}

export function encodeValue (value: unknown, maxBytes: number): Outcome {
  return encode(OutcomeKind.value, value, maxBytes)
}

export function valueEnding (value: unknown, maxBytes: number): Ending {
  return { encode: () => encodeValue(value, maxBytes), failed: false, statusCode: undefined }
}

export function errorEnding (error: unknown, maxBytes: number, callerLeft: boolean): Ending {
  const thrown: Thrown = error instanceof Error ? { fields: fieldsOf(error) } : { value: error }
  const statusCode = isRecord(error) ? error.statusCode : undefined
  return { encode: () => encode(OutcomeKind.error, thrown, maxBytes), failed: true, statusCode, error, callerLeft }
}

/** Gives a fresh copy of the value in `outcome`, or throws a fresh copy of its error. */
export function valueOf (outcome: Outcome): unknown {
  if (outcome.startsWith(OutcomeKind.value)) return decode(outcome)
  if (!outcome.startsWith(OutcomeKind.error)) throw errorFor(outcome)
  const thrown = decode(outcome) as Thrown
  if ('value' in thrown) throw thrown.value
  const Class = ownErrors.get(thrown.fields.code) ?? Error
  throw Object.assign(new Class(thrown.fields.message), thrown.fields)
}
