import { Type } from '@sinclair/typebox'
import type { FastifyInstance, FastifySchema, RouteOptions } from 'fastify'
import { isRecord } from '../../core/common/options.js'

type Compiler<Definition, Compiled> = (definition: Definition) => Compiled
type ValidatorCompiler = NonNullable<RouteOptions['validatorCompiler']>
type SerializerCompiler = NonNullable<RouteOptions['serializerCompiler']>

const ownSchemas = new WeakSet<object>()
const isOwn = (schema: unknown): boolean => isRecord(schema) && ownSchemas.has(schema)

function inputSchemas ({ body, querystring, params, headers }: FastifySchema): unknown[] {
  return [body, querystring, params, headers].filter((schema) => schema !== undefined)
}

function responseSchemas ({ response }: FastifySchema): unknown[] {
  return Object.values(response ?? {}).flatMap((schema: unknown) => isRecord(schema) && isRecord(schema.content)
    ? Object.values(schema.content).map((media) => isRecord(media) ? media.schema : media)
    : [schema])
}

/** Records the suite's schemas, to tell them from those that the app's `onRoute` hooks add to the same route. */
export function markOwnSchemas (schema: FastifySchema): void {
  for (const part of [...inputSchemas(schema), ...responseSchemas(schema)]) if (isRecord(part)) ownSchemas.add(part)
}

/** Compiles the suite's schemas as Fastify does by default, and leaves any others in `scope` to the app's compilers. */
export async function useOwnCompilers (scope: FastifyInstance): Promise<void> {
  // Fastify too loads these only for an app that has schemas.
  const { AjvCompiler } = await import('@fastify/ajv-compiler')
  const { SerializerSelector } = await import('@fastify/fast-json-stringify-compiler')
  const buildValidator = AjvCompiler()
  const buildSerializer = SerializerSelector()
  // The app's shared schemas need not be JSON Schema, so they are loaded only for a schema that refers to one.
  const sharedFor = (schema: unknown): Record<string, object> =>
    JSON.stringify(schema).includes('"$ref"') ? scope.getSchemas() as Record<string, object> : {}

  const validator: ValidatorCompiler = ({ schema }) =>
    buildValidator(sharedFor(schema), { customOptions: {} })({ schema })
  const serializer: SerializerCompiler = ({ schema, method, url, httpStatus = '' }) =>
    buildSerializer(sharedFor(schema))({ schema, method, url, httpStatus })

  scope.addHook('onRoute', (route) => {
    const { schema = {}, validatorCompiler = scope.validatorCompiler } = route
    const { serializerCompiler = scope.serializerCompiler } = route
    Object.assign(route, {
      validatorCompiler: chooseCompiler(inputSchemas(schema), validator, validatorCompiler),
      serializerCompiler: chooseCompiler(responseSchemas(schema), serializer, serializerCompiler)
    })
  })
  // An inherited reply serializer would override the response schemas. Without one, Fastify uses the schemas.
  scope.setReplySerializer(null as never)
}

/**
 * Gives the compiler for a route with these schemas. If one of them is the app's and the app has set no compiler, it
 * gives `undefined`, because Fastify builds its default compiler later, and only for a route that has none.
 */
function chooseCompiler<Definition extends { schema: unknown }, Compiled> (
  schemas: unknown[],
  ownCompiler: Compiler<Definition, Compiled>,
  appCompiler: Compiler<Definition, Compiled> | undefined
): Compiler<Definition, Compiled> | undefined {
  if (schemas.every(isOwn)) return ownCompiler
  return appCompiler && ((definition) => isOwn(definition.schema) ? ownCompiler(definition) : appCompiler(definition))
}

/**
 * Whether the app's validator compiler understands JSON Schema. One for another kind of schema, such as Zod's, does
 * not, and the only way to find out is to try it.
 */
export async function readsJsonSchema ({ validatorCompiler, prefix }: FastifyInstance): Promise<boolean> {
  if (validatorCompiler === undefined) return true
  try {
    const schema = Type.Object({ titleId: Type.String() })
    const validate = validatorCompiler({ schema, method: 'POST', url: prefix, httpPart: 'body' })
    const accepts = async (body: object): Promise<boolean> => {
      try {
        const result: unknown = await validate(body)
        return result !== false && !(isRecord(result) && result.error)
      } catch {
        return false
      }
    }
    return await accepts({ titleId: 'A' }) && !await accepts({})
  } catch {
    return false
  }
}
