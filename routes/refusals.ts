import { ErrorResponseSchema } from './schemas.js'

/** A refusal that only HTTP has, and so no code of the suite's. */
export function httpError (statusCode: number, message: string): Error {
  return Object.assign(new Error(message), { statusCode })
}

/** Response schemas for refusals, from what each status means on a route. */
export function refusalSchemas (meanings: Partial<Record<number, string>>): Record<number, typeof ErrorResponseSchema> {
  return Object.fromEntries(Object.entries(meanings).map(([status, description]) => [status, { ...ErrorResponseSchema, description }]))
}
