import type { FastifyRequest } from 'fastify'
import { InvalidId } from '../../core/common/errors.js'
import { type Findings, fingerprintOf, largeNumberIn } from './fingerprint.js'
import { announcesBody, RawBody } from './raw-body.js'

// A parser rounds an integer beyond 2^53, and a validator may then turn it into a string. Neighbouring IDs look the
// same after that, and only the text of the request still has their digits.

/** A long integer in a request's text, with the name of its member or parameter if that stands right before it. */
const SENT = /(?<=(?:([^"\\?&]{0,64})(?:"\s{0,8}:\s{0,8}"?|=)-?)?)\d{16,}/g
const PRINTED = /\d(?:\.\d+)?e\+\d+|\d{16,}/g

function sentIn (request: FastifyRequest): [name: string, digits: string][] {
  const text = `${request.url} ${request.raw.rawHeaders?.join(' ')} ${RawBody.of(request)?.text ?? ''}`
  return Array.from(text.matchAll(SENT), ([digits, name = '']) => [name, digits])
}

/** The digits that were sent for each of `numbers`, in an order that does not depend on that of their members. */
export function digitsOf (request: FastifyRequest, numbers: ReadonlySet<number>): string[][] {
  const sent = sentIn(request).filter(([, digits]) => numbers.has(Number(digits)))
  return sent.sort(([a], [b]) => a < b ? -1 : Number(a > b))
}

function wasParsed ({ body, query, params, headers }: FastifyRequest, number: number): boolean {
  const findings: Findings = { buffers: 0 }
  for (const part of [body, query, params, headers]) fingerprintOf(part, findings)
  return findings.largeNumbers?.has(number) === true
}

/** Refuses an ID or a scope that was made from a number of the request after that had been rounded. */
export function assertNotRounded (request: FastifyRequest, key: string, name: string): void {
  for (const printed of key.match(PRINTED) ?? []) {
    const number = largeNumberIn(printed)
    if (number === undefined || !wasParsed(request, number)) continue
    if (announcesBody(request) && RawBody.of(request) === undefined) {
      throw new InvalidId(`${name} may be a number that was rounded, and the guard could not see the body as it was `
        + 'sent. Declare the route after the plugin has loaded, with the guard in its options.')
    }
    const sent = sentIn(request).map(([, digits]) => digits)
    if (sent.includes(printed) || !sent.some((digits) => Number(digits) === number)) continue
    throw new InvalidId(`${name} comes from a number beyond 2^53, which was rounded when the request was parsed. `
      + 'Send it as a string, or parse it without loss.')
  }
}
