import type { FastifyRequest } from 'fastify'
import { BROKE_OFF, errorFor, type Fate, type Outcome, TOO_LARGE, unreplayable } from '../../core/dedupe/outcomes.js'
import { readResponse, type ResponseHeaders, writeResponse } from '../../core/dedupe/stored-response.js'
import type { RecordedResponse, Recording } from '../guard/response.js'
import { type Audience, type Conditions, conditionsOf, type Replay } from './conditions.js'
import type { BodySummary, RawBody } from './raw-body.js'

// Decides which parts of a recorded response are stored, and makes a replay from them.

interface Notes extends Pick<RecordedResponse, 'beforeHooks' | 'afterHooks'> {
  conditions?: Conditions | undefined
  /** The request's body, if the fingerprint has left that out. */
  upload?: BodySummary | undefined
  /** `resolve` sets this. */
  settled?: true
}

/** The request whose response is to be an outcome. */
export interface Source {
  request: FastifyRequest
  /** The response's headers when the guard let the request in. A duplicate has its own of those. */
  headersBefore: ResponseHeaders
  maxBytes: number
  /** This says whether a duplicate may come from another user. */
  audience: Audience
  upload: RawBody | undefined
}

/** Headers that belong to one caller or one connection, and so are not stored. */
const PER_CALLER = /^(set-cookie2?|access-control-.*|(x-)?ratelimit(-.*)?)$/
const PER_CONNECTION = /^(connection|keep-alive|proxy-connection|te|trailer|transfer-encoding|upgrade)$/

const WITHOUT_RESPONSE = {
  unrecorded: TOO_LARGE,
  bypassed: unreplayable('was written to a hijacked reply'),
  broken: BROKE_OFF
}

/** Gives `beforeHooks` for the stored `headers`. A value from before the guard is the first caller's, and left out. */
function beforeHooksOf (
  { beforeHooks }: RecordedResponse, headers: ResponseHeaders, beforeGuard: ResponseHeaders
): Notes['beforeHooks'] {
  if (beforeHooks === undefined) return undefined
  const stored = Object.entries(beforeHooks).filter(([name]) => name in headers)
  if (stored.length === 0) return undefined
  return Object.fromEntries(stored.map(([name, value]) => [name, value === beforeGuard[name] ? null : value]))
}

export function encodeResponse (recording: Recording, source: Source, fate: Fate): Outcome {
  const { request, headersBefore, maxBytes } = source
  if (typeof recording === 'string') return WITHOUT_RESPONSE[recording]
  const { statusCode, afterHooks, body } = recording
  if (Buffer.byteLength(body ?? '') > maxBytes) return TOO_LARGE

  const headers: ResponseHeaders = {}
  for (const name in recording.headers) {
    const value = recording.headers[name]
    const setAfterGuard = value !== headersBefore[name] || name === 'content-type'
    if (setAfterGuard && !PER_CALLER.test(name) && !PER_CONNECTION.test(name)) headers[name] = value
  }
  const conditions = conditionsOf(request, recording, fate, source.audience)
  const upload = source.upload?.summary
  const beforeHooks = beforeHooksOf(recording, headers, headersBefore)
  const hasNotes = (conditions ?? beforeHooks ?? afterHooks ?? upload) !== undefined
  const notes = hasNotes ? { conditions, beforeHooks, afterHooks, upload } : undefined
  return writeResponse<Notes>({ statusCode, headers, body, notes })
}

/** Gives the response in `outcome`, marked as a replay, or throws why there is none. */
export function decodeResponse (outcome: Outcome): Replay & Pick<Notes, 'upload'> {
  const stored = readResponse<Notes>(outcome)
  if (stored === undefined) throw errorFor(outcome)
  const { statusCode, headers, body, notes = {} } = stored
  const { conditions, upload, settled, ...hooks } = notes
  headers['idempotent-replayed'] = 'true'
  return { response: { statusCode, headers, ...hooks, body }, conditions, upload, settled }
}
