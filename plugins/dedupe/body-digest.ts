import { createHash } from 'node:crypto'

/** Takes the place of each boundary, since a client chooses a new one for every attempt. */
const ANY_BOUNDARY = Buffer.from('\r\n--\0fastify-coordination boundary\0')
const DASH = 0x2d
const LONGEST_PART_HEAD = 2048
const FILE_HEAD = /filename\*?=|application\/octet-stream/i

function boundaryIn (contentType: string): string | undefined {
  const [, quoted, bare] = /^multipart\/.*?;\s*boundary=(?:"([^"]+)"|([^\s;]+))/i.exec(contentType) ?? []
  return quoted ?? bare
}

/** The digest of a request's body, which is taken as its chunks come. How they are cut makes no difference. */
export class BodyDigest {
  /** How many bytes have come. Each boundary of a multipart body counts the same. */
  bytes = 0
  /** Bytes beyond this limit are counted, but left out of the digest. */
  limit = Infinity
  /** How many parts of a multipart body are files. */
  files = 0
  complete = false
  readonly #hash = createHash('sha256')
  readonly #delimiter: Buffer | undefined
  /** Bytes that may yet turn out to start a delimiter. */
  #undecided = Buffer.alloc(0)
  /** The headers of the current part, until they have ended. */
  #partHead: string | undefined

  constructor (contentType: string) {
    const boundary = boundaryIn(contentType)
    if (boundary === undefined) return
    this.#delimiter = Buffer.from(`\r\n--${boundary}`, 'latin1')
    // The first delimiter lacks its line break.
    this.#undecided = Buffer.from('\r\n')
  }

  get isMultipart (): boolean {
    return this.#delimiter !== undefined
  }

  get value (): string {
    return this.#hash.copy().digest('base64url')
  }

  add (chunk: Buffer): void {
    const delimiter = this.#delimiter
    if (this.complete) return
    if (delimiter === undefined) return this.#take(chunk)

    let rest = Buffer.concat([this.#undecided, chunk])
    // The two bytes after a delimiter tell whether it is the last.
    const needed = delimiter.length + 2
    for (let at = rest.indexOf(delimiter); at !== -1 && at + needed <= rest.length; at = rest.indexOf(delimiter)) {
      this.#take(rest.subarray(0, at))
      this.#take(ANY_BOUNDARY)
      rest = rest.subarray(at + delimiter.length)
      this.#partHead = ''
      this.complete = rest[0] === DASH && rest[1] === DASH
      if (this.complete) return
    }
    const decided = Math.max(0, rest.length - needed + 1)
    this.#take(rest.subarray(0, decided))
    this.#undecided = rest.subarray(decided)
  }

  end (): void {
    if (!this.complete) this.#take(this.#undecided)
    this.complete = true
  }

  #take (bytes: Buffer): void {
    this.#hash.update(bytes.subarray(0, Math.max(0, this.limit - this.bytes)))
    this.bytes += bytes.length
    if (this.#partHead === undefined) return
    this.#partHead += bytes.toString('latin1', 0, LONGEST_PART_HEAD)
    const end = this.#partHead.indexOf('\r\n\r\n')
    if (end === -1 && this.#partHead.length < LONGEST_PART_HEAD) return
    // A head that is too long to read counts as a file's, which at worst makes the comparison stricter.
    if (end === -1 || FILE_HEAD.test(this.#partHead.slice(0, end))) this.files++
    this.#partHead = undefined
  }
}
