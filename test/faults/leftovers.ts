import { setTimeout as sleep } from 'node:timers/promises'
import type { RedisServer } from '../support/redis.js'
import { KEEP_MS } from './app/context.js'
import { time } from './history.js'
import { primariesOf } from './servers.js'

/** What may stay, and for how long at most. A claim that was still running would have more than `keep` left. */
const MAY_STAY: [RegExp, number][] = [
  [/\}:dedupe:/, KEEP_MS],
  [/\}:instances$/, 120_000],
  [/\}:marker$/, 30 * 86_400_000],
  // A calendar's window lasts an hour.
  [/\}:quota-limits:/, 3_600_000],
  // The receipt of an undo call lasts for as long as that call may be retried.
  [/\}:receipt:/, 600_000],
  [/\}:title-queue:(state|reasons|endings|events):/, 600_000]
]

/** The fence counters, and what the lab knows of its rules and units. */
const FOR_GOOD = /\}:((redlock-)?fence|title-queue:(state|records|lines):lab)$/

async function leftoversOn (server: RedisServer): Promise<string[]> {
  const client = server.client()
  const keys = (await client.keys('coord:*')).filter((key) => !FOR_GOOD.test(key))
  const lives = await Promise.all(keys.map((key) => client.pttl(key)))
  client.disconnect()
  return keys.filter(
    (key, i) => lives[i] === -1 || lives[i] > (MAY_STAY.find(([pattern]) => pattern.test(key))?.[1] ?? 0)
  )
}

/** The keys that should be gone and are still there after `ms`. */
export async function leftovers (servers: RedisServer[], ms: number): Promise<string[]> {
  for (const deadline = time() + ms; ; await sleep(100)) {
    const late = time() > deadline
    const keys = (await Promise.all((await primariesOf(servers)).map(leftoversOn))).flat()
    if (keys.length === 0 || late) return keys
  }
}
