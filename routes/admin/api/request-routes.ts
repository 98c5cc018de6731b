import type { RecordedStep } from '../../../core/common/database.js'
import { describe } from '../../../core/common/errors.js'
import { type Constraints, keyOf, keyOfGuard, workIdOf, type WorkName } from '../../../core/dedupe/keys.js'
import type { Dedupe } from '../../../core/dedupe/types.js'
import type { Store } from '../../../core/store/store.js'
import { type InputCheck, inputOf } from '../../shared/input.js'
import { asBadRequest, httpError } from '../../shared/refusals.js'
import type { Action } from '../activity.js'
import type { Admin } from '../scope.js'
import { checkBody, checkSearch, timed } from './by-key.js'
import * as schemas from './console-schemas.js'

const checkForget = checkBody(['id', 'scope'], 'route', 'constraints', 'attempt', 'only')
const checkResolution = checkBody(['id', 'scope'], 'route', 'constraints', 'attempt', 'response', 'value')

const STATES: unknown[] = schemas.AdminRequestsQuerySchema.properties.state.anyOf.map((state) => state.const)

/** Validation would refuse a bad state without saying which states there are. */
const checkState: InputCheck = async (request) => {
  const { state } = inputOf(request)
  if (state === undefined || STATES.includes(state)) return
  throw httpError(400, `state must be one of ${STATES.join(', ')}.`)
}

/** The parser has rounded such a number already, and every retry would be given the wrong one. */
function refuseRounded (outcome: unknown): void {
  JSON.stringify(outcome, (_name, value: unknown) => {
    if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value
    throw httpError(400, 'A number beyond 2^53 cannot be kept exactly. Send it, or the whole body, as a string.')
  })
}

function parseConstraints (json: string | undefined): Constraints | undefined {
  try {
    return json === undefined ? undefined : JSON.parse(json)
  } catch {
    throw httpError(400, `constraints must be JSON, not ${describe(json)}`)
  }
}

function targetOf ({ id, route, scope, constraints = {} }: WorkName, attempt: string | undefined): Action['target'] {
  return { id, route, scope, ...Object.keys(constraints).length > 0 && { constraints }, ...attempt && { attempt } }
}

async function stepsOf (store: Store, { id, route, scope = 'public', constraints }: WorkName): Promise<RecordedStep[]> {
  const key = route === undefined ? keyOf(id) : keyOfGuard(route, scope, id, constraints)
  return store.database?.stepsOf(workIdOf(store.namespaceName, key)) ?? []
}

export function addRequestRoutes (admin: Admin, dedupe: Dedupe, store: Store): void {
  async function before ({ id, route, scope, constraints }: WorkName): Promise<Action['before']> {
    const found = await dedupe.inspect(id, { route, scope, constraints })
    if (found === null) return undefined
    const { state, cause, failed, statusCode, since } = found
    return { state, cause, failed, statusCode, since }
  }

  admin.app.get('/api/requests', admin.route('read', {
    id: 'listRequests', summary: 'Search the IDs that are taken', answer: schemas.AdminRequestsResponseSchema
  }, { querystring: schemas.AdminRequestsQuerySchema }, checkSearch(), checkState), async ({ query }) => {
    const { prefix, search, scope, cursor, limit } = query
    const state = query.state === 'unsettled' ? ['unknown', 'failed'] as const : query.state
    return timed(() => dedupe.list({ state, prefix, search, scope, cursor, limit }))
  })

  admin.app.get('/api/request', admin.route('read', {
    id: 'getRequest', summary: 'Get how one ID stands', answer: schemas.AdminRequestResponseSchema
  }, { querystring: schemas.AdminRequestQuerySchema }), async ({ query: { id, route, scope, constraints } }) => {
    const found = await asBadRequest(dedupe.inspect(id, { route, scope, constraints: parseConstraints(constraints) }))
    return { ...found !== null && { found }, now: Date.now() }
  })

  admin.app.get('/api/steps', admin.route('read', {
    id: 'listSteps', summary: 'List the steps of one ID that have committed', answer: schemas.AdminStepsResponseSchema
  }, { querystring: schemas.AdminRequestQuerySchema }), async ({ query }) => {
    if (query.route === undefined && (query.scope ?? query.constraints) !== undefined) {
      throw httpError(400, 'A scope or constraints need a route, since only the IDs of guards have them.')
    }
    return { steps: await stepsOf(store, { ...query, constraints: parseConstraints(query.constraints) ?? undefined }) }
  })

  admin.app.post('/api/requests/resolve', admin.route('dedupe:resolve', {
    id: 'resolveRequest', summary: 'Record how work really ended', answer: schemas.AdminChangeResponseSchema
  }, { body: schemas.AdminResolveBodySchema }, checkResolution), async (request) => {
    const { id, route, scope, constraints, attempt, response, value } = request.body
    const isOfRun = 'value' in request.body && (route ?? scope ?? constraints ?? response) === undefined
    const resolution = route !== undefined && response !== undefined && value === undefined
      ? { route, scope, constraints, response }
      : isOfRun && { value }
    if (resolution === false) throw httpError(400, 'Give a route and a response, or else a value and no route.')
    refuseRounded(resolution)
    const target = { ...targetOf(request.body, attempt), statusCode: response?.statusCode }
    const make = (): Promise<boolean> => dedupe.resolve(id, { ...resolution, attempt })
    return { changed: await admin.change(request, target, { before: () => before(request.body), make }) }
  })

  admin.app.post('/api/requests/forget', admin.route('dedupe:forget', {
    id: 'forgetRequest', summary: 'Let work that had no effect run again', answer: schemas.AdminChangeResponseSchema
  }, { body: schemas.AdminForgetBodySchema }, checkForget), async (request) => {
    const { id, route, scope, constraints, attempt, only = 'unknown' } = request.body
    const make = (): Promise<boolean> => dedupe.forget(id, { route, scope, constraints, attempt, only })
    const target = targetOf(request.body, attempt)
    return { changed: await admin.change(request, target, { before: () => before(request.body), make }) }
  })
}
