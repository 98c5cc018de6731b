import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox'
import { type TSchema, Type } from '@sinclair/typebox'
import type {
  FastifyBaseLogger, FastifyInstance, FastifyPluginAsync, FastifyRequest, RawReplyDefaultExpression,
  RawRequestDefaultExpression, RawServerDefault
} from 'fastify'
import fp from 'fastify-plugin'
import { StoreUnavailable } from '../../core/common/errors.js'
import type { Store } from '../../core/store/store.js'
import type { Queue } from '../../core/title-queue/queue.js'
import { EVENT_STREAM_ROUTE, eventStream } from '../shared/event-stream.js'
import type { InputCheck } from '../shared/input.js'
import { isolateRoutes } from '../shared/isolation.js'
import { asBadRequest, refusalSchemas } from '../shared/refusals.js'
import { hangUpSignal } from '../shared/time-limits.js'
import { actionOf, type AdminAction, type AdminChange, type Authorize, needs, restrictAccess } from './access.js'
import { watchChanges } from './changes.js'
import { pageHeaders } from './document.js'

/** The page takes a stream that has been silent for a little longer than this for dead. */
const HEARTBEAT_MS = 5000

// What each status code means: on every route, and on those that take input or change something.
const ANY = { 403: 'The caller may not do this.', 503: 'The store is unavailable, or the app is closing.' }
const INPUT = { 400: 'The input is not valid.' }
const CHANGE = {
  403: 'The caller may not do this, or the request comes from another origin.',
  415: 'The body is not JSON.'
}

type TypedApp = FastifyInstance<
  RawServerDefault, RawRequestDefaultExpression, RawReplyDefaultExpression, FastifyBaseLogger, TypeBoxTypeProvider
>

export interface AdminSettings {
  authorize: Authorize
  onAction?: ((request: FastifyRequest, change: AdminChange) => unknown) | undefined
  /** Whether the routes are in the app's OpenAPI document. */
  openapi: boolean
  /** The routes' tag in OpenAPI, and what their operation IDs end with. */
  tag: string
  suffix: string
}

interface Operation<Answer extends TSchema> {
  id: string
  summary: string
  description?: string
  answer: Answer
  /** What further status codes mean. */
  refusals?: Record<number, string>
  /** How long the route may hold its response open on purpose, in milliseconds. */
  waitsFor?: number
}

type Input = { querystring?: TSchema, params?: TSchema, body?: TSchema }
type Isolate = Awaited<ReturnType<typeof isolateRoutes>>

interface RouteOptions<Answer, Given> {
  attachValidation: true
  preValidation: InputCheck
  schema: Given & { response: { 200: Answer } }
}

function textResponse (type: string, description: string): TSchema {
  return Type.Unsafe({ description, content: { [type]: { schema: Type.String() } } })
}

/** A scope of routes for operators. The console and the routes of one queue are both built on it. */
export class Admin {
  readonly app: TypedApp
  readonly #isolate: Isolate
  readonly #settings: AdminSettings

  static async open (scope: FastifyInstance, settings: AdminSettings): Promise<Admin> {
    const isolate = await isolateRoutes(scope)
    restrictAccess(scope, settings.authorize)
    return new Admin(scope, isolate, settings)
  }

  private constructor (scope: FastifyInstance, isolate: Isolate, settings: AdminSettings) {
    this.app = scope.withTypeProvider<TypeBoxTypeProvider>()
    this.#isolate = isolate
    this.#settings = settings
  }

  /** The options of a route that needs `action`. `checks` run before validation, and fail only after authorization. */
  route<Answer extends TSchema, Given extends Input> (
    action: AdminAction, operation: Operation<Answer>, input: Given, ...checks: InputCheck[]
  ): RouteOptions<Answer, Given> {
    const { id, answer, refusals, waitsFor, ...words } = operation
    const { openapi, tag, suffix } = this.#settings
    const meanings = { ...ANY, ...Object.keys(input).length > 0 && INPUT, ...action !== 'read' && CHANGE, ...refusals }
    const response = { 200: answer, ...refusalSchemas(meanings) }
    const schema = { operationId: id + suffix, ...words, tags: [tag], hide: !openapi, ...input, response }
    const options = this.#isolate({ schema, config: {} }, { waitsFor })
    return Object.assign(options, { attachValidation: true as const, preValidation: needs(action, checks) })
  }

  /** Awaits a change. Logs it and tells `onAction`, unless its result says that there was nothing to change. */
  async change<T> (request: FastifyRequest, target: AdminChange['target'], call: Promise<T>): Promise<T> {
    const result = await asBadRequest(call).catch(async (error: unknown) => {
      if (error instanceof StoreUnavailable) await this.#report(request, { target, unconfirmed: true })
      throw error
    })
    if (result !== false && result !== 'none') await this.#report(request, { target })
    return result
  }

  addPage (path: string, id: string, summary: string, html: string): void {
    const answer = textResponse('text/html', 'The page.')
    this.app.get(path, this.route('read', { id, summary, answer }, {}), async (_request, reply) => {
      reply.headers(pageHeaders)
      return html
    })
  }

  /** Adds the stream on which the page hears that one of the `queues` has changed, and that the server is there. */
  addEvents (path: string, id: string, store: Store, queues: readonly Queue[]): void {
    const answer = textResponse('text/event-stream', 'Server-sent events: one now, and one after changes.')
    const options = this.route('read', { id, summary: 'Hear when a queue changes', answer, waitsFor: Infinity }, {})
    this.app.get(path, { ...options, ...EVENT_STREAM_ROUTE }, async (_request, reply) => {
      const changes = watchChanges(store, queues, hangUpSignal(reply))
      return eventStream(reply, changes, { store, heartbeat: HEARTBEAT_MS, toPayload: (event) => event })
    })
  }

  /** A failure of `onAction` cannot take the change back. */
  async #report (request: FastifyRequest, what: Omit<AdminChange, 'action'>): Promise<void> {
    const change = { action: actionOf(request), ...what } as AdminChange
    request.log.info(change, 'fastify-coordination: an operator has made a change')
    try {
      await this.#settings.onAction?.(request, change)
    } catch (err) {
      request.log.error({ err }, 'fastify-coordination: onAction failed')
    }
  }
}

/** Makes the plugin that runs `serve` in a scope of its own. */
export function adminPlugin<Options extends { prefix?: string }> (
  name: string, serve: FastifyPluginAsync<Options>
): FastifyPluginAsync<Options> {
  return fp(async (app: FastifyInstance, options: Options) => {
    // Fastify serves `/` both with and without a trailing slash only if the prefix does not end in one.
    await app.register(serve, { ...options, prefix: options.prefix?.replace(/\/$/, '') })
  }, { name, fastify: '5.x' })
}
