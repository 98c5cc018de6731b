import type { FastifyInstance, FastifyRequest, RouteOptions } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import { isRecord } from '../../core/common/options.js'
import type { OlderRecord } from '../../core/dedupe/backend.js'
import type { Constraints, FindConstraints } from '../../core/dedupe/keys.js'

// Routes with one method and path can differ by constraints, such as the host, and an ID belongs to the request's
// values for those. Fastify shows neither to a hook, so this file notes the routes and derives the values again.

type Strategy = Parameters<FastifyInstance['addConstraintStrategy']>[0]
type Declared = Record<string, unknown>

/** Whose ID it is, on a path that has routes with constraints. */
export interface Tenant {
  /** This is unset on the route without constraints, which serves the requests that match no other. */
  constraints: Constraints | undefined
  olderRecord: OlderRecord | undefined
}

const kOptions = Symbol('fastify-coordination.route')

const tables = new WeakMap<object, RouteTable>()

const declaredBy = (route: RouteOptions): Declared => route.constraints ?? {}
const isEmpty = (declared: Declared): boolean => Object.keys(declared).length === 0
const isPrimitive = (value: unknown): boolean => ['string', 'number', 'boolean', 'bigint'].includes(typeof value)

/** Whether a request with `values` is from the only tenant that these routes serve. A version is no tenant. */
function isOnlyTenant (variants: Declared[], values: Constraints): boolean {
  return variants.every((declared) => Object.keys({ ...declared, ...values }).every((name) =>
    name === 'version' || (isPrimitive(declared[name]) && String(declared[name]) === values[name])))
}

function derive (strategy: Strategy, { raw }: FastifyRequest): unknown {
  // The router, too, knows a strategy that takes a callback by its number of parameters.
  if (strategy.deriveConstraint.length !== 3) return strategy.deriveConstraint(raw)
  return new Promise((resolve, reject) => {
    const done = (error: Error | null, value: unknown): void => error ? reject(error) : resolve(value)
    Reflect.apply(strategy.deriveConstraint, strategy, [raw, undefined, done])
  })
}

/** What the router's own strategies read. */
function builtInValue ({ raw: { headers } }: FastifyRequest, name: string, declared: unknown): unknown {
  if (name === 'version') return headers['accept-version']
  if (name !== 'host' || !(declared instanceof RegExp)) return undefined
  const host = String(headers.host || headers[':authority'])
  return host.search(declared) === -1 ? undefined : host
}

/** The routes of one app, as far as any of its dedupe plugins has seen them. */
export class RouteTable {
  /**
   * The routes by method and path. A later `onRoute` hook may still add constraints, so those are read when they are
   * needed.
   */
  readonly #routes = new Map<string, Set<RouteOptions>>()
  readonly #strategies = new Map<string, Strategy>()
  readonly #variants = new Map<string, Declared[]>()

  /** Gives the table of the app, which from now on has the routes of this scope too. */
  static watching (app: FastifyInstance): RouteTable {
    const table = tables.get(app.server) ?? new RouteTable()
    tables.set(app.server, table)
    app.addHook('onRoute', (route) => table.#add(route))

    const config: Record<string, unknown> = app.initialConfig
    for (const options of [config, config.routerOptions]) {
      if (!isRecord(options) || !isRecord(options.constraints)) continue
      for (const strategy of Object.values(options.constraints) as Strategy[]) table.#addStrategy(strategy)
    }
    const { addConstraintStrategy } = app
    app.addConstraintStrategy = (strategy) => {
      addConstraintStrategy.call(app, strategy)
      table.#addStrategy(strategy)
    }
    return table
  }

  /** Gives nothing if no route with the name `route` has constraints, which is the usual case. */
  tenantOf (request: FastifyRequest, route: string, config: object): Promise<Tenant> | undefined {
    const { [kOptions]: options }: { [kOptions]?: RouteOptions } = config
    if (options === undefined) return void this.#assertNoConstraints(request, route)
    const variants = this.#variantsOf(route)
    return variants.length === 0 ? undefined : this.#tenantOn(declaredBy(options), variants, request, route)
  }

  /** Where a route has one tenant, an operator need not name it, and also reaches what was stored without it. */
  readonly findConstraints: FindConstraints = (route, given) => {
    const variants = this.#variantsOf(route)
    if (variants.length === 0 || variants.some(isEmpty)) return [given ?? {}]
    if (given !== undefined) return isOnlyTenant(variants, given) ? [given, {}] : [given]
    const entries = Object.entries(variants[0] ?? {})
    if (variants.length > 1 || entries.some(([name, value]) => name === 'version' || !isPrimitive(value))) return
    return [Object.fromEntries(entries.map(([name, value]) => [name, String(value)])), {}]
  }

  #add (route: RouteOptions & { prefix: string, routePath: string }): void {
    route.config = Object.assign({}, route.config, { [kOptions]: route })
    const url = route.prefix + route.routePath
    // Older versions of Fastify name the root of a prefix in two ways.
    for (const path of route.routePath === '' ? [url, `${url}/`] : [url]) {
      for (const method of [route.method].flat()) {
        const name = `${method} ${path}`
        this.#routes.set(name, (this.#routes.get(name) ?? new Set<RouteOptions>()).add(route))
      }
    }
    this.#variants.clear()
  }

  #addStrategy (strategy: Strategy): void {
    this.#strategies.set(strategy.name, strategy)
  }

  /** The constraints of each route with this name, or an empty list if none of them has any. */
  #variantsOf (route: string): Declared[] {
    let variants = this.#variants.get(route)
    if (variants !== undefined) return variants
    const routes = this.#routes.get(route)
    variants = [...routes ?? []].map(declaredBy)
    if (variants.every(isEmpty)) variants = []
    if (routes !== undefined) this.#variants.set(route, variants)
    return variants
  }

  async #tenantOn (declared: Declared, variants: Declared[], request: FastifyRequest, route: string): Promise<Tenant> {
    if (isEmpty(declared)) {
      return { constraints: undefined, olderRecord: isOnlyTenant(variants, {}) ? undefined : 'unclear' }
    }
    const constraints: Constraints = {}
    for (const [name, wanted] of Object.entries(declared)) {
      const strategy = this.#strategies.get(name)
      const derived = strategy === undefined ? builtInValue(request, name, wanted) : await derive(strategy, request)
      // Where the strategy is out of reach, the route's own value stands for the one that matched it.
      const value = derived ?? (isPrimitive(wanted) ? wanted : undefined)
      if (value === undefined) {
        throw new InvalidOption(`The guard of ${route} cannot read a request's value for the constraint "${name}", `
          + 'and so cannot keep tenants apart. Await the plugin before you call `app.addConstraintStrategy()`.')
      }
      constraints[name] = isPrimitive(value) ? String(value) : JSON.stringify(value)
    }
    return { constraints, olderRecord: isOnlyTenant(variants, constraints) ? 'own' : 'unclear' }
  }

  /** A route that `onRoute` has missed can be guarded only if it is certain to have no constraints. */
  #assertNoConstraints ({ server, method, routeOptions: { url = '' } }: FastifyRequest, route: string): void {
    const names = ['host', 'version', ...this.#strategies.keys()]
    const appHasNone = !names.some((name) => server.hasConstraintStrategy(name))
    // The router does not find a path with an optional parameter by its name.
    if (appHasNone && (url.endsWith('?') || server.hasRoute({ method, url }))) return
    throw new InvalidOption(`${route} was declared before the plugin had loaded or outside its scope, so its guard `
      + 'cannot see its constraints and keep tenants apart. Put `await app.register(coordination)` before the routes.')
  }
}
