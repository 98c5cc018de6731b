import { isUtf8 } from 'node:buffer'
import type { Redis } from 'ioredis'

type Bytes = string | { base64: string }

/** A key in a form that any version of Redis can take. `expiresAt` is in epoch milliseconds. */
export type StoredKey = { key: string, expiresAt: number | null } & (
  | { type: 'string', value: Bytes }
  | { type: 'hash', value: [field: Bytes, value: Bytes][] }
  | { type: 'zset', value: [member: Bytes, score: number][] }
)

const encode = (bytes: Buffer): Bytes => isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') }
const decode = (bytes: Bytes): Buffer =>
  typeof bytes === 'string' ? Buffer.from(bytes) : Buffer.from(bytes.base64, 'base64')

/** Every matching key but the receipts, which last for seconds. It needs Redis 7 and a RESP2 client. */
export async function snapshot (redis: Redis, pattern = '*'): Promise<StoredKey[]> {
  async function pairs (command: string, ...args: string[]): Promise<[Buffer, Buffer][]> {
    const flat = await redis.callBuffer(command, ...args) as Buffer[]
    return flat.flatMap((item, i) => i % 2 === 0 ? [[item, flat[i + 1] as Buffer]] : [])
  }

  async function read (key: string): Promise<StoredKey> {
    const [type, expiry] = await Promise.all([redis.type(key), redis.pexpiretime(key)])
    const expiresAt = expiry < 0 ? null : expiry
    if (type === 'string') return { key, type, expiresAt, value: encode(await redis.getBuffer(key) as Buffer) }
    if (type === 'hash')
      return {
        key,
        type,
        expiresAt,
        value: (await pairs('HGETALL', key)).map(([field, value]) => [encode(field), encode(value)])
      }
    if (type !== 'zset') throw new Error(`Cannot store ${key}, which is a ${type}`)
    return {
      key,
      type,
      expiresAt,
      value: (await pairs('ZRANGE', key, '0', '-1', 'WITHSCORES')).map(([member, score]) => [
        encode(member),
        Number(score)
      ])
    }
  }

  return Promise.all((await redis.keys(pattern)).filter((key) => !key.includes('}:receipt:')).sort().map(read))
}

export async function load (redis: Redis, keys: StoredKey[]): Promise<void> {
  for (const { key, type, value, expiresAt } of keys) {
    if (type === 'string') await redis.set(key, decode(value))
    else if (type === 'hash') await redis.hset(key, ...value.flat().map(decode))
    else await redis.zadd(key, ...value.flatMap(([member, score]) => [score, decode(member)]))
    if (expiresAt !== null) await redis.pexpireat(key, expiresAt)
  }
}
