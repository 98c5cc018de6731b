import { type TObject, type TOptional, type TProperties, type TSchema, Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import { operationSuffix } from '../shared/queue.js'
import { refusalSchemas } from '../shared/refusals.js'
import type { TitleRoutesSettings } from './options.js'

type WithUser = TProperties & { userId: TSchema }

type Input<Properties extends WithUser>
  = TObject<Properties> | TObject<{ userId: TOptional<TSchema> } & Omit<Properties, 'userId'>>

/** Builds the routes' schemas from the options, so that generated API docs promise what is really served. */
export class RouteSchemas {
  readonly #settings: TitleRoutesSettings
  readonly #suffix: string

  constructor (app: FastifyInstance, settings: TitleRoutesSettings) {
    this.#settings = settings
    this.#suffix = operationSuffix(app, settings.queue)
  }

  /** Gives the members of a schema that name the route in OpenAPI. */
  operation (id: string, summary: string): { operationId: string, summary: string, tags: string[] } {
    return { operationId: id + this.#suffix, summary, tags: ['titles'] }
  }

  /** Gives the schema of a body or query, as far as the options ask for its `userId` and allow a `turnId`. */
  input<Properties extends WithUser> (properties: Properties): Input<Properties> {
    const accepted = { ...properties }
    if (!this.#settings.turnIds) delete accepted.turnId
    // API explorers would make up a value for each optional member, and a made-up fence matches no hold.
    const examples = (turn: object): object => 'fence' in accepted ? { examples: [{ ...turn, titleId: 'A' }] } : {}
    if (this.#settings.user === 'trusted') return Type.Object(accepted, examples({ userId: 'ada' }))
    const { userId, ...rest } = accepted
    return Type.Object({ userId: Type.Optional(userId), ...rest }, examples({}))
  }

  /** Gives the response schemas for the refusals that every route has, and for the route's `own`. */
  refusals (own: Record<number, string> = {}): ReturnType<typeof refusalSchemas> {
    const { user, rateLimit } = this.#settings
    return refusalSchemas({
      400: 'An ID is missing, or the input is not valid.',
      ...user !== 'trusted' && { 401: 'Nobody is signed in.', 403: 'The userId is another user\'s.' },
      404: 'The title is not known.',
      ...rateLimit !== false && { 429: 'Too many requests.' },
      503: 'The store is unavailable, or the app is closing.',
      ...own
    })
  }
}
