import { copyError } from '../common/errors.js'
import type { Ticket } from '../lease/backend.js'
import { Job } from '../runtime/job.js'
import { renewalTime } from '../runtime/renewal.js'
import type { Runtime } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'
import { type LockBackend, MAX_KEPT } from './backend.js'

/** Nothing is published on this topic, so its listener hears only that messages may have been lost. */
const RESYNC = 'lock:resync'

/** Over how many moments the signs of life of a crowd are spread. */
const PHASES = 64

/** A request whose ticket is in line. */
export interface PlaceHolder {
  readonly key: string
  readonly ticket: Ticket
  readonly ttl: number
  /** Only `Places` uses this. */
  group: Group | undefined
  /** `Places` sets this to when it sent the latest sign of life that found the ticket in line. */
  keptAt: number
  /** The ticket is no longer in line: it was let in, or dropped. */
  onAbsent (): void
  onFailure (error: unknown): void
}

/** Waiters of one key and one `ttl`, whose signs of life go in one call. */
export interface Group {
  readonly line: Line
  readonly ttl: number
  /** How much earlier the group's sign of life is due than a renewal would be. */
  readonly phase: number
  readonly waiters: Set<PlaceHolder>
  readonly signOfLife: Job
}

/** This instance's part of one key's line. */
interface Line {
  readonly key: string
  readonly groups: Set<Group>
  /** For each `ttl`, the group that newcomers join while it has room. */
  readonly newest: Map<number, Group>
  /** Moves the line when someone in it would lapse. */
  readonly watch: Job
  longestTtl: number
}

/**
 * Keeps the places of this instance's waiters while they sleep. It sends their signs of life a group at a time, and
 * moves a line for them when a holder or a waiter in it lapses.
 */
export class Places {
  /** How often messages may have been lost. Each time, every waiter is woken, and the store is asked for them here. */
  resyncs = 0
  readonly #runtime: Runtime
  readonly #backend: LockBackend
  readonly #lines = new Map<string, Line>()
  #waiting = 0

  constructor (runtime: Runtime, backend: LockBackend) {
    this.#runtime = runtime
    this.#backend = backend
    runtime.wakeups.listen(RESYNC, () => {
      this.resyncs++
      for (const { groups } of this.#lines.values()) for (const group of groups) group.signOfLife.runBy(now())
    })
  }

  /** The waiter's own call, sent at `askedAt`, has found it in line, behind someone who lapses in `blockedMs`. */
  keep (waiter: PlaceHolder, askedAt: number, blockedMs: number): void {
    const group = waiter.group ?? this.#add(waiter)
    // When a crowd's joins have queued for long, each one's sign of life is already due. The least delay keeps each
    // from having its whole group sent again.
    group.signOfLife.runBy(Math.max(nextSignOfLife(group, askedAt), now() + group.ttl / 30))
    watch(group.line, blockedMs)
  }

  forget (waiter: PlaceHolder): void {
    const { group } = waiter
    if (group === undefined) return
    waiter.group = undefined
    this.#waiting--
    group.waiters.delete(waiter)
    if (group.waiters.size > 0) return

    const { line } = group
    group.signOfLife.stop()
    line.groups.delete(group)
    if (line.newest.get(group.ttl) === group) line.newest.delete(group.ttl)
    if (line.groups.size > 0) return
    line.watch.stop()
    this.#lines.delete(line.key)
  }

  #add (waiter: PlaceHolder): Group {
    const line = this.#lines.get(waiter.key) ?? this.#newLine(waiter.key)
    const newest = line.newest.get(waiter.ttl)
    const group = newest !== undefined && newest.waiters.size < MAX_KEPT ? newest : this.#newGroup(line, waiter.ttl)
    group.waiters.add(waiter)
    waiter.group = group
    this.#waiting++
    return group
  }

  #newLine (key: string): Line {
    const watch = new Job(this.#runtime, () => this.#move(line))
    const line: Line = { key, groups: new Set(), newest: new Map(), watch, longestTtl: 0 }
    this.#lines.set(key, line)
    return line
  }

  #newGroup (line: Line, ttl: number): Group {
    // A few waiters share the batch of the renewals. A crowd is spread out, so that no other call queues behind it all.
    const phase = Math.floor(this.#waiting / MAX_KEPT) % PHASES / PHASES * ttl / 9
    const signOfLife = new Job(this.#runtime, () => this.#showLife(group))
    const group: Group = { line, ttl, phase, waiters: new Set(), signOfLife }
    line.groups.add(group)
    line.newest.set(ttl, group)
    line.longestTtl = Math.max(line.longestTtl, ttl)
    return group
  }

  async #showLife (group: Group): Promise<void> {
    const { line, ttl } = group
    const waiters = [...group.waiters]
    const remaining = (): PlaceHolder[] => waiters.filter((waiter) => waiter.group === group)
    const sentAt = now()
    group.signOfLife.runBy(nextSignOfLife(group, sentAt))
    try {
      const kept = await this.#backend.keepPlaces(line.key, waiters.map(({ ticket }) => ticket), ttl)
      const absent = new Set(kept.absent)
      for (const waiter of remaining()) {
        if (absent.has(waiter.ticket)) waiter.onAbsent()
        else waiter.keptAt = sentAt
      }
      watch(line, kept.blockedMs)
    } catch (error) {
      fail(remaining(), error)
    }
  }

  async #move (line: Line): Promise<void> {
    try {
      const { blockedMs } = await this.#backend.keepPlaces(line.key, [], 0)
      watch(line, blockedMs)
    } catch (error) {
      for (const { waiters } of line.groups) fail(waiters, error)
    }
  }
}

/** A waiter shows a sign of life as often as a holder renews. */
function nextSignOfLife ({ ttl, phase }: Group, since: number): number {
  return renewalTime(since + phase, ttl) - phase
}

/**
 * Plans a call that moves the line when someone lapses. None is needed if every waiter has a sign of life due before
 * then, since its reply tells of the lapse again.
 */
function watch (line: Line, blockedMs: number): void {
  if (blockedMs < line.longestTtl / 3) line.watch.runBy(now() + blockedMs)
}

function fail (waiters: Iterable<PlaceHolder>, error: unknown): void {
  for (const waiter of waiters) waiter.onFailure(copyError(error))
}
