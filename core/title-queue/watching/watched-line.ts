import { ignore, soon } from '../../common/promises.js'
import type { Alarm } from '../../runtime/clock.js'
import { Heap, type Ranked } from '../../runtime/heap.js'
import { Job } from '../../runtime/job.js'
import { inSlices, type Pacer } from '../../runtime/pacing.js'
import { now } from '../../runtime/time.js'
import type { Store } from '../../store/store.js'
import type { QueueBackend, Touch } from '../backend.js'
import { NO_WORKER_MS } from '../estimates.js'
import { isInLine, type TurnSnapshot } from '../status.js'
import { lookAtMany } from './look-at-many.js'

/** The longest that watchers go without asking the store, in case a message was lost. */
const HEARTBEAT_MS = 30_000
/** Watchers ask this long after the end of a hold, so that the tick which ends it goes first. */
const AFTER_DEADLINE_MS = 50
/** A look at everyone is followed by a rest of 1 ms for this many watchers, which leaves time for other work. */
const WATCHERS_PER_REST_MS = 20
const LONGEST_REST_MS = 1000

export interface WatchContext {
  store: Store
  backend: QueueBackend
  /** How long a task outlives its instance. */
  ttl: number
  /** The lines of all titles share this pacer. */
  looks: Pacer
}

/**
 * A `position` watcher is told of every move in the line. A `turn` watcher needs only the grant, the extensions and the
 * end of its turn.
 */
export type Interest = 'position' | 'turn'

/** One caller's interest in one turn, which cannot go idle meanwhile. */
export interface Watcher {
  /** The newest snapshot. Older ones are not kept. */
  readonly latest: TurnSnapshot | undefined
  /**
   * Takes the first snapshot. Ask for it right after adding the watcher, with no `await` between. If the snapshot was
   * asked for earlier, say whether the turn has `moved` since.
   */
  start (asked: TurnSnapshot | Promise<TurnSnapshot>, moved?: boolean): Promise<void>
  /** Ends the watching. It must always be called. */
  close (): void
}

/** A watcher as its line sees it. Its rank is its turn's serial. */
interface WatchedTurn extends Watcher, Ranked {
  latest: TurnSnapshot | undefined
  /** Whether news named the turn before the watcher had a snapshot. */
  movedEarly: boolean
  readonly who: string
  readonly interest: Interest
  readonly onSnapshot: (snapshot: TurnSnapshot) => void
}

/** This instance's watchers of one title, which share their calls to the store. */
export class WatchedLine {
  readonly #context: WatchContext
  readonly #titleId: string
  readonly #onEmpty: () => void
  readonly #watchers = { position: new Set<WatchedTurn>(), turn: new Set<WatchedTurn>() }
  /** The `turn` watchers by whose turn it is. */
  readonly #byWho = new Map<string, Set<WatchedTurn>>()
  /** The `turn` watchers that wait for their grant, in the order of their arrival. */
  readonly #inLine = new Heap<WatchedTurn>()
  /** The `turn` watchers whose own turn may have moved since it was last asked for. */
  #moved = new Set<WatchedTurn>()

  // These jobs run side by side, so that a grant never waits behind a look at a crowd.
  readonly #lookAtMoved: Job
  readonly #lookAtPositions: Job
  readonly #lookAtAllTurns: Job

  /** Rings when the watched turns must be kept from going idle. */
  readonly #heartbeat: Alarm
  /** Rings when the hold or task that blocks the line may have ended, in case that news is lost. */
  readonly #unblocked: Alarm
  /** The last touches of watchers that have just closed, which are sent together. */
  readonly #lastTouches: Touch[] = []
  /** How often all watchers of each interest were asked to look again. */
  readonly #refreshes = { position: 0, turn: 0 }
  #movesSinceRefreshAll = 0

  constructor (context: WatchContext, titleId: string, onEmpty: () => void) {
    const { store, looks } = context
    this.#context = context
    this.#titleId = titleId
    this.#onEmpty = onEmpty
    this.#lookAtMoved = new Job(store, () => this.#lookAt(this.#takeMoved()), looks)
    this.#lookAtPositions = new Job(store, () => this.#lookAt(this.#watchers.position), looks)
    this.#lookAtAllTurns = new Job(store, () => this.#lookAt(this.#watchers.turn).finally(() => this.#rest()), looks)
    this.#heartbeat = store.clock.alarm(() => this.#beat()).set(now() + HEARTBEAT_MS)
    this.#unblocked = store.clock.alarm(() => void this.refreshAll())
  }

