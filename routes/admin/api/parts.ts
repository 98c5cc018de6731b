// Pieces that the schemas of the operators' routes have in common.
import {
  type TLiteral, type TNumber, type TOptional, type TString, type TUnion, type TUnsafe, Type
} from '@sinclair/typebox'

export const oneOf = <const Word extends string>(...words: Word[]): TUnion<TLiteral<Word>[]> =>
  Type.Union<TLiteral<Word>[]>(words.map((word) => Type.Literal(word)))

export const textOrNull = (description: string): TUnsafe<string | null> =>
  Type.Unsafe({ type: ['string', 'null'], description })

export const timeOf = (what: string): TNumber => Type.Number({ description: `${what}, in epoch milliseconds.` })

export const time = Type.Number({ description: 'Epoch milliseconds.' })
export const now = Type.Number({ description: 'The server\'s time, against which to count ages.' })
export const limit = Type.Optional(Type.Integer({
  minimum: 1, maximum: 1000, description: 'How many to give at most. Default: 100.'
}))

export const search = (where: string): TOptional<TString> =>
  Type.Optional(Type.String({ maxLength: 512, description: `Text that ${where} contains, in any letter case.` }))

export const pause = {
  pauseReason: Type.Optional(Type.String({ description: 'As an operator gave it, or how a task failed.' })),
  pausedBy: Type.Optional(Type.String({ description: 'The operator, if the routes know who that was.' }))
}

export const pauses = Type.Array(Type.Object({
  titleId: Type.Optional(Type.String()),
  unit: Type.Optional(Type.String()),
  reason: Type.String(),
  by: Type.Optional(Type.String())
}), { description: 'The first 100 pauses. One without a title is that of the whole queue.' })
