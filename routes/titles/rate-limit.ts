import rateLimit, { type RateLimitPluginOptions } from '@fastify/rate-limit'
import type { FastifyInstance, FastifyReply, FastifyRequest, RouteOptions } from 'fastify'
import { StoreUnavailable } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import { clientAddress, UNKNOWN_ADDRESS } from '../../plugins/client-address.js'
import type { TitleRoutesSettings } from './options.js'
import { requestCounts } from './request-counts.js'
import { callerOf, type UserOf } from './user.js'

type Limiter = (request: FastifyRequest, reply: FastifyReply) => Promise<void>

/**
 * The rate limit of the title routes. It must not cost users a turn that they have, so its hook only starts the count.
 * Each handler then waits for the verdict with one of the methods here.
 */
export class RateLimit {
  /** Each request's verdict rejects if the request is over the limit, or could not be counted. */
  readonly #verdicts = new WeakMap<FastifyRequest, Promise<void>>()

  /** Limits the routes that are added to the scope of `app` from now on, leaving the app's own limit as it is. */
  async addTo (app: FastifyInstance, settings: TitleRoutesSettings, userOf: UserOf): Promise<void> {
    if (settings.rateLimit === false) return
    // The limiter appends its hook to each route, unless the app has turned it off there or has chosen an earlier hook.
    let others = 0
    app.addHook('onRoute', (route) => { others = preHandlersOf(route).length })
    await app.register(rateLimit, limiterOptions(app, settings, settings.rateLimit, userOf))
    app.addHook('onRoute', (route) => {
      route.preHandler = preHandlersOf(route).map((hook, index) => index < others ? hook : this.#startOnly(hook))
    })
  }

  /** Refuses a request that is over the limit. */
  async enforce (request: FastifyRequest): Promise<void> {
    await this.#verdicts.get(request)
  }

  /** Refuses a request that is over the limit, but first lets it show that its user is still there. */
  async enforceAfter (request: FastifyRequest, showPresence: () => Promise<unknown>): Promise<void> {
    await this.#verdicts.get(request)?.catch(async (refusal: unknown) => {
      if (!(refusal instanceof StoreUnavailable)) await showPresence().catch(ignore)
      throw refusal
    })
  }

  /** Runs `act` at once, whatever the verdict. A request over the limit is refused only if its user had no turn. */
  async enforceUnless<T> (reply: FastifyReply, act: () => Promise<T>, hadTurn: (result: T) => boolean): Promise<T> {
    const [acted, verdict] = await Promise.allSettled([act(), this.#verdicts.get(reply.request)])
    if (verdict.status === 'rejected' && (acted.status === 'rejected' || !hadTurn(acted.value))) throw verdict.reason
    if (acted.status === 'rejected') throw acted.reason
    reply.removeHeader('retry-after')
    return acted.value
  }

  #startOnly (limiter: Limiter): Limiter {
    return async (request, reply) => {
      const verdict = limiter(request, reply)
      verdict.catch(ignore)
      this.#verdicts.set(request, verdict)
    }
  }
}

function preHandlersOf (route: RouteOptions): Limiter[] {
  return [route.preHandler ?? []].flat() as Limiter[]
}

function limiterOptions (
  app: FastifyInstance, settings: TitleRoutesSettings, given: RateLimitPluginOptions, userOf: UserOf
): RateLimitPluginOptions {
  const { queue, turnIds } = settings
  const { allowList, redis } = given
  const options: RateLimitPluginOptions = {
    // All the turns of a user share one budget.
    max: turnIds ? 1200 : 120,
    timeWindow: 60_000,
    hook: 'preHandler',
    keyGenerator: (request) => callerOf(request, settings, userOf),
    store: redis === undefined ? requestCounts(queue, app.prefix) : undefined,
    ...given,
    global: true
  }
  // An allow list usually holds addresses, but the limiter would compare it only with the key, which names the user.
  if (Array.isArray(allowList)) {
    const exactly = (request: { ip: string }): string => clientAddress(request, { ipv6Subnet: 128 })
    const addresses = new Set(allowList.map((entry) => exactly({ ip: String(entry) })))
    addresses.delete(UNKNOWN_ADDRESS)
    options.allowList = (request, key) => allowList.includes(key) || addresses.has(exactly(request))
  }
  return options
}
