import type { Readable } from 'node:stream'
import type { FastifyRequest } from 'fastify'
import { Timeout } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import type { Runtime } from '../../core/runtime/runtime.js'
import { now } from '../../core/runtime/time.js'
import { Wait } from '../../core/runtime/wait.js'
import { BodyDigest } from './body-digest.js'

// `request.body` does not always hold what was sent: a stream is yet to be read, a file may have gone elsewhere, and
// a large number has been rounded. So guards also look at a body's bytes, as they pass to whoever reads them.

/** What had been read of a body when its response was decided. It is stored with that response. */
export interface BodySummary {
  bytes: number
  digest: string
  /** This is unset if the body went on after `bytes`. */
  complete?: true
  /** The `Content-Length`, unless the body is multipart. */
  length?: number
}

/** When a read gives up: at a moment of `now()`, or on a signal. */
interface ReadLimit {
  at: number
  signal?: AbortSignal
}

/** How long a response waits for a body that its handler has ignored. */
const SKIM_MS = 1000

const kRawBody = Symbol('fastify-coordination.rawBody')

type Carrier = FastifyRequest & { [kRawBody]?: RawBody }

export const WITHOUT_BODY: ReadonlySet<string> = new Set(['GET', 'HEAD', 'TRACE'])

export function announcesBody ({ method, headers }: FastifyRequest): boolean {
  if (WITHOUT_BODY.has(method) || headers['content-length'] === '0') return false
  return (headers['content-length'] ?? headers['transfer-encoding'] ?? headers['content-type']) !== undefined
}

/**
 * Gives an `emit` for `stream` that shows each chunk to `see`. Do not inline it: V8 puts a function literal that is
 * assigned to a property in its old generation, from where it keeps the whole request alive. That costs a fifth of
 * a guarded route's speed.
 */
function withDataSeen (stream: Readable, see: (chunk: unknown) => void): Readable['emit'] {
  const { emit } = stream
  return (...args: [string | symbol, ...unknown[]]) => {
    if (args[0] === 'data') see(args[1])
    return Reflect.apply(emit, stream, args)
  }
}

/** Sees each chunk of one body, and changes nothing for its readers. */
export class RawBody {
  readonly #request: FastifyRequest
  readonly #stream: Readable
  /** Most bodies never need their digest, so chunks are only held until there are more than the route's `bodyLimit`. */
  #chunks: (Buffer | string)[] | undefined = []
  readonly #limit: number
  #size = 0
  #digest: BodyDigest | undefined

  /** Starts to watch `stream` as the body of `request`, in place of any stream that it was made from. */
  static watch (request: Carrier, stream: Readable, limit = request.routeOptions.bodyLimit): RawBody {
    const known = request[kRawBody]
    if (known !== undefined && known.#stream === stream) return known
    return request[kRawBody] = new RawBody(request, stream, limit)
  }

  static isWatched (request: Carrier): boolean {
    return request[kRawBody] !== undefined
  }

  /** Gives nothing if the body was read before anybody looked. */
  static of (request: Carrier): RawBody | undefined {
    return request[kRawBody] ?? (request.raw.readableDidRead ? undefined : RawBody.watch(request, request.raw))
  }

  private constructor (request: FastifyRequest, stream: Readable, limit: number) {
    this.#request = request
    this.#stream = stream
    this.#limit = limit
    // A listener would start the flow, whereas this sees every way of reading.
    stream.emit = withDataSeen(stream, (chunk) => this.#add(chunk))
  }

  /** What has been read so far. It is empty for a body that is too large to have been parsed whole. */
  get text (): string {
    return this.#chunks?.join('') ?? ''
  }

  /** How many files of a multipart body have been read. */
  get files (): number {
    return this.#digestSoFar().files
  }

  /** Whether nobody has begun to read the body. */
  get untouched (): boolean {
    return this.#size === 0 && this.#stream.readableFlowing === null && !this.#stream.destroyed
  }

  get summary (): BodySummary {
    const { bytes, value, complete } = this.#digestSoFar()
    const length = this.#length
    return { bytes, digest: value, ...complete && { complete }, ...length !== undefined && { length } }
  }

  /** Reads a body that its handler has ignored, up to the route's `bodyLimit`, so that it can be compared. */
  skim (runtime: Runtime): Promise<void> {
    return this.#readUntil(() => this.#size > this.#limit, runtime, { at: now() + SKIM_MS }).catch(ignore)
  }

  /** Reads as much as it takes to tell whether this body equals `first`. Nobody else can read it afterwards. */
  async equals (first: BodySummary, runtime: Runtime, limit: ReadLimit): Promise<boolean> {
    const digest = this.#digestSoFar(first.bytes)
    const length = this.#length
    if (length !== undefined && length !== (first.length ?? length)) return false
    // A parser has read past the point at which the first body was left, so there is no digest of that start.
    if (digest.limit > first.bytes) return first.complete !== true
    await this.#readUntil(() => digest.bytes >= first.bytes + (first.complete === true ? 1 : 0), runtime, limit)
    return digest.value === first.digest && (first.complete !== true || digest.bytes === first.bytes)
  }

  get #length (): number | undefined {
    const length = this.#request.headers['content-length']
    return length === undefined || this.#digestSoFar().isMultipart ? undefined : Number(length)
  }

  #add (chunk: unknown): void {
    if (typeof chunk !== 'string' && !Buffer.isBuffer(chunk)) return
    this.#size += chunk.length
    if (this.#size > this.#limit && this.#chunks !== undefined) {
      this.#digestSoFar()
      this.#chunks = undefined
    }
    this.#chunks?.push(chunk)
    this.#digest?.add(this.#bytesOf(chunk))
  }

  #bytesOf (chunk: Buffer | string): Buffer {
    return typeof chunk === 'string' ? Buffer.from(chunk, this.#stream.readableEncoding ?? 'utf8') : chunk
  }

  /** With `limit`, the digest ends after that many bytes, unless it has more already. */
  #digestSoFar (limit?: number): BodyDigest {
    const isNew = this.#digest === undefined
    const digest = this.#digest ??= new BodyDigest(this.#request.headers['content-type'] ?? '')
    if (limit !== undefined && digest.bytes <= limit) digest.limit = limit
    if (isNew) for (const chunk of this.#chunks ?? []) digest.add(this.#bytesOf(chunk))
    // Over HTTP/2, a body that was cut off ends like any other.
    if (this.#stream.readableEnded && !this.#request.raw.aborted) digest.end()
    return digest
  }

  async #readUntil (isEnough: () => boolean, runtime: Runtime, { at, signal }: ReadLimit): Promise<void> {
    const error = (): Error => new Timeout('The body of this request did not arrive in time')
    const wait = new Wait(runtime, { signal, deadline: { at, error } })
    const stream = this.#stream.unpipe()
    const events = ['readable', 'end', 'close', 'error']
    const wake = (): void => wait.wake()
    for (const event of events) stream.on(event, wake)
    try {
      while (!isEnough() && !this.#digestSoFar().complete) {
        if (stream.read() !== null) continue
        if (stream.destroyed || stream.readableEnded) throw stream.errored ?? new Error('The request was cut off')
        await wait.sleep(Infinity)
      }
    } finally {
      wait.end()
      for (const event of events) stream.off(event, wake)
      // Node.js discards the rest of a body only if none of it was read.
      stream.resume()
    }
  }
}
