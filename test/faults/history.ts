import { openSync, readdirSync, readFileSync, writeSync } from 'node:fs'
import { join } from 'node:path'

/** Milliseconds on the machine's monotonic clock, which all processes share and no fault touches. */
export function time (): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000
}

type HandleCall = 'restore' | 'extend' | 'release'

/** A key and a fence name one grant. */
type Named = { key: string, fence: number }

/** `askedAt` is from before its first holder asked for it. */
export type Grant = Named & { askedAt: number }

/** At most `limit` in any span of `window`, or in all. With `refillMs`, one more for each such time. */
export type Allowance = { limit: number, window?: number, refillMs?: number }

type Moments = { asked: number, queued?: number, served: number }

/** A `TurnEvent`. `askedAt` is from before its turn was requested. */
interface LabEvent {
  id: string
  change: string
  titleId: string
  turn: string
  unit?: string
  fence?: number
  priority: number
  askedAt: number
}

/** What one process saw. `at` is when; `askedAt` is from before the call that led to it. */
export type Event = { at: number, by?: string } & (
  /** A grant, which was valid from `at` to `until` if that is set. `queuedBy` is a moment by which it was in line. */
  | { type: 'hold', permits: number, until?: number, queuedBy?: number, priority?: number } & Grant
  /** The last moment at which one copy of a lease was seen to be valid. */
  | { type: 'copy' } & Grant
  /** The answer to a call on a lease whose handle is out. `found` is what `restore` gave. */
  | { type: 'handle', call: HandleCall, sentAt: number, held: boolean, found?: Named, lender?: string } & Grant
  /** A lease that an operator has revoked. */
  | { type: 'revoked' } & Named
  /** It is written before the release is sent. */
  | { type: 'releasing' } & Named
  | { type: 'task', queue: string, permits: number, fence: number, until: number }
  /** A turn's task or hold was valid on the unit. */
  | { type: 'used', unit: string, turn: string, askedAt: number }
  /** A holder worked from `at` to `until`, past the end of its hold. The unit had to wait up to `safeUntil`. */
  | { type: 'stopping', unit: string, turn: string, askedAt: number, until: number, safeUntil: number }
  /** A cleanup that began at `askedAt` ran to its end. */
  | { type: 'cleaned', unit: string, askedAt: number }
  /** A consumer handled an event, and was its name's leader from `at` to `until`. */
  | { type: 'delivered', consumer: string, until: number } & LabEvent
  /** The IDs in the history once all work had ended. `askedAt` is the start of the round. */
  | { type: 'kept', ids: string[], consumers: string[], askedAt: number }
  | { type: 'write', key: string, fence: number, value: number }
  | { type: 'run', id: string, run: string, rerun: boolean, askedAt: number, valid: boolean }
  /** `stored` means that the store is known to have the outcome. */
  | { type: 'ran', run: string, threw: boolean, validUntil: number, stored: boolean }
  | { type: 'outcome', id: string, run: string, rerun: boolean, askedAt: number }
  /** How far a run with `commit: 'manual'` has come. */
  | { type: 'step', step: 'began' | 'committing' | 'effect', id: string, run: string, askedAt: number }
  /** A caller got the value of `run`, or the error that it threw after its commit. Without `run`: `OUTCOME_UNKNOWN`. */
  | { type: 'answer', id: string, run?: string, askedAt: number }
  /** A use of a quota that was allowed and kept. */
  | { type: 'use', key: string, askedAt: number } & Allowance
  /** A use that is about to be refunded, or whose take failed and so may be undone. */
  | { type: 'returned', key: string, askedAt: number }
  /** A block that lasts at least until `until`. */
  | { type: 'blocked', key: string, askedAt: number, until: number }
  /** A take on a key that is blocked now and then. */
  | { type: 'tried', key: string, allowed: boolean, remaining: number, blockedUntil?: number, askedAt: number }
  /** A waiter for a quota was served. Its `epoch` has when it asked, by when it was in line, and when it was served. */
  | { type: 'served', key: string, priority: number, askedAt: number, epoch: Moments }
  /** What each of several limits had counted after a take. */
  | { type: 'charged', key: string, allowed: boolean, used: number[], askedAt: number }
  | { type: 'queued', userId: string, titleId: string, askedAt: number }
  | { type: 'ended', userId: string, reason: string }
  | { type: 'fault', fault: string, target: string, until: number }
  /**
   * After the fault with this number, `at` is when the app reached Redis again, and `resumedAt` when it completed an
   * operation.
   */
  | { type: 'recovery', fault: number, workload: string, oneLine: boolean, ttls?: number, resumedAt?: number }
  /** One app's extra calls in an overload, and how many of them the store refused as too much. */
  | { type: 'flood', made: number, refused: number }
  /** A crash tore this server's AOF, which was mended before the restart. */
  | { type: 'mended', port: number }
  | { type: 'leftover', key: string }
  /** An error that no fault explains, or a process that ended by itself. */
  | { type: 'surprise', what: string }
)

export type EventOf<Type extends Event['type']> = Extract<Event, { type: Type }>

/** Gives a function that writes an event through at once, so that it outlasts a SIGKILL. */
export function openHistory (folder: string, by: string): (event: Event) => void {
  const file = openSync(join(folder, `${by}.jsonl`), 'a')
  return (event) => void writeSync(file, `${JSON.stringify({ ...event, by })}\n`)
}

export function readHistory (folder: string): Event[] {
  return readdirSync(folder)
    .filter((name) => name.endsWith('.jsonl'))
    .flatMap((name) => readFileSync(join(folder, name), 'utf8').split('\n').slice(0, -1))
    .map((line): Event => JSON.parse(line))
    .sort((a, b) => a.at - b.at)
}

export function only<Type extends Event['type']> (history: Event[], type: Type): EventOf<Type>[] {
  return history.filter((event): event is EventOf<Type> => event.type === type)
}

export function groupBy<Item> (items: Item[], keyOf: (item: Item) => string): Item[][] {
  const groups = new Map<string, Item[]>()
  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? []
    if (group.push(item) === 1) groups.set(keyOf(item), group)
  }
  return [...groups.values()]
}
