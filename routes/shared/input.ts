import type { FastifyRequest } from 'fastify'
import { describe, InvalidId } from '../../core/common/errors.js'
import { isRecord } from '../../core/common/options.js'
import { toId } from '../../core/title-queue/input/ids.js'
import { httpError } from './refusals.js'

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
