import type { FastifyReply } from 'fastify'
import type { ResponseHeaders } from '../../core/dedupe/stored-response.js'

export type { ResponseHeaders }

/** A response as the suite's `onSend` hook saw it, which is before compression, unless it has `afterHooks`. */
export interface RecordedResponse {
  statusCode: number
  headers: ResponseHeaders
  /** The headers that `onSend` hooks set for this one request. Each has its value from before the hooks, or `null`. */
  beforeHooks?: Record<string, ResponseHeaders[string] | null> | undefined
  /** This is set if the response was recorded after the last hook, since a hook after the suite's had overturned it. */
  afterHooks?: true | undefined
  /** `null` stands for a stream that was not sent, as in the answer to a HEAD request. */
  body: string | Buffer | null | undefined
}

/**
 * A response, or why there is none to show.
 * - `unrecorded`: no guard wanted it, or it was larger than they wanted.
 * - `bypassed`: it went past Fastify, as a hijacked reply does.
 * - `broken`: it broke off, or was never made.
 */
export type Recording = RecordedResponse | 'unrecorded' | 'bypassed' | 'broken'

/** The tag also matches the `Response` of a fetch library, as Fastify's own check does. */
export function isWebResponse (payload: unknown): payload is Response {
  return typeof payload === 'object' && Object.prototype.toString.call(payload) === '[object Response]'
}

/** In `onSend`, an object that is not a Buffer is a stream or a web `Response`. */
export function isStreamed (payload: unknown): boolean {
  return typeof payload === 'object' && payload !== null && !Buffer.isBuffer(payload)
}

/** Whether HTTP allows this response no body, whatever its payload. */
export function hasNoBody ({ request, statusCode }: FastifyReply): boolean {
  return request.method === 'HEAD' || statusCode === 204 || statusCode === 304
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
