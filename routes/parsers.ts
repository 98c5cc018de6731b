import { parse, type ParsedUrlQuery } from 'node:querystring'
import { isDeepStrictEqual } from 'node:util'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { isRecord } from '../core/common/options.js'

/** The query as the URL has it, whatever the app's parser makes of it. */
export function queryInUrl ({ url }: FastifyRequest): ParsedUrlQuery {
  const start = url.indexOf('?')
  return start === -1 ? {} : parse(url.slice(start + 1))
}

/** The names that the route's schema has for a part of the request. */
export function declaredNames (request: FastifyRequest, part: 'body' | 'querystring'): string[] {
  const schema = request.routeOptions.schema?.[part]
  return isRecord(schema) && isRecord(schema.properties) ? Object.keys(schema.properties) : []
}

/**
 * Makes up for parsers that do not give the routes of `scope` their input. The app's parsers still run, since its
 * authentication may rely on them.
 */
export function useOwnParsers (scope: FastifyInstance): void {
  const { onProtoPoisoning = 'error', onConstructorPoisoning = 'error' } = scope.initialConfig
  const parseJson = scope.getDefaultJsonParser(onProtoPoisoning, onConstructorPoisoning)
  if (!scope.hasContentTypeParser('application/json')) {
    scope.addContentTypeParser('application/json', { parseAs: 'string' }, parseJson)
  }

  scope.addHook('preValidation', (request, _reply, done) => {
    restoreQuery(request)
    // Apps that check signatures often keep every body as bytes.
    if (!Buffer.isBuffer(request.body)) return done()
    void parseJson(request, request.body.toString() || 'null', (error, body) => {
      request.body = body
      done(error ?? undefined)
    })
  })
}

/** Takes from the URL what the app's parser has renamed or converted, since `007` and `7` are different IDs. */
function restoreQuery (request: FastifyRequest): void {
  const query = isRecord(request.query) ? request.query : {}
  const doubtful = declaredNames(request, 'querystring').filter((name) => typeof query[name] !== 'string')
  if (doubtful.length === 0) return
  const inUrl = queryInUrl(request)
  for (const name of doubtful) {
    if (inUrl[name] === undefined) continue
    // A value that is not the parser's was put there by one of the app's hooks, and must win over the caller's.
    const found = request.server.findRoute({ method: request.method, url: request.url })
    if (found !== null && isDeepStrictEqual(query[name], found.searchParams?.[name])) query[name] = inUrl[name]
  }
  request.query = query
}
