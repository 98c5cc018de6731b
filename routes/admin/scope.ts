import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox'
import { type TSchema, Type } from '@sinclair/typebox'
import type {
  FastifyBaseLogger, FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest, RawReplyDefaultExpression,
  RawRequestDefaultExpression, RawServerDefault
} from 'fastify'
import fp from 'fastify-plugin'
import type { OpenStore } from '../../core/backends/types.js'
import { Changed, StoreUnavailable } from '../../core/common/errors.js'
import { isRecord, label, refuse } from '../../core/common/options.js'
import type { Store } from '../../core/store/store.js'
import type { Queue } from '../../core/title-queue/queue.js'
import { EVENT_STREAM_ROUTE, eventStream } from '../shared/event-stream.js'
import type { InputCheck } from '../shared/input.js'
import { isolateRoutes } from '../shared/isolation.js'
import { asBadRequest, httpError, refusalSchemas } from '../shared/refusals.js'
import { hangUpSignal } from '../shared/time-limits.js'
import { actionOf, type AdminAction, type AdminChange, type Authorize, needs, restrictAccess } from './access.js'
import { type Action, Activity } from './activity.js'
import { AdminActionsQuerySchema, AdminActionsResponseSchema } from './api/action-schemas.js'
import { watchChanges } from './changes.js'
import { pageFor, refuseInWords } from './document.js'
import type { PageData } from './page-data.js'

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
  operator: ((request: FastifyRequest) => unknown) | undefined
  pageHeaders: ((request: FastifyRequest, reply: FastifyReply) => unknown) | undefined
  /** Whether a recorded change is about something that these routes show. */
  shows: (action: Action) => boolean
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

interface Change<Result> {
  /** Reads how the target stands, for the record. */
  before (): Promise<Action['before']>
  /** Gives `false` or `'none'` if there was nothing to change. */
  make (operator: string | undefined): Promise<Result>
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

function checkHeaders (headers: unknown): Record<string, string> {
  const isText = (entry: [string, unknown]): entry is [string, string] => typeof entry[1] === 'string'
  const entries = isRecord(headers) ? Object.entries(headers) : undefined
  return entries?.every(isText) ? Object.fromEntries(entries) : refuse('pageHeaders()', 'an object of strings', headers)
}

/** A scope of routes for operators. The console and the routes of one queue are both built on it. */
export class Admin {
  readonly app: TypedApp
  readonly #isolate: Isolate
  readonly #settings: AdminSettings
  readonly #store: Store
  readonly #activity: Activity

  static async open (scope: FastifyInstance, open: OpenStore, settings: AdminSettings): Promise<Admin> {
    const isolate = await isolateRoutes(scope)
    restrictAccess(scope, settings.authorize)
    return new Admin(scope, open, isolate, settings)
  }

  private constructor (scope: FastifyInstance, open: OpenStore, isolate: Isolate, settings: AdminSettings) {
    this.app = scope.withTypeProvider<TypeBoxTypeProvider>()
    this.#isolate = isolate
    this.#settings = settings
    this.#store = open.store
    this.#activity = new Activity(open.store, open.backends.journal(), settings.shows)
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

  /** Makes a change, and records and reports it unless there was nothing to change. */
  async change<Result> (request: FastifyRequest, target: Action['target'], change: Change<Result>): Promise<Result> {
    const action = actionOf(request) as AdminChange['action']
    const operator = await this.#operatorOf(request)
    const changeId = request.headers['x-change-id']?.toString()
    if (changeId !== undefined && !/^[\w-]{1,64}$/.test(changeId)) {
      throw httpError(400, 'The header x-change-id must have 1 to 64 letters, digits, "_" and "-"')
    }
    const [before, isRepeat] = await Promise.all([
      change.before().catch(() => undefined),
      // A target can come back to the state that was seen, and a request that was held up would then act again.
      changeId !== undefined && this.#activity.has(changeId).catch(() => false)
    ])
    if (isRepeat) throw new Changed('A change with this x-change-id has been made already')
    const entry = { at: Date.now(), operator: operator ?? null, action, target, before, changeId }
    const result = await asBadRequest(change.make(operator)).catch(async (error: unknown) => {
      if (!(error instanceof StoreUnavailable)) throw error
      void this.#activity.record({ ...entry, unconfirmed: true })
      await this.#report(request, { action, target, unconfirmed: true })
      throw error
    })
    if (result === false || result === 'none') return result
    await Promise.all([this.#activity.record(entry), this.#report(request, { action, target })])
    return result
  }

  /** Serves the page at `path`, with and without a slash at its end. */
  addPage (path: string, id: string, summary: string, data: Omit<PageData, 'headers'>): void {
    const answer = textResponse('text/html', 'The page.')
    const options = { ...this.route('read', { id, summary, answer }, {}), onSend: refuseInWords }
    void this.app.register(async (scope) => void scope.get('/', options, async (request, reply) => {
      const headers = checkHeaders(await this.#settings.pageHeaders?.(request, reply) ?? {})
      return pageFor(reply, { ...data, headers })
    }), { prefix: path })
  }

  /**
   * Adds what every page reads under `path`: the record of changes, and the stream on which it hears that one of the
   * `queues` has changed and that the server is there.
   */
  addNews (path: string, id: string, queues: readonly Queue[]): void {
    const store = this.#store
    const answer = textResponse('text/event-stream', 'Server-sent events: one now, and one after changes.')
    const options = this.route('read', { id, summary: 'Hear when a queue changes', answer, waitsFor: Infinity }, {})
    this.app.get(`${path}/events`, { ...options, ...EVENT_STREAM_ROUTE }, async (_request, reply) => {
      const changes = watchChanges(store, queues, hangUpSignal(reply))
      return eventStream(reply, changes, { store, heartbeat: HEARTBEAT_MS, toPayload: (event) => event })
    })

    this.app.get(`${path}/actions`, this.route('read', {
      id: 'listActions', summary: 'List who changed what', answer: AdminActionsResponseSchema
    }, { querystring: AdminActionsQuerySchema }), async ({ query }) => {
      return { actions: await this.#activity.list(query), now: Date.now() }
    })
  }

  async #operatorOf (request: FastifyRequest): Promise<string | undefined> {
    if (this.#settings.operator === undefined) return undefined
    const name = await this.#settings.operator(request)
    return label(['number', 'bigint'].includes(typeof name) ? String(name) : name, 'operator()')
  }

  /** A failure of `onAction` cannot take the change back. */
  async #report (request: FastifyRequest, change: AdminChange): Promise<void> {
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
