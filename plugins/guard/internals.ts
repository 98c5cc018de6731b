import type { FastifyInstance, FastifyReply, FastifyRequest, RouteHandlerMethod } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import { isRecord } from '../../core/common/options.js'

// Fastify has no public way to tell when an `onSend` hook has ended, or to reach the handler of a not-found route or of
// one that is already declared. This file is the only one that reads what Fastify keeps under its private symbols.

export type HookDone = (error?: unknown, payload?: unknown) => void

export type PayloadHook = (request: FastifyRequest, reply: FastifyReply, payload: unknown, done: HookDone) => unknown

/** What Fastify runs for a route. It reads these members anew for each request. */
export interface RouteContext {
  handler: RouteHandlerMethod
  preSerialization: PayloadHook[] | null
  onSend: PayloadHook[] | null
  config: object
}

/** Gives a function that reads the member whose symbol has this description. */
function privateMember (description: string): (owner: object) => unknown {
  let symbol: symbol | undefined
  return (owner) => {
    // A process may have loaded several copies of Fastify, and each has symbols of its own.
    if (symbol === undefined || !(symbol in owner)) {
      symbol = Object.getOwnPropertySymbols(owner).find((own) => own.description === description)
    }
    return symbol && Reflect.get(owner, symbol)
  }
}

const readContext = privateMember('fastify.context')
const readNotFoundContext = privateMember('fastify.404ContextKey')
const readHooks = privateMember('fastify.hooks')

function isRouteContext (value: unknown): value is RouteContext {
  return isRecord(value) && typeof value.handler === 'function' && 'onSend' in value && 'preSerialization' in value
}

/**
 * Throws if Fastify keeps the context in another way, since a guard that cannot see its work end must let nobody in.
 */
export function contextOf (request: FastifyRequest): RouteContext {
  const context = readContext(request)
  if (isRouteContext(context)) return context
  throw new InvalidOption('A guard cannot see when the work of this request ends. Pass it the request that Fastify '
    + 'made, and use a version of fastify-coordination that supports this version of Fastify.')
}

/** The context that `reply.callNotFound()` moves a request of this route to. */
export function notFoundContextOf (context: RouteContext): RouteContext | undefined {
  const notFound = readNotFoundContext(context)
  return isRouteContext(notFound) ? notFound : undefined
}

/** Makes the `onRoute` hook that was added last run before all the others. */
export function runNewestOnRouteFirst (app: FastifyInstance): void {
  const hooks = readHooks(app)
  if (isRecord(hooks) && Array.isArray(hooks.onRoute)) hooks.onRoute.unshift(hooks.onRoute.pop())
}
