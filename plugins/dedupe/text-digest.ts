import { createHash, hash, type Hash } from 'node:crypto'

const SIZE = 64 * 1024
/** Up to this length, copying text by hand is faster than a call into Node. */
const SHORT = 48
const ZERO = 48

/** All digests share this, since each is made in one go. */
const pending = Buffer.allocUnsafe(SIZE)

/**
 * The SHA-256 of a text that comes in very many small pieces. Joining those into a string would take several times as
 * long as parsing the body that they come from.
 */
export class TextDigest {
  #used = 0
  #hash: Hash | undefined

  /** Adds one character of ASCII, by its code. */
  addCode (code: number): void {
    if (this.#used === SIZE) this.#flush()
    pending[this.#used++] = code
  }

  /** Adds the digits of an integer from 0 to 2^31 - 1. */
  addCount (count: number): void {
    if (count >= 10) this.addCount(count / 10 | 0)
    this.addCode(ZERO + count % 10)
  }

  addText (text: string): void {
    const { length } = text
    // No unit of UTF-16 takes more than three bytes.
    if (3 * length > SIZE) return void this.#flush().update(text)
    if (3 * length > SIZE - this.#used) this.#flush()
    const start = this.#used
    let allCodes = length > SHORT ? 0xff : 0
    for (let i = 0; i < length && allCodes < 0x80; i++) allCodes |= pending[start + i] = text.charCodeAt(i)
    this.#used += allCodes < 0x80 ? length : pending.write(text, start)
  }

  finish (): string {
    if (this.#hash === undefined) return hash('sha256', pending.subarray(0, this.#used), 'base64url')
    return this.#flush().digest('base64url')
  }

  #flush (): Hash {
    this.#hash = (this.#hash ?? createHash('sha256')).update(pending.subarray(0, this.#used))
    this.#used = 0
    return this.#hash
  }
}
