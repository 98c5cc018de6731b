import type { FastifyReply } from 'fastify'

export type ResponseHeaders = Record<string, string | number | string[] | undefined>

/** A response as the suite's `onSend` hook saw it, which is before compression. */
export interface RecordedResponse {
  statusCode: number
  headers: ResponseHeaders
  /** `null` stands for a stream that was not sent, as in the answer to a HEAD request. */
  body: string | Buffer | null | undefined
}

/**
 * A response, or why there is none to show: it is beyond what was to be recorded, it went past Fastify as a hijacked
 * reply does, or it broke off or was never made.
 */
export type Recording = RecordedResponse | 'unrecorded' | 'bypassed' | 'broken'

/** The tag also matches the `Response` of a fetch library, as Fastify's own check does. */
export function isWebResponse (payload: unknown): payload is Response {
  return typeof payload === 'object' && Object.prototype.toString.call(payload) === '[object Response]'
}

/** Whether HTTP allows this response no body, whatever its payload. */
export function hasNoBody ({ request, statusCode }: FastifyReply): boolean {
  return request.method === 'HEAD' || statusCode === 204 || statusCode === 304
}

const ABOUT_BYTES = /^content-(length|encoding|md5)$|digest|signature|checksum|hmac|hash/
const ABOUT_CONTENT = /^(content-(type|language|range|location|disposition)|etag|last-modified|vary|location)$/

/** What a header says of the body: something about its exact bytes, something about its content, or nothing. */
export function describesBody (name: string): 'bytes' | 'content' | false {
  return ABOUT_CONTENT.test(name) ? 'content' : ABOUT_BYTES.test(name) && 'bytes'
}

/**
 * The headers to record. The `onSend` hooks run again for a replay, so what they have changed since `beforeHooks` is
 * left to them, unless it belongs with the body that they may have shaped.
 */
export function headersToRecord (reply: FastifyReply, payload: unknown, beforeHooks: ResponseHeaders): ResponseHeaders {
  const headers: ResponseHeaders = reply.getHeaders()
  for (const name in headers) {
    if (headers[name] !== beforeHooks[name] && describesBody(name) === false) headers[name] = beforeHooks[name]
  }
  // Fastify takes the headers of a web `Response` only after the hooks.
  return isWebResponse(payload) ? Object.assign(headers, Object.fromEntries(payload.headers)) : headers
}

/** Makes `reply` show the status and headers of `response`. */
export function setHead (reply: FastifyReply, response: RecordedResponse): void {
  reply.code(response.statusCode).removeHeader('content-type').removeHeader('content-length').headers(response.headers)
}

/** Undoes what `onSend` hooks have said of a replay's body since `beforeHooks`, as they have shaped that once before. */
export function restoreBodyHeaders (reply: FastifyReply, beforeHooks: ResponseHeaders): void {
  for (const name in { ...reply.getHeaders(), ...beforeHooks }) {
    if (describesBody(name) === false) continue
    reply.removeHeader(name)
    if (beforeHooks[name] !== undefined) reply.header(name, beforeHooks[name])
  }
}

/** Gives the function that puts the status and headers of `reply` back to what they are now. */
export function saveHead (reply: FastifyReply): () => void {
  const { statusCode } = reply
  const saved: ResponseHeaders = reply.getHeaders()
  return () => {
    if (reply.raw.headersSent) return
    reply.raw.statusCode = statusCode
    const current: ResponseHeaders = reply.getHeaders()
    for (const name in current) if (current[name] !== saved[name]) reply.removeHeader(name)
    for (const name in saved) if (current[name] !== saved[name]) reply.header(name, saved[name])
  }
}
