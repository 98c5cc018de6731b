import type { FastifyRequest } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import { toId } from '../../core/title-queue/input/ids.js'
import { clientAddress } from '../../plugins/client-address.js'
import { inputOf, isBlank } from '../shared/input.js'
import { httpError } from '../shared/refusals.js'
import type { TitleRoutesSettings, UserCallback } from './options.js'

/** Gives the user for whom a request acts, or refuses the request. Its input must have passed `checkTurnInput`. */
export type UserOf = (request: FastifyRequest) => string | Promise<string>

/** Trusts the `userId` in the request. This is for `user: 'trusted'`. */
export const userFromInput: UserOf = (request) => String(inputOf(request).userId)

/** Asks the app's `user` callback, at most once for each request. */
export function authenticatedUser (user: UserCallback): UserOf {
  const answers = new WeakMap<FastifyRequest, Promise<string>>()
  return (request) => {
    const answer = answers.get(request) ?? authenticate(request, user)
    answers.set(request, answer)
    return answer
  }
}

async function authenticate (request: FastifyRequest, user: UserCallback): Promise<string> {
  const answer = await user(request)
  if (isBlank(answer)) throw httpError(401, 'Authentication is required.')

  const userId = toUserId(answer)
  const claimed = inputOf(request).userId
  if (claimed !== undefined && claimed !== userId) throw httpError(403, 'You cannot act for another user.')
  return userId
}

/** A bad ID from the app's own callback is the app's fault, not the client's. */
function toUserId (answer: unknown): string {
  try {
    return toId(answer, 'its answer')
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : cause
    throw new InvalidOption(`Option "user" must give a user ID: ${reason}`, { cause })
  }
}

/**
 * Whose limits a request counts against. Without authentication that includes the address, so that one caller cannot
 * use up another's by naming them.
 */
export async function callerOf (
  request: FastifyRequest, settings: TitleRoutesSettings, userOf: UserOf
): Promise<string> {
  if (settings.user !== 'trusted') return userOf(request)
  const ipv6Subnet = settings.rateLimit === false ? undefined : settings.rateLimit.ipv6Subnet
  return `${clientAddress(request, { ipv6Subnet })} ${await userOf(request)}`
}
