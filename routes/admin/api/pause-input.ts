import type { FastifyRequest } from 'fastify'
import { describe } from '../../../core/common/errors.js'
import { isRecord } from '../../../core/common/options.js'
import { toId } from '../../../core/title-queue/input/ids.js'
import { queryInUrl } from '../../shared/parsers.js'
import { httpError } from '../../shared/refusals.js'

const TARGETS = ['titleId', 'unit']

/** A query can also carry the app's credentials under any name, so only names for a part of the queue are refused. */
const PART_OF_QUEUE = /^((title|unit|queue|turn)(s|[_-]?(id|name)s?)?|(user[_-]?)?ids?|fence)(\[.*)?$/i

/** Refuses a body that has other members than `names` and the token of @fastify/csrf-protection, and gives it. */
export function onlyMembers (request: FastifyRequest, names: string[]): Record<string, unknown> {
  const body = request.body = request.body === '' ? {} : request.body ?? {}
  if (!isRecord(body)) throw httpError(400, 'The body must be an object.')
  const name = Object.keys(body).find((given) => given !== '_csrf' && !names.includes(given))
  if (name === undefined) return body
  throw httpError(400, `${describe(name)} is not accepted; the body may have: ${names.join(', ')}`)
}

/** Refuses a pause or resume that would act on more than its sender may have meant. */
export function checkPauseInput (request: FastifyRequest): void {
  const body = onlyMembers(request, [...TARGETS, 'reason'])
  const inQuery = Object.keys(queryInUrl(request)).find((name) => PART_OF_QUEUE.test(name))
  if (inQuery !== undefined) throw httpError(400, `${describe(inQuery)} is not accepted in the query.`)
  for (const name of TARGETS) if (name in body) body[name] = toId(body[name], name)
  if (body.reason === null) delete body.reason
}
