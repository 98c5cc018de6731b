// Every figure on the page is either current or shows its age. Times here are this device's, and are only compared with
// each other, since its clock may be wrong.
import { useEffect, useState } from 'preact/hooks'
import type { Failure } from '../server.js'
import { TICK_MS } from './news.js'

/** A figure is current for two ticks. */
const CURRENT_MS = 2 * TICK_MS + 1000
/** The page says that it is waiting once an answer has taken this long. */
const PATIENCE_MS = 1500

/** How far something that the page reads can be trusted. */
export interface Freshness {
  /** What is shown is no older than this. It is unset until there is an answer to the current question. */
  asOf: number | undefined
  askedAt: number
  /** Why the latest request failed, if it did. */
  failure: Failure | undefined
}

const readings = new Set<Freshness>()

/** Gives the time, and draws the component again as that passes. */
export function useNow (): number {
  const [, redraw] = useState({})
  useEffect(() => {
    const timer = setInterval(() => redraw({}), 500)
    return () => clearInterval(timer)
  }, [])
  return Date.now()
}

export function stateOf ({ asOf, askedAt, failure }: Freshness, now: number): 'current' | 'old' | 'waiting' {
  if (asOf === undefined) return failure === undefined && now - askedAt < PATIENCE_MS ? 'current' : 'waiting'
  return failure === undefined && now - asOf < CURRENT_MS ? 'current' : 'old'
}

/** Has a reading count towards the state of the whole page, for as long as it is shown. */
export function useCounted (freshness: Freshness): void {
  useEffect(() => {
    readings.add(freshness)
    return () => readings.delete(freshness)
  }, [freshness])
}

/** Gives the readings of the page that are not current. */
export function doubtfulReadings (now: number): Freshness[] {
  return [...readings].filter((reading) => stateOf(reading, now) !== 'current')
}
