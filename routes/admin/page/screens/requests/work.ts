// How the page names a piece of work, and what it calls its states.
import type { Query, Request } from '../../wire.js'

export type Work = Pick<Request, 'id' | 'route' | 'scope' | 'constraints'>
export type Kind = Request['state'] | 'failed'

/** Empty constraints name the listed record, whereas none at all could be taken for those of the route. */
export function workOf ({ id, route, scope, constraints }: Work): Work {
  return { id, route, scope, constraints: constraints ?? (route === undefined ? undefined : {}) }
}

export const idOf = (work: Work): string => JSON.stringify(workOf(work))

export function queryOf (work: Work): Query<'request'> {
  const { constraints, ...rest } = workOf(work)
  return { ...rest, constraints: constraints && JSON.stringify(constraints) }
}

export const kindOf = ({ state, failed }: Pick<Request, 'state' | 'failed'>): Kind => failed ? 'failed' : state

/** Work can go on after it has sent an error. Its ID cannot be settled until it has ended. */
export const canBeSettled = ({ since }: Pick<Request, 'since'>): boolean => since !== undefined

/** Says how the work ended, as far as the store knows. */
export function endingOf ({ state, cause, failed, resolved, statusCode, since }: Omit<Request, keyof Work>): string {
  const status = statusCode === undefined ? '' : ` with a ${statusCode}`
  if (state === 'running') return 'running'
  if (state === 'unknown') return cause === 'timeout' ? 'timed out' : 'lost its claim'
  if (failed && since === undefined) return `failed${status} and is still running`
  return `${failed ? 'failed' : resolved ? 'resolved' : 'ended'}${status}`
}
