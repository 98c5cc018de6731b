import type { FastifyRequest } from 'fastify'
import { parseList } from 'structured-headers'
import { InvalidId } from '../../core/common/errors.js'

/** A quoted string. Unlike that of a structured field, it may hold more than ASCII. */
const QUOTED = /^"((?:[^"\\]|\\["\\])*)"$/

/** The ID in the header `name`, if there is one. The header may be repeated, but not with different IDs. */
export function idInHeader (request: FastifyRequest, name: string): unknown {
  const value = request.headers[name]
  if (typeof value !== 'string' || !(value.startsWith('"') || value.includes(','))) return value
  const ids = new Set(linesOf(request, name, value).flatMap(idsInLine))
  if (ids.size > 1) throw new InvalidId(`The ${name} header has ${ids.size} different values, and must have one`)
  return [...ids][0]
}

/** Node.js joins repeated lines with commas, which a bare ID may have too. A value set by a hook is one line. */
function linesOf ({ raw: { rawHeaders = [] } }: FastifyRequest, name: string, value: string): string[] {
  const lines = rawHeaders.filter((_, index) => index % 2 === 1 && rawHeaders[index - 1]?.toLowerCase() === name)
  return lines.join(', ') === value ? lines : [value]
}

/**
 * The IETF draft sends the ID as a structured field: a quoted string, perhaps with parameters, which a proxy may have
 * folded into a list. Most clients send it bare, and any line that is no such field is taken as it is.
 */
function idsInLine (line: string): string[] {
  if (!line.startsWith('"')) return [line]
  const quoted = QUOTED.exec(line)?.[1]
  if (quoted !== undefined) return [quoted.replace(/\\(.)/g, '$1')]
  try {
    const items = parseList(line).map(([item]) => item)
    return items.every((item) => typeof item === 'string') ? items : [line]
  } catch {
    return [line]
  }
}
