import type { Static, TSchema } from '@sinclair/typebox'
import type { FastifyReply, FastifyRequest, RouteGenericInterface } from 'fastify'
import { isRecord } from '../../core/common/options.js'
import { descriptions, type GuardDescription } from './description.js'
import { watchRoute } from './hooks.js'
import { assertCalledAsHook, watchPlacement } from './placement.js'
import { type GuardedCarrier, GuardedRequest, kGuarded, type WorkTracker } from './request.js'

export { type GuardDescription, type HeaderDescriptions, type Refusal, UNAVAILABLE } from './description.js'
export { installGuardHooks } from './hooks.js'
export type { GuardedRequest } from './request.js'
export type { Duties } from './duties.js'

/** A `preHandler` hook, for a route or for `addHook`. Its loose parameters leave the route's own types alone. */
export type Guard = (request: unknown, reply: unknown, done: (error?: Error) => void) => void

/** The request that a guard's callbacks get. */
export type GuardRequest<Route extends RouteGenericInterface = RouteGenericInterface> = FastifyRequest<Route>

type PartOf<Schema, Name extends string>
  = Schema extends Record<Name, infer Part extends TSchema> ? Static<Part> : unknown

/** Types a guard's request from a TypeBox route schema: `guard<RouteOf<typeof schema>>(…)`. */
export interface RouteOf<Schema> {
  Body: PartOf<Schema, 'body'>
  Querystring: PartOf<Schema, 'querystring'>
  Params: PartOf<Schema, 'params'>
  Headers: PartOf<Schema, 'headers'>
}

/**
 * Lets a request in by returning, or refuses it by throwing an error or, which is faster, by returning one. If it takes
 * something, it passes the duties that give it back to `guarded.add`.
 */
export type Admit<Route extends RouteGenericInterface>
  = (request: GuardRequest<Route>, reply: FastifyReply, guarded: GuardedRequest) => Decision | Promise<Decision>

export type Decision = Error | void

/** Sets the `Retry-After` header, if `error` says when a retry can help. */
export function setRetryAfter (reply: FastifyReply, error: unknown): void {
  if (!isRecord(error) || typeof error.retryAfterMs !== 'number') return
  reply.header('retry-after', Math.max(1, Math.ceil(error.retryAfterMs / 1000)))
}

function guardedOf (reply: FastifyReply): GuardedRequest {
  const request: GuardedCarrier = reply.request
  if (request[kGuarded] === undefined) watchRoute(request)
  return request[kGuarded] ??= new GuardedRequest(reply)
}

/** Makes a guard. It takes a callback, since only such a hook can answer a request and be sure nothing else runs. */
export function createGuard<Route extends RouteGenericInterface = RouteGenericInterface> (
  work: WorkTracker, admit: Admit<Route>, description?: GuardDescription
): Guard {
  const guard: Guard = function guard (anyRequest, anyReply, done) {
    const request = anyRequest as GuardRequest<Route>
    const reply = anyReply as FastifyReply
    assertCalledAsHook(reply, done)
    const guarded = guardedOf(reply)
    if (!guarded.enterGuard(guard, work)) return done()

    const decide = (refusal: Decision): void => {
      if (refusal instanceof Error) refuse(refusal)
      else if (guarded.leaveGuard()) done()
    }
    const refuse = (error: unknown): void => {
      if (!guarded.leaveGuard()) return
      setRetryAfter(reply, error)
      // Fastify takes a falsy error to mean that the request may go on.
      done((error || new Error('A guard was refused without a reason')) as Error)
    }

    let decision: Decision | Promise<Decision>
    try {
      decision = admit(request, reply, guarded)
    } catch (error) {
      return refuse(error)
    }
    if (decision instanceof Promise) decision.then(decide, refuse)
    else decide(decision)
  }
  watchPlacement(guard, work)
  if (description !== undefined) descriptions.set(guard, description)
  return guard
}
