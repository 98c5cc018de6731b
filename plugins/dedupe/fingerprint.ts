// A fingerprint is the SHA-256 of a text that stands for a value. That text is part of the stored format. A string is
// `$<length>:<string>`, bytes are `#<their digest>`, and any other plain value is printed with a `;` after it. A
// container is a character for its kind, its members from the last to the first, and `)`.
import { hash } from 'node:crypto'
import { isRecord } from '../../core/common/options.js'
import { TextDigest } from './text-digest.js'

/** What `fingerprintOf` has met in a value. It shows whether the parsed value still has all that was sent. */
export interface Findings {
  buffers: number
  largeNumbers?: Set<number>
}

const code = (character: string): number => character.charCodeAt(0)
const [ARRAY, OBJECT, FORM_PART, AS_JSON, ITERABLE] = [code('['), code('{'), code('@'), code('='), code('<')]
const [STRING, COLON, SEMICOLON, CLOSE] = [code('$'), code(':'), code(';'), code(')')]

/** Marks, on the stack of `fingerprintOf`, where the members of a container end. */
const END = {}

/** The path is first searched for a cycle at this depth, and then whenever its length has doubled. */
const CYCLE_DEPTH = 64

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

/** `sort` takes long to start, and most objects have only a few names. */
function sortedNames (container: object): string[] {
  const names = Object.keys(container)
  if (names.length > 12) return names.sort()
  for (let i = 1; i < names.length; i++) {
    const name = names[i] as string
    let at = i
    for (; at > 0 && name < (names[at - 1] as string); at--) names[at] = names[at - 1] as string
    names[at] = name
  }
  return names
}

function pushAll (stack: unknown[], members: readonly unknown[], kind: number): number {
  for (let i = 0; i < members.length; i++) stack.push(members[i])
  return kind
}

/**
 * Puts the members of `container` on the stack, in an order that does not depend on that of its properties. Gives the
 * character for its kind, or nothing if the members cannot be read.
 */
function pushMembers (stack: unknown[], container: object): number | undefined {
  if (Array.isArray(container)) return pushAll(stack, container, ARRAY)
  if (isFormPart(container)) {
    const { filename, mimetype, value, _buf: bytes } = container
    // A file that `onFile` streamed elsewhere has left nothing to compare.
    if (value === undefined && !Buffer.isBuffer(bytes)) return undefined
    return pushAll(stack, [filename, mimetype, value, bytes], FORM_PART)
  }
  const record = container as Record<string, unknown>
  if (typeof record.toJSON === 'function') return pushAll(stack, [record.toJSON()], AS_JSON)
  if (Object.getPrototypeOf(container) !== Object.prototype) {
    if (container instanceof Map || container instanceof Set || container instanceof URLSearchParams) {
      return pushAll(stack, [...container], ITERABLE)
    }
    if (Object.prototype.toString.call(container) !== '[object Object]') return undefined
  }
  if (typeof record.pipe === 'function') return undefined
  for (const name of sortedNames(container)) {
    const member = record[name]
    if (member !== undefined) stack.push(name, member)
  }
  return OBJECT
}

/** A cycle makes the path repeat itself without end, so its latest containers are also among the earlier ones. */
function hasCycle (path: object[]): boolean {
  const latest = new Set(path.slice(-CYCLE_DEPTH / 2))
  return path.findIndex((container) => latest.has(container)) < path.length - CYCLE_DEPTH / 2
}

function addPlainValue (digest: TextDigest, value: unknown, findings: Findings): void {
  if (typeof value === 'number' && value === (value & 0x7fffffff)) {
    digest.addCount(value | 0)
    return digest.addCode(SEMICOLON)
  }
  const largeNumber = largeNumberIn(value)
  if (largeNumber !== undefined) (findings.largeNumbers ??= new Set()).add(largeNumber)
  if (typeof value !== 'string') {
    digest.addText(String(value))
    return digest.addCode(SEMICOLON)
  }
  // Lone surrogates have to be escaped, since they all have the same UTF-8 form.
  if (!value.isWellFormed()) return digest.addText(JSON.stringify(value))
  digest.addCode(STRING)
  digest.addCount(value.length)
  digest.addCode(COLON)
  digest.addText(value)
}

function isFlat (list: unknown[]): boolean {
  for (let i = 0; i < list.length; i++) if (typeof list[i] !== 'number' && typeof list[i] !== 'string') return false
  return true
}

/** An array of numbers and strings needs no stack, which makes a long one three times as fast. */
function addFlatArray (digest: TextDigest, list: unknown[], findings: Findings): void {
  digest.addCode(ARRAY)
  for (let i = list.length - 1; i >= 0; i--) addPlainValue(digest, list[i], findings)
  digest.addCode(CLOSE)
}

/** A digest of `root`, or nothing if it holds a stream, a function or a cycle. It works at any depth. */
export function fingerprintOf (root: unknown, findings: Findings = { buffers: 0 }): string | undefined {
  const digest = new TextDigest()
  const stack = [root]
  const path: object[] = []
  let cycleDepth = CYCLE_DEPTH
  while (stack.length > 0) {
    const value = stack.pop()
    if (typeof value === 'function' || typeof value === 'symbol') return undefined
    if (typeof value !== 'object' || value === null) {
      addPlainValue(digest, value, findings)
    } else if (value === END) {
      path.pop()
      digest.addCode(CLOSE)
    } else if (Array.isArray(value) && isFlat(value)) {
      addFlatArray(digest, value, findings)
    } else if (value instanceof Uint8Array) {
      findings.buffers++
      digest.addText(`#${hash('sha256', value, 'base64url')}`)
    } else {
      if (path.push(value) === cycleDepth) {
        if (hasCycle(path)) return undefined
        cycleDepth *= 2
      }
      stack.push(END)
      const kind = pushMembers(stack, value)
      if (kind === undefined) return undefined
      digest.addCode(kind)
    }
  }
  return digest.finish()
}
