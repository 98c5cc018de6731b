import type { FastifyInstance, RouteOptions } from 'fastify'
import { type SwaggerOwner, swaggerOwnerOf } from '../../plugins/guard/openapi.js'

/** The suite's routes in each app that has `swagger()`, by the scope that @fastify/swagger decorated. */
const routesByOwner = new WeakMap<object, RouteOptions[]>()

/**
 * Keeps a Swagger transform that cannot read JSON Schema, such as Zod's, away from the routes of `scope`. Any other
 * transform still applies, since apps use one to hide routes or to add their security scheme.
 */
export function protectSwagger (scope: FastifyInstance, { appReadsJsonSchema }: { appReadsJsonSchema: boolean }): void {
  const owner = swaggerOwnerOf(scope)
  const routes = owner === undefined ? [] : routesByOwner.get(owner) ?? retryWithoutTransform(owner)

  scope.addHook('onRoute', (route) => {
    if (appReadsJsonSchema) routes.push(route)
    else skipTransform(route)
  })
}

/**
 * Makes `owner.swagger()` try again after a failure, skipping the transform for the routes in the returned list.
 * @fastify/swagger does not expose its transform, so a failure is the only sign that it cannot read those routes.
 */
function retryWithoutTransform (owner: SwaggerOwner): RouteOptions[] {
  const routes: RouteOptions[] = []
  const makeDocument = owner.swagger
  routesByOwner.set(owner, routes)

  owner.swagger = function (...args) {
    try {
      return makeDocument.apply(this, args)
    } catch {
      const undos = routes.map(skipTransform)
      try {
        return makeDocument.apply(this, args)
      } finally {
        for (const undo of undos) undo()
      }
    }
  }
  return routes
}

/** Turns the transform off for a route, unless the app set one for that very route. Returns the undo function. */
function skipTransform (route: RouteOptions): () => void {
  const config: object & { swaggerTransform?: unknown } = route.config ??= {}
  const before = config.swaggerTransform
  config.swaggerTransform ??= false
  return () => { config.swaggerTransform = before }
}
