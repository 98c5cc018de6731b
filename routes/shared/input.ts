import type { FastifyRequest } from 'fastify'
import { describe, InvalidId } from '../../core/common/errors.js'
import { isRecord } from '../../core/common/options.js'
import { tidy, toId } from '../../core/title-queue/input/ids.js'
import { declaredNames, queryInUrl } from './parsers.js'
import { httpError } from './refusals.js'

export type InputCheck = (request: FastifyRequest) => Promise<void>

/** The numeric members of a request, with the words that an error message uses for each. */
const NUMBERS = {
  fence: 'the fence of a grant',
  expiresAt: 'the end of a hold, in epoch milliseconds',
  sinceFirstTryMs: 'a number of milliseconds'
}

/** Gives the part of a request that names its turn: the body of a POST, and otherwise the query. */
export function inputOf (request: FastifyRequest): Record<string, unknown> {
  const input = request.method === 'POST' ? request.body : request.query
  return isRecord(input) ? input : {}
}

export function isBlank (value: unknown): boolean {
  return value === undefined || value === null || (typeof value === 'string' && value.trim() === '')
}

/** Where turns have IDs, a request without one is about another turn, so a slip in the name must not go unnoticed. */
export function refuseMisspeltTurnId (request: FastifyRequest): void {
  const name = Object.keys(inputOf(request)).find((name) => name !== 'turnId' && /^\s*turn[\s_-]?id\s*$/i.test(name))
  if (name !== undefined) throw httpError(400, `${describe(name)} must be spelt turnId`)
}

/**
 * Checks a request's IDs and numbers, and leaves the IDs as strings. It must come before validation, since Ajv would
 * turn `true` into `'true'`, `['a']` into `'a'`, and two numbers too large to be exact into the same user.
 */
export function checkTurnInput (request: FastifyRequest, { userOptional }: { userOptional: boolean }): void {
  const input = inputOf(request)
  const { userId, titleId } = input
  if (isBlank(titleId) || (isBlank(userId) && !userOptional)) throw new InvalidId('User ID and Title ID are required.')
  for (const [name, meaning] of Object.entries(NUMBERS)) {
    if (['undefined', 'number', 'string'].includes(typeof input[name])) continue
    throw httpError(400, `${name} must be ${meaning}, not ${describe(input[name])}`)
  }

  if (isBlank(userId)) delete input.userId
  else input.userId = toId(userId, 'userId')
  input.titleId = toId(titleId, 'titleId')
  // A blank `turnId` is refused and not left out, since the jobs that sent it would otherwise share a turn.
  if (input.turnId !== undefined) input.turnId = toId(input.turnId, 'turnId')
}

/**
 * Refuses input that the route would ignore, and so act against what its sender asked for: one of the `unsupported`
 * names, or a member of the body that was put in the query. Other unknown input passes, since it may be for the app's
 * own hooks.
 */
export function refuseIgnoredInput (unsupported: string[] = []): InputCheck {
  return async (request) => {
    const input = inputOf(request)
    const query = queryInUrl(request)
    const name = unsupported.find((name) => input[name] !== undefined || query[name] !== undefined)
    if (name !== undefined) throw httpError(400, `${name} is not accepted here`)

    const misplaced = declaredNames(request, 'body').find((name) => {
      if (query[name] === undefined) return false
      // The app's authentication may take the user from the query.
      if (name === 'userId' && input.userId === undefined) return false
      return tidy(String(query[name])) !== String(input[name])
    })
    if (misplaced !== undefined) throw httpError(400, `${misplaced} belongs in the body, not in the query`)
  }
}

/** Refuses a body that has other members than `names` and the token of @fastify/csrf-protection, and gives it. */
export function onlyMembers (request: FastifyRequest, names: string[]): Record<string, unknown> {
  const body = request.body = request.body === '' ? {} : request.body ?? {}
  if (!isRecord(body)) throw httpError(400, 'The body must be an object.')
  const name = Object.keys(body).find((given) => given !== '_csrf' && !names.includes(given))
  if (name === undefined) return body
  throw httpError(400, `${describe(name)} is not accepted; the body may have: ${names.join(', ')}`)
}
