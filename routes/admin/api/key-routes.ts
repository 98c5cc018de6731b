// The console's routes for what is stored by key: locks, the IDs of requests, and quotas.
import { toKey } from '../../../core/common/keys.js'
import type { Dedupe, DedupeEntry } from '../../../core/dedupe/types.js'
import type { Locks } from '../../../core/locks/types.js'
import type { Quotas } from '../../../core/quotas/types.js'
import { type InputCheck, inputOf, onlyMembers, refuseIgnoredInput } from '../../shared/input.js'
import { asBadRequest, httpError } from '../../shared/refusals.js'
import type { Admin } from '../scope.js'
import * as schemas from './console-schemas.js'

/** This comes before validation, which would turn `null` into `''` and drop nothing that it does not know. */
function checkBody (keys: string[], ...others: string[]): InputCheck {
  return async (request) => {
    const body = onlyMembers(request, [...keys, ...others])
    for (const name of keys.filter((key) => key in body)) body[name] = toKey(body[name], name)
  }
}

const checkForget = checkBody(['id', 'scope'], 'route', 'constraints')
const checkResolution = checkBody(['id', 'scope'], 'route', 'constraints', 'response', 'value')

/** A listing that ignored one of these would seem to have found what they name. */
const checkSearch = refuseIgnoredInput(['key', 'id', 'route', 'scope', 'search'])

const STATES: unknown[] = schemas.AdminRequestsQuerySchema.properties.state.anyOf.map((state) => state.const)

/** Validation would refuse a bad state without saying which states there are. */
const checkState: InputCheck = async (request) => {
  const { state } = inputOf(request)
  if (state === undefined || STATES.includes(state)) return
  throw httpError(400, `state must be one of ${STATES.join(', ')}.`)
}

/** Names a piece of work for the log and for `onAction`. */
function targetOf (work: Omit<DedupeEntry, 'state' | 'expiresAt'>): Record<string, unknown> {
  const { id, route, scope, constraints = {} } = work
  return { id, route, scope, ...Object.keys(constraints).length > 0 && { constraints } }
}

export function addLockRoutes (admin: Admin, locks: Locks): void {
  admin.app.get('/api/locks', admin.route('read', {
    id: 'listLocks', summary: 'Search the locks that are held', answer: schemas.AdminLocksResponseSchema
  }, { querystring: schemas.AdminLocksQuerySchema }, checkSearch), async ({ query }) => {
    const { prefix, cursor, limit, heldForMs } = query
    const page = await asBadRequest(locks.list({ prefix, cursor, limit }))
    const now = Date.now()
    const isWanted = ({ holders }: typeof page.items[number]): boolean =>
      heldForMs === undefined || holders.some(({ since }) => now - since >= heldForMs)
    return { ...page, items: page.items.filter(isWanted), now }
  })

  admin.app.post('/api/locks/revoke', admin.route('locks:revoke', {
    id: 'revokeLease', summary: 'End one lease', answer: schemas.AdminChangeResponseSchema
  }, { body: schemas.AdminRevokeBodySchema }, checkBody(['key'], 'fence')), async (request) => {
    const { key, fence } = request.body
    return { changed: await admin.change(request, { key, fence }, locks.revoke(key, { fence })) }
  })
}

export function addRequestRoutes (admin: Admin, dedupe: Dedupe): void {
  admin.app.get('/api/requests', admin.route('read', {
    id: 'listRequests', summary: 'Search the IDs that are taken', answer: schemas.AdminRequestsResponseSchema
  }, { querystring: schemas.AdminRequestsQuerySchema }, checkSearch, checkState), async ({ query }) => {
    const { state, prefix, cursor, limit } = query
    return { ...await asBadRequest(dedupe.list({ state, prefix, cursor, limit })), now: Date.now() }
  })

  admin.app.post('/api/requests/resolve', admin.route('dedupe:resolve', {
    id: 'resolveRequest', summary: 'Record how work of unknown outcome ended', answer: schemas.AdminChangeResponseSchema
  }, { body: schemas.AdminResolveBodySchema }, checkResolution), async (request) => {
    const { id, route, scope, constraints, response, value } = request.body
    const isOfRun = 'value' in request.body && (route ?? scope ?? constraints ?? response) === undefined
    const resolution = route !== undefined && response !== undefined && value === undefined
      ? { route, scope, constraints, response }
      : isOfRun && { value }
    if (resolution === false) throw httpError(400, 'Give a route and a response, or else a value and no route.')
    const target = { ...targetOf(request.body), statusCode: response?.statusCode }
    return { changed: await admin.change(request, target, dedupe.resolve(id, resolution)) }
  })

  admin.app.post('/api/requests/forget', admin.route('dedupe:forget', {
    id: 'forgetRequest', summary: 'Let work of unknown outcome run again', answer: schemas.AdminChangeResponseSchema
  }, { body: schemas.AdminForgetBodySchema }, checkForget), async (request) => {
    const { id, route, scope, constraints } = request.body
    const forgetting = dedupe.forget(id, { route, scope, constraints, only: 'unknown' })
    return { changed: await admin.change(request, targetOf(request.body), forgetting) }
  })
}

export function addQuotaRoutes (admin: Admin, quotas: Quotas): void {
  admin.app.get('/api/quotas', admin.route('read', {
    id: 'listQuotas', summary: 'Search the keys that have anything counted', answer: schemas.AdminQuotasResponseSchema
  }, { querystring: schemas.AdminQuotasQuerySchema }, checkSearch), async ({ query: { prefix, cursor, limit } }) => {
    return { ...await asBadRequest(quotas.list({ prefix, cursor, limit })), now: Date.now() }
  })

  admin.app.post('/api/quotas/reset', admin.route('quotas:reset', {
    id: 'resetQuota', summary: 'Forget all that a key has counted', answer: schemas.AdminChangeResponseSchema
  }, { body: schemas.AdminResetBodySchema }, checkBody(['key'])), async (request) => {
    const { key } = request.body
    return { changed: await admin.change(request, { key }, quotas.reset(key)) }
  })
}