  add (who: string, interest: Interest, onSnapshot: WatchedTurn['onSnapshot']): Watcher {
    const watcher: WatchedTurn = {
      who,
      interest,
      onSnapshot,
      latest: undefined,
      movedEarly: false,
      rank: 0,
      index: -1,
      start: (asked, moved = false) => this.#start(watcher, asked, moved),
      close: () => this.#remove(watcher)
    }
    this.#watchers[interest].add(watcher)
    if (interest === 'turn') this.#byWho.set(who, (this.#byWho.get(who) ?? new Set<WatchedTurn>()).add(watcher))
    return watcher
  }

  /** Notes that the user's turn has moved. `onMove` must follow. */
  markMoved (who: string): void {
    for (const watcher of this.#byWho.get(who) ?? []) {
      if (watcher.latest === undefined) watcher.movedEarly = true
      else this.#moved.add(watcher)
    }
  }

  /**
   * Looks again for those whom a move concerns. After as many moves as there are `turn` watchers it looks at them all,
   * which makes up for a lost message at the cost of one snapshot for each move.
   */
  onMove (): void {
    void (++this.#movesSinceRefreshAll >= this.#watchers.turn.size ? this.refreshAll() : this.#refreshConcerned())
  }

  /** Looks again for everyone. If that fails, the dispatcher calls this again once the store is back. */
  refreshAll (): Promise<unknown> {
    const concerned = this.#refreshConcerned()
    this.#movesSinceRefreshAll = 0
    this.#refreshes.turn++
    return Promise.allSettled([concerned, this.#moved.size < this.#watchers.turn.size && this.#lookAtAllTurns.run()])
  }

  /** The first in line is among the concerned, since it is the next to be granted and shows what blocks the line. */
  #refreshConcerned (): Promise<unknown> {
    const { first } = this.#inLine
    if (first !== undefined) this.#moved.add(first)
    this.#unblocked.clear()
    this.#refreshes.position++
    return Promise.allSettled([
      this.#moved.size > 0 && this.#lookAtMoved.run(),
      this.#watchers.position.size > 0 && this.#lookAtPositions.run()
    ])
  }

  #takeMoved (): Set<WatchedTurn> {
    const moved = this.#moved
    this.#moved = new Set()
    return moved
  }

  #lookAt (watchers: Iterable<WatchedTurn>): Promise<void> {
    return lookAtMany(this.#context.backend, this.#titleId, watchers, (watcher, snapshot) => {
      if (this.#has(watcher)) this.#tell(watcher, snapshot)
    })
  }

  #rest (): void {
    const ms = Math.min(Math.floor(this.#watchers.turn.size / WATCHERS_PER_REST_MS), LONGEST_REST_MS)
    this.#lookAtAllTurns.restUntil(now() + ms)
  }

  async #start (watcher: WatchedTurn, asked: TurnSnapshot | Promise<TurnSnapshot>, moved: boolean): Promise<void> {
    const refreshesBefore = this.#refreshes[watcher.interest]
    this.#tell(watcher, await asked)
    // A look in the meantime has left this watcher out, since it had no snapshot yet.
    const missed = moved || watcher.movedEarly || this.#refreshes[watcher.interest] !== refreshesBefore
    if (!missed || !this.#has(watcher)) return
    if (watcher.interest === 'turn') this.#moved.add(watcher)
    const job = watcher.interest === 'turn' ? this.#lookAtMoved : this.#lookAtPositions
    job.run().catch(ignore)
  }

  #has (watcher: WatchedTurn): boolean {
    return this.#watchers[watcher.interest].has(watcher)
  }

