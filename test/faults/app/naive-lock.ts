import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { Redis } from 'ioredis'
import type { Context } from './context.js'

const RELEASE = 'if redis.call("GET", KEYS[1]) == ARGV[1] then redis.call("DEL", KEYS[1]) end'

/** The usual hand-written lock. Its `ttl` is longer than any work here, so it fails only if its holder is paused. */
export function naiveLock (url: string, ttl: number): Context['locks'] {
  const redis = new Redis(url)
  return {
    async run (key, fn, { signal }) {
      const token = randomUUID()
      while (await redis.set(String(key), token, 'PX', 2 * ttl, 'NX') === null) await sleep(5, undefined, { signal })
      try {
        return await fn({ key, fence: await redis.incr('fence'), signal: new AbortController().signal })
      } finally {
        await redis.eval(RELEASE, 1, String(key), token)
      }
    }
  }
}
