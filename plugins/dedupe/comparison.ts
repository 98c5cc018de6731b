import { hash } from 'node:crypto'
import type { FastifyRequest } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import { NO_DIGEST, withExact } from '../../core/dedupe/fingerprints.js'
import { type Findings, fingerprintOf } from './fingerprint.js'
import { digitsOf } from './large-numbers.js'
import { announcesBody, RawBody } from './raw-body.js'

/** How a request is told from another with the same ID. */
export interface Comparison {
  fingerprint: string
  /** Set if the fingerprint leaves the body out. Its bytes are then compared before a response is replayed. */
  upload?: RawBody
}

function pathOf (url: string): string {
  const queryStart = url.indexOf('?')
  return queryStart === -1 ? url : url.slice(0, queryStart)
}

/**
 * Gives the headers that say what a body of bytes or text is, and where it belongs. The body itself does not say that.
 */
function labelsOf ({ headers }: FastifyRequest): unknown[] {
  return [headers['content-type']?.split(';')[0]?.trim().toLowerCase(), headers['content-range']]
}

function refine (digest: string, details: unknown[]): string {
  return withExact(digest, hash('sha256', JSON.stringify(details), 'base64url'))
}

/** Compares requests by what the app's `fingerprint` function gave for each. */
export function compareBy (request: FastifyRequest, value: unknown): Comparison {
  const findings: Findings = { buffers: 0 }
  const digest = fingerprintOf(value, findings)
  if (digest === undefined) {
    throw new InvalidOption('Option "fingerprint" gave a stream, a function or a cycle, which cannot be compared. '
      + 'Give plain data, or leave the option out to compare the path, the query and the body.')
  }
  const { largeNumbers } = findings
  if (largeNumbers === undefined) return { fingerprint: digest }
  return { fingerprint: refine(digest, [digest, digitsOf(request, largeNumbers)]) }
}

/** Compares requests by their path, query and body. */
export function compareByContent (request: FastifyRequest): Comparison {
  const { url, query, body } = request
  const path = pathOf(url)
  const findings: Findings = { buffers: 0 }
  const isUnparsed = body === undefined && announcesBody(request)
  const digest = isUnparsed ? undefined : fingerprintOf([path, query, body], findings)
  const details: unknown[] = []
  // `rewriteUrl` may have taken a part such as the tenant out of the path.
  if ('originalUrl' in request.raw) details.push(pathOf(request.originalUrl))
  const isMultipart = /^multipart\//i.test(request.headers['content-type'] ?? '')
  // `onFile` may have stored a file elsewhere, and then its bytes are not in the body.
  const lacksFiles = isMultipart && (RawBody.of(request)?.files ?? Infinity) > findings.buffers

  if (digest === undefined || lacksFiles) {
    const upload = RawBody.of(request)
    if (upload === undefined) {
      throw new InvalidOption('The body of this request was read before its guard could compare it. Declare the route '
        + 'after the plugin has loaded, with the guard in its options, or set option "fingerprint".')
    }
    const target = [path, fingerprintOf(query), url.match(/\d{16,}/g)?.sort()]
    return { fingerprint: refine(digest ?? NO_DIGEST, [...target, ...details, ...labelsOf(request)]), upload }
  }
  if (isMultipart || typeof body === 'string' || body instanceof Uint8Array) details.push(labelsOf(request))
  if (findings.largeNumbers !== undefined) details.push(digitsOf(request, findings.largeNumbers))
  return { fingerprint: details.length === 0 ? digest : refine(digest, [digest, ...details]) }
}
