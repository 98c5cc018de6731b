import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance } from 'fastify'
import type { Locks } from '../../../index.js'
import { type Event, type Grant, time } from '../history.js'
import type { Random } from '../random.js'

/** How to reach the store. It travels to the app as JSON. */
export interface Wiring {
  redis?: object
  cluster?: { nodes: object[], natMap: object }
  redlock?: string[]
  /** A plain SET NX lock on this URL, which the checker must catch. */
  naive?: string
  replicas?: number
}

export interface AppSettings {
  name: string
  seed: string
  folder: string
  ttl: number
  wiring: Wiring
  /** Whether a call that fails for the store's sake, or a lease that lapses, is a violation too. */
  harmless: boolean
}

/** A lease's handle on its way to other apps. */
export interface Loan extends Grant {
  handle: string
  lender: string
}

/** What a workload has at hand. */
export interface Context {
  /** The name of this process in the history. */
  name: string
  app: FastifyInstance
  locks: Pick<Locks, 'run'>
  ttl: number
  random: Random
  record (event: Event): void
  /** A name that nothing else in the round has. */
  unique (): string
  /** The parent's register, which refuses a fence below one that it has seen. Gives the value, or null. */
  register (key: string, fence: number, value?: number): Promise<number | null>
  /** Leaves a handle with the parent, for any app to borrow. */
  lend (loan: Loan): void
  /** The latest loan, or the one `age` loans before it. */
  borrow (age: number): Promise<Loan | null>
  stopping: AbortSignal
}

export interface Workload {
  /** How many callers each app runs. */
  callers: number
  /** It holds or waits for longer than a `ttl` by design, so recovery is not timed on it. */
  slow?: boolean
  /** All apps wait for one thing, so it has resumed when the first of them is served. */
  oneLine?: boolean
  /** Within how many `ttl`s it must resume. Default: 2. */
  ttls?: number
  /** One operation. */
  step (context: Context, caller: number): Promise<unknown>
}

/** How long outcomes and windows last: far longer than any caller comes back to them. */
export const KEEP_MS = 120_000

/** The `ttl` of the lock whose order is checked, in `ttl`s: so long that no fault drops a waiter from its line. */
export const PATIENT_TTLS = 4

/** Works for about `ms`, and gives the last moment at which `signal` was seen not to have aborted, if there was one. */
export async function workWhileValid (signal: AbortSignal, ms: number): Promise<number | undefined> {
  const end = time() + ms
  let validAt: number | undefined
  // The time is read first, so that a freeze between the two readings cannot stretch it.
  for (let at = time(); !signal.aborted; at = time()) {
    validAt = at
    if (at >= end) break
    await sleep(Math.min(end - at, 40))
  }
  return validAt
}
