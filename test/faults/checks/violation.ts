import type { Event } from '../history.js'

export interface Violation {
  /** A name from the first table of docs/reference/guarantees.md. */
  promise: string
  why: string
  /** The events that contradict each other. */
  events: Event[]
}

export type Check = (history: Event[], settings: { ttl: number }) => Iterable<Violation>

/** The sets of intervals that overlap beyond what one of them permits. `intervals` are in the order of their starts. */
export function* crowds<Interval extends { at: number, until?: number, permits?: number }> (
  intervals: Interval[]
): Iterable<Interval[]> {
  let open: Interval[] = []
  for (const interval of intervals) {
    open = [...open.filter(({ until }) => until > interval.at), interval]
    if (open.some(({ permits = 1 }) => open.length > permits)) yield open
  }
}

/** The pairs in which one came wholly after the other, by `settledAt` and `askedAt`, yet has no greater fence. */
export function* inversions<Grant extends { askedAt: number, fence: number }> (
  grants: Grant[],
  settledAt: (grant: Grant) => number
): Iterable<[Grant, Grant]> {
  const settled = grants.toSorted((a, b) => settledAt(a) - settledAt(b))
  let next = 0
  let highest: Grant | undefined
  for (const grant of grants.toSorted((a, b) => a.askedAt - b.askedAt)) {
    for (; next < settled.length && settledAt(settled[next]) < grant.askedAt; next++) {
      if (highest === undefined || settled[next].fence > highest.fence) highest = settled[next]
    }
    if (highest !== undefined && highest.fence >= grant.fence) yield [highest, grant]
  }
}
