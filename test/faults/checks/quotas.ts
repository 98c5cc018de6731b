import { type EventOf, groupBy, only } from '../history.js'
import type { Check } from './violation.js'

/** Redis counts in whole milliseconds, on another clock than the history's. */
const SLACK_MS = 2

/** The first set of one key's uses that came, from the first call to the last answer, faster than is allowed. */
function excessIn (uses: EventOf<'use'>[], returned: EventOf<'returned'>[]): EventOf<'use'>[] | undefined {
  for (const { askedAt: from, limit, window = Infinity, refillMs } of uses) {
    const since = uses.filter(({ askedAt }) => askedAt >= from)
    // What is given back to a bucket comes on top of its refill, even if it was taken before.
    const extra = (span: number): number =>
      refillMs === undefined ? 0 : span / refillMs + returned.filter(({ askedAt }) => askedAt <= from + span).length
    const last = since.findIndex(({ at }, index) => {
      const span = at - from + SLACK_MS
      return span < window && index + 1 > limit + extra(span)
    })
    if (last !== -1) return since.slice(0, last + 1)
  }
}

const checkBlocks: Check = function* (history) {
  const tries = new Map(groupBy(only(history, 'tried'), ({ key }) => key).map((list) => [list[0].key, list]))
  for (const block of only(history, 'blocked')) {
    const within = tries.get(block.key)?.filter(({ askedAt, at }) => askedAt > block.at && at < block.until - SLACK_MS)
    const allowed = within?.find(({ allowed }) => allowed)
    if (allowed !== undefined) yield { promise: 'blocks', why: 'a use was allowed', events: [block, allowed] }
    const counted = within?.find(({ askedAt, remaining }) => askedAt > within[0].at && remaining < within[0].remaining)
    if (counted !== undefined) yield { promise: 'blocks', why: 'a use counted', events: [block, within[0], counted] }
  }
}

/** Only a waiter who was served within a `ttl` is sure not to have been dropped as dead on the way. */
const checkOrder: Check = function* (history, { ttl }) {
  const served = only(history, 'served').sort((a, b) => a.epoch.served - b.epoch.served)
  for (const [index, waiter] of served.entries()) {
    const { priority, askedAt, at, epoch: { queued } } = waiter
    for (let i = index - 1; at - askedAt < ttl && served[i]?.epoch.served > queued + SLACK_MS; i--) {
      const other = served[i]
      if (other.priority > priority || (other.priority === priority && other.epoch.asked <= queued)) continue
      yield { promise: 'order', why: 'a waiter for a quota was overtaken', events: [other, waiter] }
    }
  }
}

export const checkQuotas: Check = function* (history, settings) {
  yield* checkBlocks(history, settings)
  yield* checkOrder(history, settings)

  const returned = new Map(groupBy(only(history, 'returned'), ({ key }) => key).map((list) => [list[0].key, list]))
  for (const uses of groupBy(only(history, 'use'), ({ key }) => key)) {
    const events = excessIn(uses, returned.get(uses[0].key) ?? [])
    if (events !== undefined) yield { promise: 'quota', why: 'more uses were allowed than the limit', events }
  }

  // One of the limits is small. A refusal that charged anything would leave the others above it.
  for (const event of only(history, 'charged')) {
    if (new Set(event.used).size > 1) {
      yield { promise: 'charges', why: 'limits that are charged together have counted unequally', events: [event] }
    }
  }
}
