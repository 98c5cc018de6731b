import type { Limit, Reading, Verdict } from './backend.js'

// These functions work out what follows from the store's readings. Results, headers and waits all use them.

export function remainingOf ({ limit, used }: Reading): number {
  return Math.max(0, limit.capacity - used)
}

/** How many more calls at this cost the limit allows. */
export function furtherCallsOf (reading: Reading): number {
  const { cost, capacity } = reading.limit
  if (cost === 0) return reading.used > capacity ? 0 : Infinity
  return Math.floor(remainingOf(reading) / cost)
}

export function canEverFit ({ cost, capacity }: Limit): boolean {
  return cost <= capacity
}

/**
 * How long a use that was not counted has to wait for this limit. That is 0 if the limit has room, and `Infinity` if it
 * never will.
 */
export function delayOf ({ limit, used, roomInMs }: Reading): number {
  if (limit.cost <= limit.capacity - used) return 0
  return canEverFit(limit) ? roomInMs : Infinity
}

/** How long the key's block still lasts, which is 0 if it has none. */
export function blockLeftOf ({ blockedUntil, time }: Verdict): number {
  return blockedUntil === undefined ? 0 : blockedUntil - time
}

/**
 * How long until every limit has room and any block is over. It is 0 for a use that was refused only because others
 * wait.
 */
export function longestDelay (verdict: Verdict): number {
  return verdict.allowed ? 0 : Math.max(blockLeftOf(verdict), ...verdict.readings.map(delayOf))
}

export function causeOfRefusal (verdict: Verdict): 'block' | 'limit' | 'waiters' {
  if (verdict.blockedUntil !== undefined && verdict.startedBlock !== true) return 'block'
  return longestDelay(verdict) > 0 ? 'limit' : 'waiters'
}

/**
 * The limit that refuses for longest, or else the one that allows the fewest further calls. Of two that run out
 * together, the one that resets later decides when the caller can go on.
 */
export function tightestOf ({ allowed, readings }: Verdict): Reading {
  return readings.reduce((one, other) => {
    if (!allowed && delayOf(one) !== delayOf(other)) return delayOf(other) > delayOf(one) ? other : one
    if (furtherCallsOf(one) !== furtherCallsOf(other)) return furtherCallsOf(other) < furtherCallsOf(one) ? other : one
    return other.resetInMs > one.resetInMs ? other : one
  })
}

/**
 * A caller who is refused behind others is told to retry after this time, since nobody knows how long the line will
 * take. A busy lock suggests the same.
 */
const BEHIND_OTHERS_MS = 1000

export function retryAfterOf (verdict: Verdict): number | null {
  if (verdict.allowed) return 0
  const delay = longestDelay(verdict)
  return delay === Infinity ? null : delay || BEHIND_OTHERS_MS
}
