import type { FastifyInstance, FastifyRequest, RouteHandlerMethod, RouteOptions } from 'fastify'
import { isFirstInScope } from '../scope.js'
import {
  contextOf, notFoundContextOf, type PayloadHook, type RouteContext, runNewestOnRouteFirst
} from './internals.js'
import { describeGuardsToSwagger } from './openapi.js'
import { assertGuardsCanRun, noteBoot } from './placement.js'
import { type GuardedCarrier, kGuarded, type WorkTracker } from './request.js'

/** Marks the config of a route whose handler `onRoute` has wrapped. */
const kWrapped = Symbol('fastify-coordination.wrapped')

const watchedContexts = new WeakSet<RouteContext>()

/**
 * Adds the hooks whose place among other plugins matters. `onRoute` cannot tell which routes an `addHook` guard will
 * cover, so every route gets them, at the price of one property check each. `watchRoute` adds the rest.
 */
export function installGuardHooks (app: FastifyInstance, lifecycle: WorkTracker): void {
  noteBoot(app, lifecycle)
  if (!isFirstInScope(app, kGuarded)) return

  app.addHook('onRoute', (route) => {
    assertGuardsCanRun(route)
    watchEveryLayer(route)
    route.config = Object.assign({ [kWrapped]: true }, route.config)
  })
  // The first hook sees the app's own handler, before another plugin has hidden it in a wrapper.
  runNewestOnRouteFirst(app)

  app.addHook('onSend', draftGuardedResponse)
  describeGuardsToSwagger(app)
}

/**
 * Lets guards see the end of the handler and of each `onSend` hook on the route of `request`. The route's first guarded
 * request does this, so it does not matter where or when the route and its hooks were declared.
 */
export function watchRoute (request: FastifyRequest): void {
  const context = contextOf(request)
  if (watchedContexts.has(context)) return
  watchContext(context)
  const notFound = notFoundContextOf(context)
  if (notFound !== undefined && !watchedContexts.has(notFound)) watchContext(notFound)
}

function watchContext (context: RouteContext): void {
  watchedContexts.add(context)
  if (!(kWrapped in context.config)) context.handler = watchHandler(context.handler)
  context.preSerialization = [...context.preSerialization ?? [], noteHeaders]
  context.onSend = [...context.onSend?.map(watchHook) ?? [], finishResponse]
}

/**
 * As the last `preSerialization` hook, this marks where the making of the response ends and the `onSend` hooks take
 * over.
 */
const noteHeaders: PayloadHook = (request: GuardedCarrier, _reply, _payload, done) => {
  request[kGuarded]?.noteHeaders()
  done(null)
}

function draftGuardedResponse (
  request: GuardedCarrier, _reply: unknown, payload: unknown, done: (error: null, payload?: unknown) => void
): void {
  done(null, request[kGuarded]?.sender.draft(payload))
}

const finishResponse: PayloadHook = (request: GuardedCarrier, _reply, payload, done) => {
  const guarded = request[kGuarded]
  if (guarded === undefined) done()
  else guarded.sender.finish(payload, done)
}

function watchHook (hook: PayloadHook): PayloadHook {
  // The suite's own hook ends at once, and on most routes it is the only one.
  if (hook.name === `bound ${draftGuardedResponse.name}`) return hook
  return (request: GuardedCarrier, reply, payload, done) => {
    const guarded = request[kGuarded]
    return guarded === undefined ? hook(request, reply, payload, done) : guarded.sender.runHook(hook, payload, done)
  }
}

/**
 * Another plugin may replace the handler with one that calls it in another way or not at all, as @fastify/websocket
 * does. So every replacement is wrapped too, and what Fastify calls is always watched.
 */
function watchEveryLayer (route: RouteOptions & { wsHandler?: unknown }): void {
  if (typeof route.wsHandler === 'function') route.wsHandler = watchHandler(route.wsHandler as RouteHandlerMethod)
  let watched = watchHandler(route.handler)
  Object.defineProperty(route, 'handler', {
    configurable: true,
    enumerable: true,
    get: () => watched,
    set (handler: RouteHandlerMethod) {
      if (handler !== watched) watched = watchHandler(handler)
    }
  })
}

function watchHandler (handler: RouteHandlerMethod): RouteHandlerMethod {
  const watched: RouteHandlerMethod = function (...args) {
    // A plugin that calls the handler itself may pass anything. A WebSocket's handler gets the request second.
    const given = args as (Partial<GuardedCarrier> | undefined)[]
    const guarded = given[0]?.[kGuarded] ?? given[1]?.[kGuarded]
    return guarded === undefined ? handler.apply(this, args) : guarded.runHandler(() => handler.apply(this, args))
  }
  // Tracers and route listings show a handler's name.
  return Object.defineProperty(watched, 'name', { value: handler.name })
}
