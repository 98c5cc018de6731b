import { InvalidOption } from '../common/errors.js'
import { type Check, type Checks, integer, isRecord, readOptions, refuse } from '../common/options.js'
import type { Outcome } from './outcomes.js'
import { writeResponse } from './stored-response.js'

// Checks the response that an operator gives to `resolve`.

type Headers = Record<string, string | string[]>

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/
const HEADER_VALUE = /^[\t\x20-\x7e\x80-\xff]*$/
/** These describe one transfer of a body, and are set anew for each. */
const PER_TRANSFER = new Set(['content-length', 'transfer-encoding', 'connection'])

const headers: Check<Headers> = (value, name) => {
  if (!isRecord(value) || Symbol.iterator in value) return refuse(name, 'a plain object', value)
  return Object.fromEntries(Object.entries(value).flatMap(([header, given]) => {
    if (!HEADER_NAME.test(header)) refuse(name, 'an object whose members are names of headers', header)
    const texts = [given].flat().map((one) => {
      const isValid = ['string', 'number'].includes(typeof one) && HEADER_VALUE.test(String(one))
      return isValid ? String(one) : refuse(`${name}.${header}`, 'text that a header can hold', one)
    })
    const lowerCase = header.toLowerCase()
    return PER_TRANSFER.has(lowerCase) ? [] : [[lowerCase, Array.isArray(given) ? texts : texts.join()]]
  }))
}

const responseChecks: Checks<{ statusCode: number, headers: Headers, body: unknown }> = {
  statusCode: integer({ min: 200, max: 599 }),
  headers,
  body: (value) => value
}

/** Gives the body that Fastify would send for `given`, and its content type. */
function serialize (given: unknown): { body?: string | Buffer, type?: string } {
  if (given === undefined) return {}
  if (typeof given === 'string') return { body: given, type: 'text/plain; charset=utf-8' }
  if (given instanceof Uint8Array) return { body: Buffer.from(given), type: 'application/octet-stream' }
  try {
    return { body: JSON.stringify(given).toString(), type: 'application/json; charset=utf-8' }
  } catch (cause) {
    throw new InvalidOption('Option "response.body" must be text, bytes or JSON', { cause })
  }
}

export function responseOutcome (response: unknown, maxBytes: number): Outcome {
  if (!isRecord(response)) refuse('response', 'an object with a statusCode and a body', response)
  const given = readOptions(response, responseChecks, { headers: {}, body: undefined }, 'response.')
  const { body, type } = serialize(given.body)
  if (Buffer.byteLength(body ?? '') > maxBytes) {
    throw new InvalidOption(`Option "response.body" is larger than maxBytes, which is ${maxBytes}`)
  }
  const allHeaders = { ...type !== undefined && { 'content-type': type }, ...given.headers }
  return writeResponse({ statusCode: given.statusCode, headers: allHeaders, body, notes: { settled: true } })
}
