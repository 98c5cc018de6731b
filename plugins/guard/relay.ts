import { PassThrough, Readable } from 'node:stream'
import { ReadableStream } from 'node:stream/web'
import { isRecord } from '../../core/common/options.js'
import { ignore } from '../../core/common/promises.js'
import { isWebResponse } from './response.js'

/** Node's types and a browser's disagree about web streams, and the example's page is checked with both. */
type WebBody = ConstructorParameters<typeof Response>[0]

export interface RelayListener {
  /** How many bytes to record. It is read for every chunk, since a guard can stop wanting the body. */
  recordUpTo (): number
  /** The body has reached this size. */
  onProgress (bytes: number): void
  /** The source has ended; `body` is unset if it was not recorded. The client's last byte waits for `flush`. */
  onComplete (body: Buffer | undefined, flush: () => void): void
  /** The source failed. */
  onBroken (): void
}

function isNodeStream (body: unknown): body is NodeJS.ReadableStream {
  return isRecord(body) && typeof body.pipe === 'function'
}

function isWebStream (body: unknown): body is ReadableStream {
  return isRecord(body) && typeof body.getReader === 'function' && body.locked !== true
}

/** Passes a streamed response on as it comes, records it, and keeps back only its very end. */
export class Relay {
  /** What Fastify sends in place of the original payload, and of the same kind. */
  readonly payload: unknown
  readonly #source: Readable
  readonly #output = new PassThrough()
  readonly #listener: RelayListener
  readonly #chunks: Uint8Array[] = []
  readonly #pumped: Promise<void>
  #bytes = 0
  #active = true
  #resume = ignore

  /** A relay for `payload`, if it is a stream. `length` is the declared Content-Length, or NaN. */
  static for (payload: unknown, length: number, listener: RelayListener): Relay | undefined {
    const body = isWebResponse(payload) ? payload.body : payload
    if (isNodeStream(body)) {
      const source = body instanceof Readable ? body : new Readable().wrap(body)
      return new Relay(source, (output) => output, length, listener)
    }
    if (!isWebStream(body)) return undefined
    return new Relay(Readable.fromWeb(body), (output) => {
      const stream = ReadableStream.from<Uint8Array>(output)
      return isWebResponse(payload) ? new Response(stream as WebBody, payload) : stream
    }, length, listener)
  }

  private constructor (
    source: Readable, toPayload: (output: Readable) => unknown, length: number, listener: RelayListener
  ) {
    this.#source = source
    this.#listener = listener
    this.#output.on('error', ignore).on('drain', () => this.#resume()).on('close', () => this.abandon())
    this.payload = toPayload(this.#output)
    this.#pumped = this.#pump(length)
  }

  /** How much of the body has been read. */
  get bytes (): number {
    return this.#bytes
  }

  /** Whether the source has yet to end or fail. */
  get active (): boolean {
    return this.#active
  }

  /** Abandons the relay, and resolves once the source has stopped. */
  stop (): Promise<void> {
    this.abandon()
    return this.#pumped
  }

  /** Call it when nobody reads any more. A source that is being recorded is read on, and any other is destroyed. */
  abandon (): void {
    this.#output.destroy()
    if (!this.#recording) this.#source.destroy()
    this.#resume()
  }

  get #recording (): boolean {
    const limit = this.#listener.recordUpTo()
    return limit > 0 && this.#bytes <= limit
  }

  async #pump (length: number): Promise<void> {
    const output = this.#output
    const last: Uint8Array[] = []
    try {
      for await (const piece of this.#source) {
        const chunk: Uint8Array = piece instanceof Uint8Array ? piece : Buffer.from(piece)
        this.#bytes += chunk.length
        this.#listener.onProgress(this.#bytes)
        const recording = this.#recording
        if (recording) this.#chunks.push(Buffer.from(chunk))
        else this.#chunks.length = 0

        if (output.destroyed) this.abandon()
        // With a Content-Length, this chunk would complete the response before the stream ends, so it is kept back.
        else if (this.#bytes === length) last.push(chunk)
        // Others may wait for a recording, so it does not go at the client's pace. Its limit bounds what piles up.
        else if (!output.write(last.length > 0 ? Buffer.concat([...last.splice(0), chunk]) : chunk) && !recording) {
          await new Promise<void>((resolve) => { this.#resume = resolve })
        }
      }
    } catch (error) {
      this.#active = false
      if (output.destroyed && !this.#recording) return this.#listener.onComplete(undefined, ignore)
      this.#listener.onBroken()
      output.destroy(error as Error)
      return
    }
    this.#active = false
    const body = this.#recording ? Buffer.concat(this.#chunks) : undefined
    this.#listener.onComplete(body, () => output.end(Buffer.concat(last)))
  }
}
