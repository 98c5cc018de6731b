import { randomBytes } from 'node:crypto'

/** 22 base64url characters are 132 random bits. */
const TOKEN_LENGTH = 22

let pool = ''
let offset = 0

/** An unguessable string of URL-safe characters. Randomness is drawn in bulk, which is several times cheaper. */
export function randomToken (): string {
  if (offset + TOKEN_LENGTH > pool.length) {
    pool = randomBytes(1056).toString('base64url')
    offset = 0
  }
  return pool.slice(offset, offset += TOKEN_LENGTH)
}
