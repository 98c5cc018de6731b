import type { Cluster, Redis, RedisOptions } from 'ioredis'
import { InvalidOption } from '../../common/errors.js'
import { type Check, isRecord, refuse } from '../../common/options.js'

/** A URL, ioredis options, or a ready ioredis client. */
export type RedisSource = string | RedisOptions | Redis | Cluster

/** Goes by shape, since the app may have another copy of ioredis. */
export function isClient (value: unknown): value is Redis | Cluster {
  return isRecord(value) && typeof value.duplicate === 'function' && typeof value.sendCommand === 'function'
}

/** Whether `text` is a Redis URL, the path of a socket, or a host and a port. */
function isAddress (text: string): boolean {
  if (!/^rediss?:\/\/./.test(text)) return /^(\/.+|[\w.-]+:\d+)$/.test(text)
  // ioredis takes any path that is not a number for database 0.
  return URL.canParse(text) && /^(\/\d*\/?)?$/.test(new URL(text).pathname)
}

/** Checks an option that says where Redis is. The error never repeats a string, since it may hold a password. */
export const redisSource: Check<RedisSource> = (value, name) => {
  if (isClient(value)) return value
  if (isRecord(value)) {
    if ('url' in value || 'client' in value || 'connect' in value) {
      throw new InvalidOption(`Option "${name}" takes ioredis options, or the URL or ioredis client itself, `
        + 'not an object around one or another library\'s client')
    }
    return value
  }
  if (typeof value !== 'string') return refuse(name, 'a URL, ioredis options or an ioredis client', value)
  const url = value.trim().replace(/^rediss?:/i, (scheme) => scheme.toLowerCase())
  if (isAddress(url)) return url
  throw new InvalidOption(`Option "${name}" must be a URL such as 'redis://localhost:6379/0', `
    + 'with a number for the database and any special characters of the password percent-encoded')
}
