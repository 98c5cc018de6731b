import { openSync, readdirSync, readFileSync, writeSync } from 'node:fs'
import { join } from 'node:path'

/** Milliseconds on the machine's monotonic clock, which all processes share and no fault touches. */
export function time (): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000
}

/** What one process saw. `at` is when; `askedAt` is from before the call that led to it. */
export type Event = { at: number, by?: string } & (
  /** A grant, which was valid from `at` to `until` if that is set. `queuedBy` is a moment by which it was in line. */
  | { type: 'hold', key: string, fence: number, permits: number, askedAt: number, until?: number, queuedBy?: number }
  | { type: 'task', fence: number, until: number }
  | { type: 'write', key: string, fence: number, value: number }
  | { type: 'run', id: string, run: string, rerun: boolean, askedAt: number, valid: boolean }
  /** `stored` means that the store is known to have the outcome. */
  | { type: 'ran', run: string, threw: boolean, validUntil: number, stored: boolean }
  | { type: 'outcome', id: string, run: string, rerun: boolean, askedAt: number }
  | { type: 'use', key: string, limit: number, askedAt: number }
  | { type: 'queued', userId: string, titleId: string, askedAt: number }
  | { type: 'ended', userId: string, reason: string }
  | { type: 'fault', fault: string, target: string, until: number }
  /** After the fault with this number, `at` is when the app reached Redis again, and `resumedAt` when it completed an operation. */
  | { type: 'recovery', fault: number, workload: string, oneLine: boolean, resumedAt?: number }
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
