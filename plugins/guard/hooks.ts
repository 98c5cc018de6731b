import type { FastifyInstance, RouteHandlerMethod, RouteOptions } from 'fastify'
import { isFirstInScope } from '../scope.js'
import { kWatched } from './handler.js'
import { type GuardedCarrier, kGuarded } from './request.js'

/**
 * Adds what guards need in order to see a handler end and a response leave. `onRoute` cannot tell which routes an
 * `addHook` guard will cover, so every route gets them all, at the price of one property check each.
 */
export function installGuardHooks (app: FastifyInstance): void {
  if (!isFirstInScope(app, kGuarded)) return

  app.addHook('onRoute', (route) => {
    watchHandler(route)
    // As the route's last, it marks where the making of the response ends and the `onSend` hooks take over.
    route.preSerialization = [route.preSerialization ?? [], noteHeaders].flat()
    route.config = Object.assign({ [kWatched]: true }, route.config)
  })

  app.addHook('onSend', function finishGuards (request: GuardedCarrier, _reply, payload, done) {
    const guarded = request[kGuarded]
    if (guarded === undefined) done()
    else guarded.onSend(payload, done)
  })
}

function noteHeaders (request: GuardedCarrier, _reply: unknown, _payload: unknown, done: (error: null) => void): void {
  request[kGuarded]?.noteHeaders()
  done(null)
}

/**
 * A later plugin may replace the handler with one that calls it in another way or not at all, as @fastify/websocket
 * does. So every replacement is wrapped too, and what Fastify calls is always watched.
 */
function watchHandler (route: RouteOptions): void {
  let watched = watch(route.handler)
  Object.defineProperty(route, 'handler', {
    configurable: true,
    enumerable: true,
    get: () => watched,
    set (handler: RouteHandlerMethod) {
      if (handler !== watched) watched = watch(handler)
    }
  })
}

function watch (handler: RouteHandlerMethod): RouteHandlerMethod {
  const watched: RouteHandlerMethod = function (...args) {
    // A plugin that calls the handler itself may pass anything.
    const guarded = (args[0] as GuardedCarrier | undefined)?.[kGuarded]
    return guarded === undefined ? handler.apply(this, args) : guarded.runHandler(() => handler.apply(this, args))
  }
  // Tracers and route listings show a handler's name.
  return Object.defineProperty(watched, 'name', { value: handler.name })
}
