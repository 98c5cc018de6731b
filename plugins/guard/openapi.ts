// Adds what guards say of themselves to the document of @fastify/swagger. A route's schema is left alone, since Fastify
// validates and serializes by it, and since the app's transform may read only Zod. So while the document is being made,
// each guarded route has a mark, by which its operation is found and completed afterwards.
import type { FastifyInstance, RouteOptions } from 'fastify'
import { isRecord } from '../../core/common/options.js'
import { descriptions, type GuardDescription } from './description.js'
import { describeOperation } from './operation.js'

/** @fastify/swagger and the usual transforms pass a member that starts with `x-` on to the operation. */
const MARK = 'x-fastify-coordination-guards'

const GUARD_HOOKS = ['onRequest', 'preParsing', 'preValidation', 'preHandler'] as const

/** The scope that @fastify/swagger has decorated. */
export interface SwaggerOwner {
  swagger: (options?: { yaml?: boolean }) => unknown
}

interface GuardedRoute {
  route: RouteOptions
  guards: GuardDescription[]
}

const routesByOwner = new WeakMap<object, GuardedRoute[]>()

/** Only an app that has a document to complete loads this. */
let toYaml: ((document: unknown) => string) | undefined

export function swaggerOwnerOf (scope: FastifyInstance): SwaggerOwner | undefined {
  let owner = scope as { swagger?: unknown } | null
  while (owner !== null && !Object.hasOwn(owner, 'swagger')) owner = Object.getPrototypeOf(owner)
  return typeof owner?.swagger === 'function' ? owner as SwaggerOwner : undefined
}

export function describeGuardsToSwagger (app: FastifyInstance): void {
  let needed = false
  app.addHook('onRoute', function (route) {
    const hooks: object[] = GUARD_HOOKS.flatMap((name) => route[name] ?? [])
    const guards = hooks.flatMap((hook) => descriptions.get(hook) ?? [])
    const owner = guards.length > 0 ? swaggerOwnerOf(this) : undefined
    if (owner === undefined) return
    needed = true
    const routes = routesByOwner.get(owner) ?? completeDocumentsOf(owner)
    routes.push({ route, guards })
  })
  app.addHook('onReady', async () => {
    if (needed) toYaml ??= (await import('yaml')).stringify
  })
}

/** Has `owner.swagger()` describe the guards of the routes in the returned list. */
function completeDocumentsOf (owner: SwaggerOwner): GuardedRoute[] {
  const routes: GuardedRoute[] = []
  routesByOwner.set(owner, routes)
  const makeDocument = owner.swagger
  owner.swagger = function (options) {
    const schemas = routes.map(({ route }) => route.schema)
    // The mark is a string, since Zod's transform would drop a 0.
    routes.forEach(({ route }, index) => { route.schema = Object.assign({ [MARK]: String(index) }, route.schema) })
    try {
      const document = makeDocument.call(this)
      if (isRecord(document)) complete(document, routes)
      return options?.yaml === true ? toYaml?.(document) : document
    } finally {
      routes.forEach(({ route }, index) => { route.schema = schemas[index] })
    }
  }
  return routes
}

/** @fastify/swagger caches its document, so only the first call finds any marks. */
function complete (document: Record<string, unknown>, routes: GuardedRoute[]): void {
  const paths = Object.values(isRecord(document.paths) ? document.paths : {})
  for (const operation of paths.flatMap((path) => isRecord(path) ? Object.values(path) : [])) {
    if (!isRecord(operation) || !(MARK in operation)) continue
    const guards = routes[Number(operation[MARK])]?.guards ?? []
    delete operation[MARK]
    describeOperation(operation, guards, 'swagger' in document)
  }
}
