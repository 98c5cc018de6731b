import type { GuardDescription, HeaderDescriptions } from './description.js'

interface Response {
  $ref?: string
  description?: string
  headers?: Record<string, object>
}

/** The parts of an operation that guards add to. They are alike in OpenAPI 3 and in Swagger 2. */
interface Operation {
  parameters?: { in?: string, name?: string }[]
  responses?: Record<string, Response>
}

const RETRY_AFTER: HeaderDescriptions = {
  'retry-after': { type: 'integer', description: 'The seconds to wait before a retry, if one can help.' }
}

/** What Fastify's own error handler sends. No member is required, since an app may have another. */
const errorSchema = (): object => ({
  type: 'object',
  properties: {
    statusCode: { type: 'integer' }, code: { type: 'string' }, error: { type: 'string' }, message: { type: 'string' }
  }
})

/** Adds to `operation` what its guards read, refuse and set. Whatever it says already stays as it is. */
export function describeOperation (operation: Operation, guards: GuardDescription[], isSwagger2: boolean): void {
  const typed = (type: string): object => isSwagger2 ? { type } : { schema: { type } }
  const responses = operation.responses ??= {}

  function addHeaders (response: Response, headers: HeaderDescriptions = {}): void {
    const present = Object.keys(response.headers ?? {}).map((name) => name.toLowerCase())
    for (const [name, { type, description }] of Object.entries(headers)) {
      if (present.includes(name) || response.$ref !== undefined) continue
      response.headers = { ...response.headers, [name]: { description, ...typed(type) } }
    }
  }

  for (const { reads, sets } of guards) {
    const isListed = operation.parameters?.some((one) => one.in === 'header' && one.name?.toLowerCase() === reads?.name)
    if (reads !== undefined && isListed !== true) {
      operation.parameters = [...operation.parameters ?? [], { in: 'header', ...reads, ...typed('string') }]
    }
    for (const [status, response] of Object.entries(responses)) if (/^[23]/.test(status)) addHeaders(response, sets)
  }

  const refusals = guards.flatMap(({ refusals, sets }) => refusals.map((refusal) => ({ refusal, sets })))
  for (const { refusal: { status, retry, sets: setsHeaders }, sets } of refusals) {
    const meanings = refusals.flatMap(({ refusal }) => {
      return refusal.status === status ? [`${refusal.meaning} (FST_COORD_${refusal.code})`] : []
    })
    // If the route describes the whole range of statuses, Fastify serializes the refusal by that.
    const body = responses[`${Math.floor(status / 100)}XX`] ?? responses.default
      ?? (isSwagger2 ? { schema: errorSchema() } : { content: { 'application/json': { schema: errorSchema() } } })
    const response = responses[status] ??= { ...structuredClone(body), description: [...new Set(meanings)].join(' ') }
    addHeaders(response, { ...retry === true && RETRY_AFTER, ...setsHeaders === true && sets })
  }
}
