import { type TObject, type TOptional, type TProperties, type TSchema, Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import { internalsOf } from '../../core/title-queue/internals.js'
import type { TitleQueue } from '../../plugins/title-queue.js'
import type { TitleRoutesSettings } from './options.js'
import { refusalSchemas } from '../refusals.js'

type WithUser = TProperties & { userId: TSchema }

type Input<Properties extends WithUser> = TObject<Properties> | TObject<{ userId: TOptional<TSchema> } & Omit<Properties, 'userId'>>

/** Keeps operation IDs unique in an app that serves several queues. */
export function operationSuffix (app: FastifyInstance, queue: TitleQueue): string {
  return queue === app.titleQueue ? '' : `_${internalsOf(queue).name}`
}

/** Fits the routes' schemas to the options, so that generated API docs promise what is really served. */
export class RouteDescriber {
  readonly #settings: TitleRoutesSettings
  readonly #suffix: string

  constructor (app: FastifyInstance, settings: TitleRoutesSettings) {
    this.#settings = settings
    this.#suffix = operationSuffix(app, settings.queue)
  }

  operation (id: string, summary: string): { operationId: string, summary: string, tags: string[] } {
    return { operationId: id + this.#suffix, summary, tags: ['titles'] }
  }

  /** `userId` is optional where authentication supplies it. */
  input<Properties extends WithUser> (properties: Properties): Input<Properties> {
    const { userId, ...rest } = properties
    return this.#settings.user === undefined ? Type.Object(properties) : Type.Object({ userId: Type.Optional(userId), ...rest })
  }

  /** The refusals that every route has, with a route's `own`. */
  refusals (own: Record<number, string> = {}): ReturnType<typeof refusalSchemas> {
    const { user, rateLimit } = this.#settings
    return refusalSchemas({
      400: 'An ID is missing, or the input is not valid.',
      ...user !== undefined && { 401: 'Nobody is signed in.', 403: 'The userId is another user\'s.' },
      404: 'The title is not known.',
      ...rateLimit !== false && { 429: 'Too many requests.' },
      503: 'The store is unavailable, or the app is closing.',
      ...own
    })
  }
}
