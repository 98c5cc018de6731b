import type { FastifyInstance, FastifyRequest } from 'fastify'
import type { InputCheck } from '../shared/input.js'
import { httpError } from '../shared/refusals.js'
import type { CHANGES } from './actions.js'

/** What `authorize` is asked about. `titles:pause` covers resuming too, and `quotas:block` unblocking. */
export type AdminAction = 'read' | typeof CHANGES[number]

/** What `onAction` is told. */
export interface AdminChange {
  action: Exclude<AdminAction, 'read'>
  /** What was changed, as the request named it. It never has the body of a response. */
  target: Record<string, unknown>
  /** Set if the store was unavailable, so that the change may or may not have been made. */
  unconfirmed?: true
}

export type Authorize = (request: FastifyRequest, action: AdminAction) => boolean | Promise<boolean>

/**
 * The action that each request must be allowed. This is not in the route's `config`, which an app's `onRoute` hook may
 * replace.
 */
const actions = new WeakMap<FastifyRequest, AdminAction>()

export function actionOf (request: FastifyRequest): AdminAction {
  const action = actions.get(request)
  if (action === undefined && request.method === 'POST') {
    throw httpError(403, 'An onRoute hook of the app has removed this route\'s preValidation.')
  }
  return action ?? 'read'
}

const JSON_TYPE = /^application\/json\s*(;|$)/i

/** Errors in the input, which are thrown once the caller is known to be an operator. */
const inputErrors = new WeakMap<FastifyRequest, unknown>()

/**
 * Lets only operators use the routes in the scope of `app`. A route with an input schema needs `attachValidation`, so
 * that anyone else gets a 403 and never a 400.
 */
export function restrictAccess (app: FastifyInstance, authorize: Authorize): void {
  app.addHook('onRequest', async (request) => {
    if (request.method === 'POST') refuseCrossSite(request)
  })

  // Authorization cannot run in an earlier hook, since the app's authentication may be a preHandler too.
  app.addHook('preHandler', async (request) => {
    if (await authorize(request, actionOf(request)) !== true) throw httpError(403, 'Only an operator may do this.')
    const invalid = inputErrors.get(request) ?? request.validationError
    if (invalid !== undefined) throw invalid
  })
}

/** Makes the `preValidation` hook of a route that needs `action`. An error of `checks` waits for authorization. */
export function needs (action: AdminAction, checks: InputCheck[]): InputCheck {
  return async (request) => {
    actions.set(request, action)
    try {
      for (const check of checks) await check(request)
    } catch (error) {
      inputErrors.set(request, error)
    }
  }
}

/**
 * Refuses a request that another site could have made with the operator's cookies. Browsers say where a request comes
 * from, and a form cannot send JSON, so either check stops a form by itself. Programs such as curl pass both.
 */
export function refuseCrossSite (request: FastifyRequest): void {
  if (!isSameOrigin(request)) throw httpError(403, 'A request from another origin cannot change anything.')
  const type = request.headers['content-type']
  if (type !== undefined && !JSON_TYPE.test(type)) throw httpError(415, 'The body must be application/json.')
}

/** Browsers send `Sec-Fetch-Site` only to secure origins, so over plain HTTP this compares `Origin` with the host. */
function isSameOrigin ({ headers: { origin, 'sec-fetch-site': site }, host }: FastifyRequest): boolean {
  if (site !== undefined) return site === 'same-origin'
  return origin === undefined || (URL.canParse(origin) && new URL(origin).host === host)
}
