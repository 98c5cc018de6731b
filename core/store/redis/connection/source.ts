import type { Cluster, Redis, RedisOptions } from 'ioredis'
import { InvalidOption } from '../../../common/errors.js'
import { type Check, isRecord, refuse } from '../../../common/options.js'

/** ioredis options, perhaps with a URL. */
export type RedisSettings = RedisOptions & {
  /** Where Redis is. What the URL says goes before the other options. Default: none. */
  url?: string | undefined
}

/** A `Redis` or a `Cluster` of any copy of ioredis 5 or 6, or of iovalkey. Their classes are not each other's types. */
export interface RedisClient {
  duplicate (...args: never[]): unknown
  sendCommand (...args: never[]): unknown
  defineCommand (...args: never[]): unknown
}

/** A URL, ioredis options, both, or a ready ioredis client. */
export type RedisSource = string | RedisSettings | RedisClient

const CHOICES = 'a URL, ioredis options with or without a "url", or an ioredis client'

/**
 * Recognizes a client by its shape, since the app may have another copy of ioredis. A node-redis client has all but the
 * last method.
 */
export function isClient (value: unknown): value is Redis | Cluster {
  return isRecord(value) && ['duplicate', 'sendCommand', 'defineCommand'].every((name) => hasMethod(value, name))
}

function hasMethod (value: Record<string, unknown>, name: string): boolean {
  return typeof value[name] === 'function'
}

/** Whether `text` is a Redis URL, the path of a socket, or a host and a port. */
function isAddress (text: string): boolean {
  if (!/^rediss?:\/\/./.test(text)) return /^(\/.+|[\w.-]+:\d+)$/.test(text)
  // ioredis takes any path that is not a number for database 0, and throws on a `%` that starts no escape.
  return URL.canParse(text) && /^(\/\d*\/?)?$/.test(new URL(text).pathname) && !/%(?![\da-f]{2}).*@/i.test(text)
}

/** What `value` is, if it is something that ioredis would take for options and so connect to the wrong place. */
function mistakeIn (value: Record<string, unknown>): string | undefined {
  // The objects of some configuration libraries have a `get` too, but no `set`.
  if ('connect' in value || (hasMethod(value, 'get') && hasMethod(value, 'set'))) {
    return 'the client of another library, such as node-redis'
  }
  if ('client' in value) return 'an object around a client'
  if (hasMethod(value, 'then')) return 'a promise'
  if (value.kind === 'memory') return 'a memory store, which goes in the option "store"'
  if (['host', 'port', 'path', 'sentinels'].some((name) => name in value)) return undefined
  const foreign = ['socket', 'database', 'rootNodes'].find((name) => name in value)
  if (foreign !== undefined) return `the options of node-redis, such as "${foreign}"`
  const misnamed = Object.keys(value).find((name) => /^(uri|dsn|hostname|endpoint|connectionString)$/.test(name))
  return misnamed === undefined || 'url' in value ? undefined : `options with "${misnamed}" in place of "url" or "host"`
}

/** The error never repeats the value, since it may hold a password. */
const address: Check<string> = (value, name) => {
  if (value === undefined) throw new InvalidOption(`Option "${name}" is undefined: is an environment variable unset?`)
  const text = typeof value === 'string' || value instanceof URL ? String(value) : ''
  const url = text.trim().replace(/^rediss?:/i, (scheme) => scheme.toLowerCase())
  if (isAddress(url)) return url
  throw new InvalidOption(`Option "${name}" must be a URL such as 'redis://localhost:6379/0', `
    + 'with a number for the database and any special characters of the password percent-encoded')
}

/** Checks an option that says where Redis is. */
export const redisSource: Check<RedisSource> = (value, name) => {
  if (isClient(value)) return value
  if (typeof value === 'string' || value instanceof URL) return address(value, name)
  if (!isRecord(value)) return refuse(name, CHOICES, value)
  const mistake = mistakeIn(value)
  if (mistake !== undefined) throw new InvalidOption(`Option "${name}" must be ${CHOICES}, not ${mistake}`)
  if (!Number.isInteger(Number(value.db ?? 0))) refuse(`${name}.db`, 'the number of a database', value.db)
  return 'url' in value ? { ...value, url: address(value.url, `${name}.url`) } : value
}
