import type { FastifyRequest } from 'fastify'
import { tidy } from '../../core/title-queue/input/ids.js'
import { inputOf } from './input.js'
import { declaredNames, queryInUrl } from './parsers.js'
import { httpError } from './refusals.js'

export type InputCheck = (request: FastifyRequest) => Promise<void>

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
