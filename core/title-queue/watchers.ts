import { ignore, soon } from '../common/promises.js'
import type { Alarm } from '../runtime/clock.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import type { QueueBackend, Touch, TurnName } from './backend.js'
import { chunks, lookAtMany } from './look-at-many.js'
import type { TurnSnapshot } from './status.js'

/** The longest that watchers go without asking the store, in case a message was lost. */
const HEARTBEAT_MS = 30_000
/** Watchers ask this long after the end of a hold, so that the tick which ends it goes first. */
const AFTER_DEADLINE_MS = 50
const TOUCHES_PER_CALL = 2000

interface WatchContext {
  store: Store
  backend: QueueBackend
  /** How long a task outlives its instance. */
  ttl: number
}

/** One caller's interest in one turn, which cannot go idle meanwhile. */
export interface Watcher {
  /** The newest snapshot. Older ones are not kept. */
  readonly latest: TurnSnapshot | undefined
  /** Takes the first snapshot. Ask for it right after adding the watcher, with no `await` between. */
  start (asked: Promise<TurnSnapshot>): Promise<void>
  /** Must always be called. */
  close (): void
}

interface WatchedTurn extends Watcher {
  latest: TurnSnapshot | undefined
  readonly userId: string
  readonly onSnapshot: (snapshot: TurnSnapshot) => void
}

/** All watchers of one queue on this instance. */
export class Watchers {
  readonly #lines = new Map<string, WatchedLine>()
  readonly #context: WatchContext

  constructor (context: WatchContext) {
    this.#context = context
  }

  /** Calls `onSnapshot` each time that the turn is seen anew, whether or not it has changed. */
  add ({ titleId, userId }: TurnName, onSnapshot: (snapshot: TurnSnapshot) => void): Watcher {
    const line = this.#lines.get(titleId) ?? new WatchedLine(this.#context, titleId, () => this.#lines.delete(titleId))
    this.#lines.set(titleId, line)
    return line.add(userId, onSnapshot)
  }

  /** Has the watchers of these titles, or of all, ask the store again. */
  refresh (titleIds: Iterable<string> = this.#lines.keys()): void {
    for (const titleId of titleIds) this.#lines.get(titleId)?.refresh()
  }
}

/** This instance's watchers of one title, which share their calls to the store. */
class WatchedLine {
  readonly #context: WatchContext
  readonly #titleId: string
  readonly #onEmpty: () => void
  readonly #watchers = new Set<WatchedTurn>()
  /** Rings when the watched turns must be kept from going idle. */
  readonly #heartbeat: Alarm
  /** Rings when the hold or task that blocks the line may have ended, in case that news is lost. */
  readonly #unblocked: Alarm
  /** The last touches of watchers that have just closed, which are sent together. */
  readonly #lastTouches: Touch[] = []
  /** How often `refresh` was called. */
  #refreshes = 0
  #looking = false
  #stale = false

  constructor (context: WatchContext, titleId: string, onEmpty: () => void) {
    const { clock } = context.store
    this.#context = context
    this.#titleId = titleId
    this.#onEmpty = onEmpty
    this.#heartbeat = clock.alarm(() => this.#beat()).set(now() + HEARTBEAT_MS)
    this.#unblocked = clock.alarm(() => this.refresh())
  }

  add (userId: string, onSnapshot: WatchedTurn['onSnapshot']): Watcher {
    const watcher: WatchedTurn = {
      userId,
      onSnapshot,
      latest: undefined,
      start: (asked) => this.#start(watcher, asked),
      close: () => this.#remove(watcher)
    }
    this.#watchers.add(watcher)
    return watcher
  }

  refresh (): void {
    this.#refreshes++
    void this.#lookAgain()
  }

  /** Only one look is under way at a time, and the next covers all that happens during it. */
  async #lookAgain (): Promise<void> {
    this.#stale = true
    if (this.#looking) return
    this.#looking = true
    while (this.#stale) {
      this.#stale = false
      this.#unblocked.clear()
      try {
        for await (const found of lookAtMany(this.#context.backend, this.#titleId, this.#watchers)) {
          for (const [watcher, snapshot] of found) tell(watcher, snapshot)
        }
        for (const { latest } of this.#watchers) if (latest !== undefined) this.#setAlarms(latest)
      } catch {
        // The dispatcher refreshes every line as soon as the store is back.
      }
    }
    this.#looking = false
  }

  async #start (watcher: WatchedTurn, asked: Promise<TurnSnapshot>): Promise<void> {
    const refreshesBefore = this.#refreshes
    const snapshot = await asked
    tell(watcher, snapshot)
    if (!this.#watchers.has(watcher)) return
    this.#setAlarms(snapshot)
    // A refresh in the meantime has left this watcher out, since it had no snapshot yet.
    if (this.#refreshes !== refreshesBefore) void this.#context.store.background.run(() => this.#lookAgain())
  }

  /** Touches the turn once more, so that its idle time starts now and not at the last heartbeat. */
  #remove (watcher: WatchedTurn): void {
    if (!this.#watchers.delete(watcher)) return
    if (this.#lastTouches.length === 0) soon(() => this.#touch(this.#lastTouches.splice(0)))
    this.#lastTouches.push(...touchesOf(watcher))
    if (this.#watchers.size > 0) return
    this.#heartbeat.clear()
    this.#unblocked.clear()
    this.#onEmpty()
  }

  /** Brings the alarms forward to the deadline that blocks the line, and to a third of the turn's idle time. */
  #setAlarms ({ turn, title, askedAt }: TurnSnapshot): void {
    const seat = title.seats?.[0]
    const holdLeft = seat?.stage === 'granted' ? Math.max(0, seat.expiresAt - title.now) + AFTER_DEADLINE_MS : Infinity
    const taskLeft = title.admitted > 0 ? this.#context.ttl : Infinity
    bringForward(this.#unblocked, askedAt + Math.min(holdLeft, taskLeft))
    if ('idleTimeout' in turn && turn.idleTimeout > 0) bringForward(this.#heartbeat, now() + turn.idleTimeout / 3)
  }

  #beat (): void {
    const touches = [...this.#watchers].flatMap(touchesOf)
    const interval = touches.reduce((shortest, [, idleTimeout]) => Math.min(shortest, idleTimeout / 3), HEARTBEAT_MS)
    this.#heartbeat.set(now() + interval)
    this.#touch(touches)
    this.refresh()
  }

  /** A failure does no harm, since nobody is dropped right after an outage. */
  #touch (touches: Touch[]): void {
    for (const some of chunks(touches, TOUCHES_PER_CALL)) this.#context.backend.touch(this.#titleId, some).catch(ignore)
  }
}

/** Replies can overtake each other, so a snapshot that was asked for before the latest one is dropped. */
function tell (watcher: WatchedTurn, snapshot: TurnSnapshot): void {
  if (watcher.latest !== undefined && watcher.latest.askedAt > snapshot.askedAt) return
  watcher.latest = snapshot
  watcher.onSnapshot(snapshot)
}

/** Gives the touch that keeps the turn from going idle, or none if it cannot go idle. */
function touchesOf ({ latest }: Watcher): Touch[] {
  const turn = latest?.turn
  return turn !== undefined && 'idleTimeout' in turn && turn.idleTimeout > 0 ? [[turn.serial, turn.idleTimeout]] : []
}

function bringForward (alarm: Alarm, at: number): void {
  if (at < alarm.at) alarm.set(at)
}
