import type { RecordedResponse, Recording, ResponseHeaders } from '../core/guard/response.js'
import { errorFor, Kind, TOO_LARGE, unreplayable } from './outcomes.js'

type Form = 'text' | 'base64' | 'none' | 'unsent'
type Head = [statusCode: number, headers: ResponseHeaders, body: Form]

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

/** The outcome for a response: a line of JSON, then the body. Headers that are as in `before` are left out. */
export function encodeResponse (recording: Recording, before: ResponseHeaders, maxBytes: number): string {
  if (typeof recording === 'string') return WITHOUT_RESPONSE[recording]
  const { statusCode, body } = recording
  if (Buffer.byteLength(body ?? '') > maxBytes) return TOO_LARGE

  const headers: ResponseHeaders = {}
  for (const name in recording.headers) {
    const value = recording.headers[name]
    if ((value !== before[name] || name === 'content-type') && !PERSONAL.test(name)) headers[name] = value
  }
  const head: Head = [statusCode, headers, formOf(body)]
  const text = typeof body === 'string' ? body.toWellFormed() : body?.toString('base64') ?? ''
  return `${Kind.response}${JSON.stringify(head)}\n${text}`
}

/** Gives the response in `outcome`, marked as a replay, or throws why there is none. */
export function responseOf (outcome: string): RecordedResponse {
  if (!outcome.startsWith(Kind.response)) throw errorFor(outcome)
  const headEnd = outcome.indexOf('\n')
  const [statusCode, headers, form] = JSON.parse(outcome.slice(1, headEnd)) as Head
  const text = outcome.slice(headEnd + 1)
  headers['idempotent-replayed'] = 'true'
  return { statusCode, headers, body: bodyOf(form, text) }
}
