import type { FastifyRequest } from 'fastify'
import type { RecordedResponse, Recording, ResponseHeaders } from '../guard/response.js'
import { type Conditions, conditionsOf } from './fit.js'
import { errorFor, type Fate, Kind, TOO_LARGE, unreplayable } from '../../core/dedupe/outcomes.js'

type Form = 'text' | 'base64' | 'none' | 'unsent'
type Head = [statusCode: number, headers: ResponseHeaders, body: Form, notes?: Notes]

/** Stored only for a response that has any. The first release ignores them, and stored none. */
interface Notes extends Pick<RecordedResponse, 'beforeHooks'> {
  conditions?: Conditions | undefined
}

/** The request whose response is to be an outcome. */
interface Source {
  request: FastifyRequest
  /** The response's headers when the guard let the request in. A duplicate has its own of those. */
  headersBefore: ResponseHeaders
  maxBytes: number
}

/** Headers that belong to one caller or one connection. */
const PERSONAL = /^(set-cookie2?|access-control-.*|(x-)?ratelimit(-.*)?|connection|keep-alive|proxy-connection|te|trailer|transfer-encoding|upgrade)$/

const WITHOUT_RESPONSE = {
  unrecorded: TOO_LARGE,
  bypassed: unreplayable('was written to a hijacked reply'),
  broken: unreplayable('broke off')
}

function formOf (body: RecordedResponse['body']): Form {
  if (body === undefined) return 'none'
  if (body === null) return 'unsent'
  return typeof body === 'string' ? 'text' : 'base64'
}

function bodyOf (form: Form, text: string): RecordedResponse['body'] {
  if (form === 'none') return undefined
  if (form === 'unsent') return null
  return form === 'text' ? text : Buffer.from(text, form)
}

/** For the stored `headers` only. What was there before the guard was the first caller's own. */
function beforeHooksOf (
  { beforeHooks }: RecordedResponse, headers: ResponseHeaders, beforeGuard: ResponseHeaders
): Notes['beforeHooks'] {
  if (beforeHooks === undefined) return undefined
  const stored = Object.entries(beforeHooks).filter(([name]) => name in headers)
  if (stored.length === 0) return undefined
  return Object.fromEntries(stored.map(([name, value]) => [name, value === beforeGuard[name] ? null : value]))
}

/** The outcome for a response: a line of JSON, then the body. */
export function encodeResponse (recording: Recording, { request, headersBefore, maxBytes }: Source, fate: Fate): string {
  if (typeof recording === 'string') return WITHOUT_RESPONSE[recording]
  const { statusCode, body } = recording
  if (Buffer.byteLength(body ?? '') > maxBytes) return TOO_LARGE

  const headers: ResponseHeaders = {}
  for (const name in recording.headers) {
    const value = recording.headers[name]
    if ((value !== headersBefore[name] || name === 'content-type') && !PERSONAL.test(name)) headers[name] = value
  }
  const head: Head = [statusCode, headers, formOf(body)]
  const conditions = conditionsOf(request, recording, fate)
  const beforeHooks = beforeHooksOf(recording, headers, headersBefore)
  if (conditions !== undefined || beforeHooks !== undefined) head.push({ conditions, beforeHooks })
  const text = typeof body === 'string' ? body.toWellFormed() : body?.toString('base64') ?? ''
  return `${Kind.response}${JSON.stringify(head)}\n${text}`
}

/** Gives the response in `outcome`, marked as a replay, or throws why there is none. */
export function responseOf (outcome: string): { response: RecordedResponse, conditions: Conditions | undefined } {
  if (!outcome.startsWith(Kind.response)) throw errorFor(outcome)
  const headEnd = outcome.indexOf('\n')
  const [statusCode, headers, form, { conditions, beforeHooks } = {}] = JSON.parse(outcome.slice(1, headEnd)) as Head
  const text = outcome.slice(headEnd + 1)
  headers['idempotent-replayed'] = 'true'
  return { response: { statusCode, headers, beforeHooks, body: bodyOf(form, text) }, conditions }
}
