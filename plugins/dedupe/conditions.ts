import { hash } from 'node:crypto'
import { promisify } from 'node:util'
import zlib from 'node:zlib'
import { negotiate } from '@fastify/accept-negotiator'
import type { FastifyReply, FastifyRequest } from 'fastify'
import { misprintIn } from '../../core/common/keys.js'
import { randomToken } from '../../core/common/tokens.js'
import { LARGEST_OUTCOME } from '../../core/dedupe/options.js'
import type { Fate } from '../../core/dedupe/outcomes.js'
import { describesBody } from '../guard/recorder.js'
import type { RecordedResponse, ResponseHeaders } from '../guard/response.js'

// A response can depend on its request's headers, as a 304, a range or a translation does. This file finds out which,
// and whether a duplicate may have it.

/** Stored with a response that may not suit every duplicate. */
export interface Conditions {
  /** The request headers that the response depends on, and a digest of their values. */
  headers: string[]
  digest: string
  /** Set if the first client got an encoding that it had not asked for. Duplicates then get it too. */
  alwaysEncoded?: true
  fate: Fate
}

/** A stored response, with what decides who may have it. */
export interface Replay {
  response: RecordedResponse
  conditions: Conditions | undefined
  /** This is set if an operator gave the response as the answer for every retry. */
  settled: true | undefined
}

/** Whose requests a scope covers. One such as `user:undefined` may be one user's or everyone's, and is `unsure`. */
export type Audience = 'user' | 'public' | 'unsure'

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'QUERY'])

/** The request headers that each of these statuses answers. */
const HEADERS_BY_STATUS: Partial<Record<number, string[]>> = {
  206: ['range', 'if-range'],
  304: ['if-none-match', 'if-modified-since'],
  406: ['accept', 'accept-charset', 'accept-encoding', 'accept-language'],
  412: ['if-match', 'if-none-match', 'if-unmodified-since'],
  416: ['range', 'if-range']
}

/** A duplicate gets its own CORS headers and encoding. */
const NOT_COMPARED = new Set(['origin', 'accept-encoding', ''])

const CREDENTIALS = ['authorization', 'cookie']

/**
 * These headers may say no more than who is asking, which a user's scope says too. They are not compared under such a
 * scope, since a retry of a payment must find its outcome after a new sign-in.
 */
const ABOUT_CALLER = new Set([...CREDENTIALS, '*'])

type Decoder = (body: Buffer, options: { maxOutputLength: number }) => Promise<Buffer>

const decoders = new Map<string, Decoder>([
  ['gzip', promisify(zlib.gunzip)],
  ['deflate', promisify(zlib.inflate)],
  ['br', promisify(zlib.brotliDecompress)]
])
// Node.js has this function from 22.15.
const { zstdDecompress } = zlib as { zstdDecompress?: typeof zlib.gunzip }
if (zstdDecompress !== undefined) decoders.set('zstd', promisify(zstdDecompress))

export function audienceOf (scope: string): Audience {
  if (scope === 'public') return scope
  return misprintIn(scope) === undefined ? 'user' : 'unsure'
}

/** Whether HTTP defines the request as having no effect. */
export function isSafe ({ method }: FastifyRequest): boolean {
  return SAFE_METHODS.has(method)
}

/** Whether a response with this status answers the conditions, range or preferences of `request`. */
export function isConditional (request: FastifyRequest, statusCode: number): boolean {
  return HEADERS_BY_STATUS[statusCode]?.some((name) => request.headers[name] !== undefined) === true
}

/** `*` stands for something that no header shows, so its digest equals no other. */
export function digestOf ({ headers }: FastifyRequest, names: string[]): string {
  if (names.includes('*')) return randomToken()
  return hash('sha256', JSON.stringify(names.map((name) => headers[name])), 'base64url')
}

function namesIn (list: ResponseHeaders[string]): string[] {
  return list === undefined ? [] : String(list).split(',').map((name) => name.trim().toLowerCase())
}

function encodingOf ({ headers }: RecordedResponse): string | undefined {
  const encoding = headers['content-encoding']?.toString().trim().toLowerCase()
  return encoding === 'identity' ? undefined : encoding
}

