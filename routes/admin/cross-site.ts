import type { FastifyRequest } from 'fastify'
import { httpError } from '../refusals.js'

const JSON_TYPE = /^application\/json\s*(;|$)/i

/**
 * Refuses a request that another site could have made with the operator's cookies. Browsers say where a request comes
 * from, and a form cannot send JSON, so either check stops a form by itself. Programs such as curl pass both.
 */
export function refuseCrossSite (request: FastifyRequest): void {
  if (!isSameOrigin(request)) throw httpError(403, 'A request from another origin cannot change the queue.')
  const type = request.headers['content-type']
  if (type !== undefined && !JSON_TYPE.test(type)) throw httpError(415, 'The body must be application/json.')
}

/** Over plain HTTP, browsers send only `Origin`. */
function isSameOrigin ({ headers: { origin, 'sec-fetch-site': site }, host }: FastifyRequest): boolean {
  if (site !== undefined) return site === 'same-origin'
  return origin === undefined || (URL.canParse(origin) && new URL(origin).host === host)
}
