// The parts that the routes' schemas share. Their examples are what "Try it out" sends and shows at /docs.
import { type Static, type TObject, type TProperties, type TString, Type } from '@sinclair/typebox'
import { ErrorResponseSchema } from 'fastify-coordination'

/** A string in a path or a query. */
export const text = (example: string): TString => Type.String({ examples: [example] })

export const userParams = Type.Object({ userId: text('ada') })

/** A JSON response. It allows other members, since Fastify would otherwise drop them without a word. */
export function answer<Members extends TProperties> (
  description: string, members: Members, example: NoInfer<Static<TObject<Members>>>
): TObject<Members> {
  return Type.Object(members, { description, examples: [example], additionalProperties: true })
}

/** A refusal of the route's own. The schema fits any error, since a guard may refuse with the same status. */
export function refusal (description: string, example: object): typeof ErrorResponseSchema {
  return { ...ErrorResponseSchema, description, examples: [example] }
}
