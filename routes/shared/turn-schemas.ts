// The parts of a schema that name a turn. The title routes and the admin routes both build on them.
import { type TInteger, type TString, type TUnion, Type } from '@sinclair/typebox'

const ID_RULES = 'Up to 512 bytes. Surrounding spaces are dropped.'

export function idInQuery (what: string): TString {
  return Type.String({ minLength: 1, description: `${what} ${ID_RULES}` })
}

export function idInBody (what: string): TUnion<[TString, TInteger]> {
  const description = `${what} ${ID_RULES} A safe integer counts as its decimal string.`
  return Type.Union([Type.String({ minLength: 1 }), Type.Integer()], { description })
}

export function positiveInteger (description: string): TInteger {
  return Type.Integer({ minimum: 1, maximum: Number.MAX_SAFE_INTEGER, description })
}

const TURN_ID = 'Tells apart several turns of the user for the title.'

export const turnInQuery = {
  userId: idInQuery('The user.'), titleId: idInQuery('The title.'), turnId: Type.Optional(idInQuery(TURN_ID))
}

export const turnInBody = {
  userId: idInBody('The user.'), titleId: idInBody('The title.'), turnId: Type.Optional(idInBody(TURN_ID))
}

export const endReasons = (['released', 'cancelled', 'expired', 'idle', 'failed', 'kicked'] as const)
  .map((reason) => Type.Literal(reason))

/** The members of a body that ends a turn, whether its user aborts it or an operator kicks it. */
export const turnToEnd = {
  ...turnInBody,
  fence: Type.Optional(positiveInteger('Ends only the grant with this fence.'))
}
