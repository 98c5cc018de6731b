import type { FastifyRequest } from 'fastify'
import { describe } from '../../core/common/errors.js'
import { isRecord } from '../../core/common/options.js'
import { queryInUrl } from '../parsers.js'
import { httpError } from '../refusals.js'

/** A `reason` selects no part of the queue, and `_csrf` is the token of @fastify/csrf-protection. */
const ALLOWED_IN_BODY = new Set(['reason', '_csrf'])

/** A query can also carry the app's credentials under any name, so only names for a part of the queue are refused. */
const PART_OF_QUEUE = /^((title|unit|queue|turn)(s|[_-]?(id|name)s?)?|(user[_-]?)?ids?|fence)(\[.*)?$/i

/** Refuses a pause or resume whose sender may have meant less than the whole queue. */
export async function refusePartialPause (request: FastifyRequest): Promise<void> {
  const body = request.body === '' ? {} : request.body ?? {}
  if (!isRecord(body)) throw refusal('a body that is not an object')
  const name = Object.keys(body).find((name) => !ALLOWED_IN_BODY.has(name))
    ?? Object.keys(queryInUrl(request)).find((name) => PART_OF_QUEUE.test(name))
  if (name !== undefined) throw refusal(describe(name))
}

function refusal (what: string): Error {
  return httpError(400, `Only the whole queue can be paused or resumed, so ${what} is not accepted.`)
}
