import { hash } from 'node:crypto'
import { isRecord } from '../../core/common/options.js'

/** What `fingerprintOf` has met in a value. It shows whether the parsed value still has all that was sent. */
export interface Findings {
  buffers: number
  largeNumbers?: Set<number>
}

/** Marks, on the stack of `fingerprintOf`, where the members of `container` end. */
class EndOf {
  constructor (readonly container: object) {}
}

/** Gives the size of `value` if it is a number beyond 2^53, or the string that JavaScript prints for such a number. */
export function largeNumberIn (value: unknown): number | undefined {
  if (typeof value === 'string') {
    // Nearly every string is ruled out by its length or its first character.
    if (value.length < 5 || value.length > 24 || value.charCodeAt(0) > 57) return undefined
    return String(Number(value)) === value ? largeNumberIn(Number(value)) : undefined
  }
  return typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER ? Math.abs(value) : undefined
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
export function fingerprintOf (root: unknown, findings: Findings = { buffers: 0 }): string | undefined {
  const stack = [root]
  const open = new Set<object>()
  let text = ''
  while (stack.length > 0) {
    const value = stack.pop()
    const largeNumber = largeNumberIn(value)
    if (largeNumber !== undefined) (findings.largeNumbers ??= new Set()).add(largeNumber)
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
      findings.buffers++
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