function accepts ({ headers }: FastifyRequest, encoding: string): boolean {
  return negotiate(String(headers['accept-encoding'] ?? '').toLowerCase(), [encoding]) !== null
}

/** The request headers that must show a duplicate to be from the same user, where the scope does not. */
function identifyingHeaders (request: FastifyRequest, response: RecordedResponse, audience: Audience): string[] {
  if (audience === 'unsure') return [...CREDENTIALS, ...Object.keys(request.headers)]
  return audience === 'public' && namesIn(response.headers['cache-control']).includes('private') ? CREDENTIALS : []
}

/** What a duplicate of `request` must have in common with it to be given `response`, if anything. */
export function conditionsOf (
  request: FastifyRequest, response: RecordedResponse, fate: Fate, audience: Audience
): Conditions | undefined {
  const byStatus = HEADERS_BY_STATUS[response.statusCode]
  const encoding = encodingOf(response)
  const identifying = identifyingHeaders(request, response, audience)
  if (identifying.length === 0 && (byStatus ?? encoding ?? response.headers.vary) === undefined) return undefined

  const varying = namesIn(response.headers.vary)
    .filter((name) => !NOT_COMPARED.has(name) && (audience !== 'user' || isSafe(request) || !ABOUT_CALLER.has(name)))
  const headers = [...byStatus ?? [], ...varying, ...identifying]
  if (headers.length === 0 && encoding === undefined) return undefined
  const alwaysEncoded = encoding !== undefined && !accepts(request, encoding)
  return { headers, digest: digestOf(request, headers), ...alwaysEncoded && { alwaysEncoded }, fate }
}

/**
 * Whether a response varies by something that could tell users apart, and that was not noted when it was stored. Only
 * the releases before 2.0 stored such responses.
 */
function hidesItsUser (vary: ResponseHeaders[string], noted: string[] = []): boolean {
  return namesIn(vary).some((name) => !NOT_COMPARED.has(name) && !name.startsWith('accept') && !noted.includes(name))
}

function suits (reply: FastifyReply, { response, conditions }: Replay, audience: Audience): boolean {
  const { request } = reply
  // Under such a scope, only the releases before 2.0 stored a response without noting its request's headers.
  if (audience === 'unsure' && conditions?.headers.includes('authorization') !== true) return false
  // A `Vary` from before the guard is not stored, and the duplicate has the same.
  const vary = response.headers.vary ?? reply.getHeader('vary')
  if (audience === 'public' && hidesItsUser(vary, conditions?.headers)) return false
  if (conditions !== undefined) return digestOf(request, conditions.headers) === conditions.digest
  // Only the first release stores such a status without conditions, so the headers that it answers are not known.
  return !(response.statusCode in HEADERS_BY_STATUS && isSafe(request))
}

/** Gives a stored response in a form that is valid for the request of `reply`, or nothing if there is none. */
export async function adaptResponse (
  reply: FastifyReply, replay: Replay, audience: Audience
): Promise<RecordedResponse | undefined> {
  const { response, conditions, settled = false } = replay
  if (!settled && !suits(reply, replay, audience)) return undefined
  const encoding = encodingOf(response)
  if (encoding === undefined || conditions?.alwaysEncoded === true || accepts(reply.request, encoding)) return response
  return await decode(response, encoding) ?? (settled ? response : undefined)
}

async function decode (response: RecordedResponse, encoding: string): Promise<RecordedResponse | undefined> {
  const { statusCode, body } = response
  const decoder = decoders.get(encoding)
  // A range counts encoded bytes, and the answer to HEAD has none to decode.
  if (decoder === undefined || statusCode === 206 || !Buffer.isBuffer(body)) return undefined
  const headers = Object.entries(response.headers).filter(([name]) => describesBody(name) !== 'bytes')
  return decoder(body, { maxOutputLength: LARGEST_OUTCOME })
    .then((plain) => ({ ...response, headers: Object.fromEntries(headers), body: plain }), () => undefined)
}
