import { hash } from 'node:crypto'
import type { FastifyRequest } from 'fastify'
import { isRecord } from '../../core/common/options.js'

/** Marks, on the stack of `fingerprintOf`, where the members of `container` end. */
class EndOf {
  constructor (readonly container: object) {}
}

/** Whether `value` is a part from @fastify/multipart. Such a part is among its own `fields`, which JSON cannot fake. */
function isFormPart (value: object): value is Record<string, unknown> {
  if (!('fields' in value && 'fieldname' in value)) return false
  if (!isRecord(value.fields) || typeof value.fieldname !== 'string') return false
  const sameName = value.fields[value.fieldname]
  return sameName === value || (Array.isArray(sameName) && sameName.includes(value))
}

/**
 * A character for the kind of `container`, and its members in an order that does not depend on that of its properties.
 * Gives nothing if the members cannot be read.
 */
function membersOf (container: object): [kind: string, members: unknown[]] | undefined {
  if (Array.isArray(container)) return ['[', container]
  if (isFormPart(container)) {
    const { filename, mimetype, value, _buf: bytes } = container
    // A file that `onFile` streamed elsewhere has left nothing to compare.
    return value === undefined && !Buffer.isBuffer(bytes) ? undefined : ['@', [filename, mimetype, value, bytes]]
  }
  if ('toJSON' in container && typeof container.toJSON === 'function') return ['=', [container.toJSON()]]
  if (container instanceof Map || container instanceof Set || container instanceof URLSearchParams) {
    return ['<', [...container]]
  }
  if (Object.prototype.toString.call(container) !== '[object Object]') return undefined
  if ('pipe' in container && typeof container.pipe === 'function') return undefined
  const members: unknown[] = []
  for (const name of Object.keys(container).sort()) {
    const member: unknown = Reflect.get(container, name)
    if (member !== undefined) members.push(name, member)
  }
  return ['{', members]
}

/** A digest of `root`, or nothing if it holds a stream, a function or a cycle. It works at any depth. */
export function fingerprintOf (root: unknown): string | undefined {
  const stack = [root]
  const open = new Set<object>()
  let text = ''
  while (stack.length > 0) {
    const value = stack.pop()
    if (typeof value === 'string') {
      // Lone surrogates have to be escaped, since they all have the same UTF-8 form.
      text += value.isWellFormed() ? `$${value.length}:${value}` : JSON.stringify(value)
    } else if (typeof value === 'function' || typeof value === 'symbol') {
      return undefined
    } else if (typeof value !== 'object' || value === null) {
      text += `${String(value)};`
    } else if (value instanceof EndOf) {
      open.delete(value.container)
      text += ')'
    } else if (value instanceof Uint8Array) {
      text += `#${hash('sha256', value, 'base64url')}`
    } else {
      const content = open.has(value) ? undefined : membersOf(value)
      if (content === undefined) return undefined
      open.add(value)
      text += content[0]
      stack.push(new EndOf(value))
      for (const member of content[1]) stack.push(member)
    }
  }
  return hash('sha256', text, 'base64url')
}

function announcesBody ({ method, headers }: FastifyRequest): boolean {
  if (method === 'GET' || method === 'HEAD' || headers['content-length'] === '0') return false
  return (headers['content-length'] ?? headers['transfer-encoding'] ?? headers['content-type']) !== undefined
}

/** The digest of a request's path, query and body, or nothing if its body is still on the wire. */
export function requestFingerprint (request: FastifyRequest): string | undefined {
  const { url, query, body } = request
  if (body === undefined && announcesBody(request)) return undefined
  const queryStart = url.indexOf('?')
  return fingerprintOf([queryStart === -1 ? url : url.slice(0, queryStart), query, body])
}
