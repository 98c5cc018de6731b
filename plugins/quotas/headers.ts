import type { FastifyReply } from 'fastify'
import { type Item, serializeList } from 'structured-headers'
import type { Reading, Verdict } from '../../core/quotas/backend.js'
import { blockLeftOf, delayOf, furtherCallsOf, remainingOf, tightestOf } from '../../core/quotas/readings.js'

/** What `x-ratelimit-*` shows. */
interface Allowance {
  limit: number
  remaining: number
  resetInSeconds: number
  /** How many more calls at this cost the limit allows, or -1 if it refused this one. */
  furtherCalls: number
}

/** The largest integer that a structured field can have. */
const LARGEST = 999_999_999_999_999

const kShown = Symbol('fastify-coordination.allowance')
const kListed = Symbol('fastify-coordination.policies')

type LimitedReply = FastifyReply & { [kShown]?: Allowance, [kListed]?: Set<string> }

export const inSeconds = (ms: number): number => Math.ceil(ms / 1000)

/** To a client, a key that is blocked has nothing left until the block is over. */
function asShown (reading: Reading, verdict: Verdict): Reading {
  const blockLeft = blockLeftOf(verdict)
  if (blockLeft === 0) return reading
  const { limit, resetInMs } = reading
  const roomInMs = Math.max(blockLeft, delayOf(reading) > 0 ? reading.roomInMs : 0)
  return { ...reading, used: limit.capacity, resetInMs: Math.max(blockLeft, resetInMs), roomInMs }
}

/** Sets the `x-ratelimit-*` headers, unless they already show a tighter limit of another guard or plugin. */
export function showIfTightest (reply: LimitedReply, verdict: Verdict): void {
  const reading = asShown(tightestOf(verdict), verdict)
  const allowance: Allowance = {
    limit: reading.limit.capacity,
    remaining: remainingOf(reading),
    resetInSeconds: inSeconds(reading.resetInMs),
    furtherCalls: verdict.allowed ? furtherCallsOf(reading) : -1
  }
  const remaining = reply.getHeader('x-ratelimit-remaining')
  if (remaining !== undefined) {
    const own = reply[kShown]
    const isOwn = own?.remaining === remaining && own.limit === reply.getHeader('x-ratelimit-limit')
    const furtherCalls = isOwn ? own.furtherCalls : Number(remaining)
    if (furtherCalls < allowance.furtherCalls) return
    // Of two limits that run out together, the one that resets later decides when the client can go on.
    const resetsLater = Number(reply.getHeader('x-ratelimit-reset')) >= allowance.resetInSeconds
    if (furtherCalls === allowance.furtherCalls && resetsLater) return
  }
  reply[kShown] = allowance
  reply.header('x-ratelimit-limit', allowance.limit)
  reply.header('x-ratelimit-remaining', allowance.remaining)
  reply.header('x-ratelimit-reset', allowance.resetInSeconds)
}

/**
 * Adds an entry for each limit to the IETF's fields `RateLimit` and `RateLimit-Policy`. What draft 10 calls `r` and `t`
 * is `a` and `w` in draft 12. An entry has both pairs, since a client skips the parameters that it does not know.
 */
export function listLimits (reply: LimitedReply, verdict: Verdict): void {
  const listed = reply[kListed] ??= new Set()
  const limits: Item[] = []
  const policies: Item[] = []
  for (const reading of verdict.readings.map((one) => asShown(one, verdict))) {
    const name = unusedName(reading.limit.name ?? 'default', listed)
    const remaining = Math.min(remainingOf(reading), LARGEST)
    const roomIn = inSeconds(reading.roomInMs)
    limits.push([name, new Map([['r', remaining], ['t', roomIn], ['a', remaining], ['w', roomIn]])])
    const policy = new Map([['q', Math.min(reading.limit.limit, LARGEST)]])
    const seconds = lengthOf(reading, verdict.time) / 1000
    policies.push([name, Number.isInteger(seconds) ? policy.set('w', seconds) : policy])
  }
  append(reply, 'ratelimit', limits)
  append(reply, 'ratelimit-policy', policies)
}

/**
 * A string in these fields is printable ASCII. A client pairs their entries by name, and may ignore its case, so no two
 * names may differ only in that.
 */
function unusedName (given: string, listed: Set<string>): string {
  const printable = given.replace(/[^ -$&-~]+/gu, encodeURIComponent)
  let name = printable
  for (let count = 2; listed.has(name.toLowerCase()); count++) name = `${printable}-${count}`
  listed.add(name.toLowerCase())
  return name
}

function lengthOf ({ limit: { timing } }: Reading, time: number): number {
  if (typeof timing === 'number') return timing
  const [start, end] = timing.around(time)
  return end - start
}

function append (reply: FastifyReply, header: string, items: Item[]): void {
  const earlier = reply.getHeader(header)
  reply.header(header, earlier === undefined ? serializeList(items) : `${String(earlier)}, ${serializeList(items)}`)
}
