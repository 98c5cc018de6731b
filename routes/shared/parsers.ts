import { parse, type ParsedUrlQuery } from 'node:querystring'
import { isDeepStrictEqual } from 'node:util'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { isRecord } from '../../core/common/options.js'

/** Parses the query from the URL itself, without the app's parser. */
export function queryInUrl ({ url }: FastifyRequest): ParsedUrlQuery {
  const start = url.indexOf('?')
  return start === -1 ? {} : parse(url.slice(start + 1))
}

/** Gives the names that the route's schema declares for a part of the request. */
export function declaredNames (request: FastifyRequest, part: 'body' | 'querystring'): string[] {
  const schema = request.routeOptions.schema?.[part]
  return isRecord(schema) && isRecord(schema.properties) ? Object.keys(schema.properties) : []
}

/**
 * Gives the routes of `scope` a JSON body and a query of strings, even if the app has replaced or removed the parsers
 * for them. The app's parsers still run, since its authentication may rely on them.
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
  const changed = declaredNames(request, 'querystring').filter((name) => typeof query[name] !== 'string')
  if (changed.length === 0) return
  const inUrl = queryInUrl(request)
  for (const name of changed) {
    if (inUrl[name] === undefined) continue
    // A value that is not the parser's was put there by one of the app's hooks, and must win over the caller's.
    const found = request.server.findRoute({ method: request.method, url: request.url })
    if (found !== null && isDeepStrictEqual(query[name], found.searchParams?.[name])) query[name] = inUrl[name]
  }
  request.query = query
}
