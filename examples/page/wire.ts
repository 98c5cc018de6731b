// What the page and the server send each other. The types come from the schemas that the routes themselves use.
import type { Static } from '@sinclair/typebox'
import type {
  AbortTitleBodySchema, AbortTitleResponseSchema, ExtendTitleBodySchema, ExtendTitleResponseSchema,
  RequestTitleBodySchema, RequestTitleResponseSchema
} from 'fastify-coordination'
import type { BoardSchema } from '../board.js'

export type Board = Static<typeof BoardSchema>
export type Title = Board['titles'][number]
export type User = Board['users'][number]
export type Turn = User['turns'][number]
export type Hold = Extract<Turn, { status: 'granted' }>
export type TurnEvent = Board['events'][number]

export interface Posts {
  'request-title': { body: Static<typeof RequestTitleBodySchema>, answer: Static<typeof RequestTitleResponseSchema> }
  'abort-title': { body: Static<typeof AbortTitleBodySchema>, answer: Static<typeof AbortTitleResponseSchema> }
  'extend-title': { body: Static<typeof ExtendTitleBodySchema>, answer: Static<typeof ExtendTitleResponseSchema> }
}