  #tell (watcher: WatchedTurn, snapshot: TurnSnapshot): void {
    if (watcher.latest !== undefined && isOlder(snapshot, watcher.latest)) return
    watcher.latest = snapshot
    if (this.#has(watcher)) {
      if (watcher.interest === 'turn') this.#setInLine(watcher, isInLine(snapshot))
      this.#setAlarms(watcher, snapshot)
    }
    watcher.onSnapshot(snapshot)
  }

  #setInLine (watcher: WatchedTurn, inLine: boolean): void {
    const turn = watcher.latest?.turn
    const listed = watcher.index !== -1
    if (listed && !inLine) this.#inLine.remove(watcher)
    if (listed || !inLine || turn === undefined || turn.stage === 'none') return
    watcher.rank = Number(turn.serial)
    this.#inLine.add(watcher)
  }

  /** Touches the turn once more, so that its idle time starts now and not at the last heartbeat. */
  #remove (watcher: WatchedTurn): void {
    if (!this.#watchers[watcher.interest].delete(watcher)) return
    const ofTurn = this.#byWho.get(watcher.who)
    if (ofTurn?.delete(watcher) === true && ofTurn.size === 0) this.#byWho.delete(watcher.who)
    this.#moved.delete(watcher)
    this.#setInLine(watcher, false)
    if (this.#lastTouches.length === 0) soon(() => this.#touch(this.#lastTouches.splice(0)))
    this.#lastTouches.push(...touchesOf(watcher))
    if (this.#watchers.position.size + this.#watchers.turn.size > 0) return
    this.#heartbeat.clear()
    this.#unblocked.clear()
    this.#onEmpty()
  }

  /** Brings the alarms forward to the deadline that blocks the line, and to a third of the turn's idle time. */
  #setAlarms ({ interest }: WatchedTurn, { turn, title, askedAt }: TurnSnapshot): void {
    // A run that holds the title has its own alarm for the end of the hold, and nothing blocks it. But it may block
    // other runs. If it was first in line, its snapshot is the only one that tells of that.
    if (interest === 'turn' && turn.stage === 'granted' && this.#inLine.first === undefined) return
    const { seats = [] } = title
    const holder = seats.find((seat) => seat.stage === 'granted')
    const holdLeft = holder === undefined ? Infinity : Math.max(0, holder.expiresAt - title.now) + AFTER_DEADLINE_MS
    const taskLeft = seats.some((seat) => seat.stage !== 'granted') ? this.#context.ttl : Infinity
    bringForward(this.#unblocked, askedAt + Math.min(holdLeft, taskLeft))
    // No news says that no worker has come.
    const untilNoWorker = (title.pace?.unservedSince ?? Infinity) + NO_WORKER_MS - title.now
    if (interest === 'position' && untilNoWorker > 0) bringForward(this.#unblocked, now() + untilNoWorker)
    if ('idleTimeout' in turn && turn.idleTimeout > 0) bringForward(this.#heartbeat, now() + turn.idleTimeout / 3)
  }

  #beat (): void {
    const touches = [...this.#watchers.position, ...this.#watchers.turn].flatMap(touchesOf)
    const interval = touches.reduce((shortest, [, idleTimeout]) => Math.min(shortest, idleTimeout / 3), HEARTBEAT_MS)
    this.#heartbeat.set(now() + interval)
    this.#touch(touches)
    void this.refreshAll()
  }

  /** A failure does no harm, since nobody is dropped right after an outage. */
  #touch (touches: Touch[]): void {
    void inSlices(touches, (some) => void this.#context.backend.touch(this.#titleId, some).catch(ignore))
  }
}

/** Replies can overtake each other. While timers are faked the time stands still, and only the version tells. */
function isOlder (one: TurnSnapshot, other: TurnSnapshot): boolean {
  if (one.askedAt !== other.askedAt) return one.askedAt < other.askedAt
  return Number(one.title.version) < Number(other.title.version)
}

/** Gives the touch that keeps the turn from going idle, or none if it cannot go idle. */
function touchesOf ({ latest }: Watcher): Touch[] {
  const turn = latest?.turn
  return turn !== undefined && 'idleTimeout' in turn && turn.idleTimeout > 0 ? [[turn.serial, turn.idleTimeout]] : []
}

function bringForward (alarm: Alarm, at: number): void {
  if (at < alarm.at) alarm.set(at)
}
