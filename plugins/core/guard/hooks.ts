import type { FastifyInstance, RouteHandlerMethod } from 'fastify'
import { isFirstInScope } from '../scope.js'
import { kWatched } from './handler.js'
import { type GuardedCarrier, kGuarded } from './request.js'

/**
 * Adds what guards need in order to see a handler end and a response leave. `onRoute` cannot tell which routes an
 * `addHook` guard will cover, so every route gets both, at the price of one property check each.
 */
export function installGuardHooks (app: FastifyInstance): void {
  if (!isFirstInScope(app, kGuarded)) return

  app.addHook('onRoute', (route) => {
    route.handler = watch(route.handler)
    route.config = Object.assign({ [kWatched]: true }, route.config)
  })

  app.addHook('onSend', function finishGuards (request: GuardedCarrier, _reply, payload, done) {
    const guarded = request[kGuarded]
    if (guarded === undefined) done()
    else guarded.onSend(payload, done)
  })
}

function watch (handler: RouteHandlerMethod): RouteHandlerMethod {
  const watched: RouteHandlerMethod = function (request: GuardedCarrier, reply) {
    const guarded = request[kGuarded]
    return guarded === undefined ? handler.call(this, request, reply) : guarded.runHandler(handler, this)
  }
  // Tracers and route listings show a handler's name.
  return Object.defineProperty(watched, 'name', { value: handler.name })
}
