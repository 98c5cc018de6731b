import { Readable } from 'node:stream'
import type { FastifyReply } from 'fastify'
import { isWebResponse, type RecordedResponse, type ResponseHeaders } from './response.js'

// A response is recorded after some of the `onSend` hooks, and those hooks run again for a replay. What they say about
// the request should then be the duplicate's own, and what they do to the body counts once.

type RecordedHead = Omit<RecordedResponse, 'body'>

const ABOUT_BYTES = /^content-(length|encoding|md5)$|digest|signature|checksum|hmac|hash/
const ABOUT_CONTENT = /^(content-(type|language|range|location|disposition)|etag|last-modified|vary|location)$/
const SIGNATURE = /signature|hmac/
const ABOUT_REQUEST = /req(uest)?-?id|correlation|trace|span|server-timing|response-time/

/** What a header says of the body: something about its exact bytes, something about its content, or nothing. */
export function describesBody (name: string): 'bytes' | 'content' | false {
  return ABOUT_CONTENT.test(name) ? 'content' : ABOUT_BYTES.test(name) && 'bytes'
}

/** The status and headers of `reply` among the `onSend` hooks. `before` has the headers as the hooks found them. */
export function recordHead (reply: FastifyReply, payload: unknown, before: ResponseHeaders | undefined): RecordedHead {
  const headers: ResponseHeaders = reply.getHeaders()
  const head: RecordedHead = { statusCode: reply.statusCode, headers, beforeHooks: undefined }
  for (const name in headers) {
    if (before === undefined || headers[name] === before[name] || describesBody(name) !== false) continue
    head.beforeHooks = { ...head.beforeHooks, [name]: before[name] ?? null }
  }
  // Fastify takes the headers of a web `Response` only after the hooks.
  if (isWebResponse(payload)) Object.assign(headers, Object.fromEntries(payload.headers))
  return head
}

/** Sends `response` with its headers as the hooks first found them. */
export function startReplay (reply: FastifyReply, response: RecordedResponse): void {
  const { statusCode, headers, beforeHooks, body } = response
  reply.code(statusCode).removeHeader('content-type').removeHeader('content-length')
  for (const [name, value] of Object.entries({ ...headers, ...beforeHooks })) {
    if (value !== null) reply.header(name, value)
  }
  reply.send(body ?? undefined)
}

/** Undoes what the hooks have done to the body of a replay, which they made into `sent`. Gives the payload. */
export function finishReplay (
  reply: FastifyReply, response: RecordedResponse, sent: unknown, before: ResponseHeaders
): unknown {
  const { statusCode, headers, beforeHooks, body } = response
  reply.code(statusCode)
  for (const name in { ...reply.getHeaders(), ...before }) {
    if (describesBody(name) !== false) replaceHeader(reply, name, before[name])
  }
  // A body that was encrypted or signed may be useless without the headers that were made with it, such as a nonce.
  if ((sent ?? null) !== (body ?? null) || Object.keys(headers).some((name) => SIGNATURE.test(name))) {
    for (const name in beforeHooks) if (!ABOUT_REQUEST.test(name)) replaceHeader(reply, name, headers[name])
  }
  return body === null ? Readable.from([]) : body ?? sent
}

function replaceHeader (reply: FastifyReply, name: string, value: ResponseHeaders[string]): void {
  reply.removeHeader(name)
  if (value !== undefined) reply.header(name, value)
}
