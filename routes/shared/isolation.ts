import type { FastifyInstance, FastifySchema } from 'fastify'
import { setRetryAfter } from '../../plugins/guard/index.js'
import { misplacedAll } from '../../plugins/options.js'
import { markOwnSchemas, readsJsonSchema, useOwnCompilers } from './compilers.js'
import { useOwnParsers } from './parsers.js'
import { protectSwagger } from './swagger.js'
import { extendHandlerTimeouts, WAITS_FOR } from './time-limits.js'

/** People pass hooks to a plugin of routes as they would to one route, and believe that the routes are protected. */
export const MISPLACED_HOOKS = misplacedAll(
  ['onRequest', 'preParsing', 'preValidation', 'preHandler'],
  (hook) => `would not run. Call addHook('${hook}', …) in the scope that registers these routes.`
)

interface RouteNeeds {
  /** How long the route may hold its response open on purpose, in milliseconds. */
  waitsFor?: number
  /** Whether the body's schema holds a JSON Schema of the app's, which may rely on the app's formats and keywords. */
  hasAppSchema?: boolean
}

/** Adds what the isolation needs to the options of one of the suite's routes. */
type IsolateRoute = <Options extends { schema: FastifySchema }>(options: Options, needs?: RouteNeeds) => Options

/**
 * Keeps the routes of `scope` working whatever the app has set for its own, which a scope inherits: compilers, parsers,
 * the Swagger transform and time limits. It also adds the headers that all the suite's routes have. The options of
 * each route must pass through the returned function.
 */
export async function isolateRoutes (scope: FastifyInstance): Promise<IsolateRoute> {
  const appReadsJsonSchema = await readsJsonSchema(scope)
  await useOwnCompilers(scope)
  useOwnParsers(scope)
  protectSwagger(scope, { appReadsJsonSchema })
  extendHandlerTimeouts(scope)
  addResponseHeaders(scope)

  return (options, { waitsFor = 0, hasAppSchema = false } = {}) => {
    markOwnSchemas(hasAppSchema && appReadsJsonSchema ? { ...options.schema, body: undefined } : options.schema)
    return { ...options, config: { [WAITS_FOR]: waitsFor } }
  }
}

/** Keeps every response in the scope of `app` out of caches, and adds `Retry-After` to refusals that have a delay. */
function addResponseHeaders (app: FastifyInstance): void {
  app.addHook('onError', (_request, reply, error, done) => {
    setRetryAfter(reply, error)
    done()
  })

  // This is set in `onSend`, because an earlier hook would miss the refusals of the app's own authentication.
  app.addHook('onSend', (_request, reply, payload, done) => {
    reply.header('cache-control', 'no-store')
    done(null, payload)
  })
}
