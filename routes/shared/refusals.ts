import { Type } from '@sinclair/typebox'
import { InvalidOption } from '../../core/common/errors.js'

/**
 * The body of every refusal. Its members are optional and untyped, and others are allowed, because the serializer
 * would otherwise change what an app's own error handler sends.
 */
export const ErrorResponseSchema = Type.Partial(Type.Object({
  statusCode: Type.Unknown({ description: 'The HTTP status.' }),
  code: Type.Unknown({ description: 'A stable name, such as FST_COORD_INVALID_ID.' }),
  error: Type.Unknown({ description: 'The name of the HTTP status.' }),
  message: Type.Unknown({ description: 'What went wrong.' })
}), { additionalProperties: true })

/** Makes a route's response schemas for its refusals, from what each status code means on that route. */
export function refusalSchemas (meanings: Partial<Record<number, string>>): Record<number, typeof ErrorResponseSchema> {
  return Object.fromEntries(
    Object.entries(meanings).map(([status, description]) => [status, { ...ErrorResponseSchema, description }])
  )
}

/** Makes an error for a refusal that exists only over HTTP, and therefore has no code in `errorCodes`. */
export function httpError (statusCode: number, message: string): Error {
  return Object.assign(new Error(message), { statusCode })
}

/** Turns a bad option into a 400, for a method whose options come from the request. */
export function asBadRequest<Result> (call: Promise<Result>): Promise<Result> {
  return call.catch((error: unknown) => {
    throw error instanceof InvalidOption ? Object.assign(error, { statusCode: 400 }) : error
  })
}
