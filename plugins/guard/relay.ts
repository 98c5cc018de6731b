import { PassThrough, Readable } from 'node:stream'
import { ReadableStream } from 'node:stream/web'
import { isRecord } from '../../core/common/options.js'
import { ignore } from '../../core/common/promises.js'
import { isWebResponse } from './response.js'

export interface RelayOwner {
  /** How many bytes to record. Asked for every chunk, since the interest can end. */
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
  readonly #owner: RelayOwner
  readonly #chunks: Uint8Array[] = []
  #bytes = 0
  #resume = ignore

  /** A relay for `payload`, unless it is no stream. `length` is the declared Content-Length, or NaN. */
  static for (payload: unknown, length: number, owner: RelayOwner): Relay | undefined {
    const body = isWebResponse(payload) ? payload.body : payload
    if (isNodeStream(body)) return new Relay(body instanceof Readable ? body : new Readable().wrap(body), (output) => output, length, owner)
    if (!isWebStream(body)) return undefined
    return new Relay(Readable.fromWeb(body), (output) => {
      const stream = ReadableStream.from<Uint8Array>(output)
      return isWebResponse(payload) ? new Response(stream, payload) : stream
    }, length, owner)
  }

  private constructor (source: Readable, present: (output: Readable) => unknown, length: number, owner: RelayOwner) {
    this.#source = source
    this.#owner = owner
    this.#output.on('error', ignore).on('drain', () => this.#resume()).on('close', () => this.abandon())
    this.payload = present(this.#output)
    void this.#pump(length)
  }

  /** Nobody reads any more. The source is read on while it is being recorded, and is destroyed otherwise. */
  abandon (): void {
    this.#output.destroy()
    if (!this.#recording) this.#source.destroy()
    this.#resume()
  }

  get #recording (): boolean {
    const limit = this.#owner.recordUpTo()
    return limit > 0 && this.#bytes <= limit
  }

  async #pump (length: number): Promise<void> {
    const output = this.#output
    const last: Uint8Array[] = []
    try {
      for await (const piece of this.#source) {
        const chunk: Uint8Array = piece instanceof Uint8Array ? piece : Buffer.from(piece)
        this.#bytes += chunk.length
        this.#owner.onProgress(this.#bytes)
        const recording = this.#recording
        if (recording) this.#chunks.push(Buffer.from(chunk))
        else this.#chunks.length = 0

        if (output.destroyed) this.abandon()
        // With a Content-Length, the client has it all before the stream ends.
        else if (this.#bytes === length) last.push(chunk)
        // Others may be waiting for a recording, so it does not go at the client's pace. Its limit bounds what piles up.
        else if (!output.write(last.length > 0 ? Buffer.concat([...last.splice(0), chunk]) : chunk) && !recording) {
          await new Promise<void>((resolve) => { this.#resume = resolve })
        }
      }
    } catch (error) {
      if (output.destroyed && !this.#recording) return this.#owner.onComplete(undefined, ignore)
      this.#owner.onBroken()
      output.destroy(error as Error)
      return
    }
    this.#owner.onComplete(this.#recording ? Buffer.concat(this.#chunks) : undefined, () => output.end(Buffer.concat(last)))
  }
}
