import { ignore, soon } from '../common/promises.js'
import type { Background } from '../runtime/background.js'
import type { Alarm } from '../runtime/clock.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import type { QueueBackend, TurnName } from './backend.js'
import type { Sighting } from './status.js'
import { chunks, survey, type Watched } from './survey.js'

/** The longest that watchers go without asking the store, in case a message was lost. */
const HEARTBEAT_MS = 30_000
/** Lets the tick that ends a hold go first. */
const AFTER_DEADLINE_MS = 50
const TOUCHES_PER_CALL = 2000

/** What keeps a turn from going idle, if it can. */
function touchOf ({ latest }: Watcher): [string, number][] {
  const turn = latest?.turn
  return turn !== undefined && 'idleTimeout' in turn && turn.idleTimeout > 0 ? [[turn.ticket, turn.idleTimeout]] : []
}

/** Follows one turn, which cannot go idle meanwhile. It keeps only the latest sighting. Always call `close`. */
export class Watcher implements Watched {
  latest: Sighting | undefined
  readonly userId: string
  readonly #line: WatchedLine
  readonly #onSighting: (sighting: Sighting) => void

  constructor (line: WatchedLine, userId: string, onSighting: (sighting: Sighting) => void) {
    this.#line = line
    this.userId = userId
    this.#onSighting = onSighting
  }

  /** Begins with a sighting that was asked for in this same turn of the event loop. */
  async start (asked: Promise<Sighting>): Promise<void> {
    const { moves } = this.#line
    const sighting = await asked
    this.see(sighting)
    this.#line.welcome(this, sighting, moves)
  }

  see (sighting: Sighting): void {
    if (this.latest !== undefined && this.latest.askedAt > sighting.askedAt) return
    this.latest = sighting
    this.#onSighting(sighting)
  }

  close (): void {
    this.#line.remove(this)
  }
}

interface Surroundings {
  store: Store
  backend: QueueBackend
  /** How long a task outlives its instance. */
  ttl: number
}

/** This instance's watchers of one title, which share their questions to the store. */
class WatchedLine {
  readonly watchers = new Set<Watcher>()
  /** How often the line was said to have moved. */
  moves = 0
  readonly #titleId: string
  readonly #backend: QueueBackend
  readonly #background: Background
  readonly #ttl: number
  readonly #onEmpty: () => void
  readonly #heartbeat: Alarm
  readonly #blocker: Alarm
  readonly #leaving: [string, number][] = []
  #surveying = false
  #again = false

  constructor ({ store, backend, ttl }: Surroundings, titleId: string, onEmpty: () => void) {
    this.#titleId = titleId
    this.#backend = backend
    this.#background = store.background
    this.#ttl = ttl
    this.#onEmpty = onEmpty
    this.#heartbeat = store.clock.alarm(() => this.#beat()).set(now() + HEARTBEAT_MS)
    this.#blocker = store.clock.alarm(() => this.refresh())
  }

  welcome (watcher: Watcher, sighting: Sighting, movesBefore: number): void {
    if (!this.watchers.has(watcher)) return
    this.#planFor(sighting)
    if (this.moves !== movesBefore) void this.#background.run(() => this.#survey())
  }

  /** The turn's idle time starts now, and not at the last heartbeat. */
  remove (watcher: Watcher): void {
    if (!this.watchers.delete(watcher)) return
    if (this.#leaving.length === 0) soon(() => this.#touch(this.#leaving.splice(0)))
    this.#leaving.push(...touchOf(watcher))
    if (this.watchers.size > 0) return
    this.#heartbeat.clear()
    this.#blocker.clear()
    this.#onEmpty()
  }

  refresh (): void {
    this.moves++
    void this.#survey()
  }

  /** One at a time: all that happens during a survey is covered by the next. */
  async #survey (): Promise<void> {
    this.#again = true
    if (this.#surveying) return
    this.#surveying = true
    while (this.#again) {
      this.#again = false
      this.#blocker.clear()
      // After a failure, the driver refreshes every line as soon as the store is back.
      await survey(this.#backend, this.#titleId, this.watchers).then(() => {
        for (const { latest } of this.watchers) if (latest !== undefined) this.#planFor(latest)
      }, ignore)
    }
    this.#surveying = false
  }

  /** Brings the alarms forward to the deadline that blocks the line, and to a third of the turn's idle time. */
  #planFor ({ turn, scene, askedAt }: Sighting): void {
    const first = scene.seats?.[0]
    const holdLeft = first?.stage === 'granted' ? Math.max(0, first.mark - scene.now) + AFTER_DEADLINE_MS : Infinity
    const blockedUntil = askedAt + Math.min(holdLeft, scene.admitted > 0 ? this.#ttl : Infinity)
    if (blockedUntil < this.#blocker.at) this.#blocker.set(blockedUntil)
    if ('idleTimeout' in turn && turn.idleTimeout > 0) this.#beatWithin(turn.idleTimeout / 3)
  }

  #beatWithin (ms: number): void {
    const at = now() + ms
    if (at < this.#heartbeat.at) this.#heartbeat.set(at)
  }

  #beat (): void {
    const touches = [...this.watchers].flatMap(touchOf)
    this.#heartbeat.set(now() + touches.reduce((soonest, [, idleTimeout]) => Math.min(soonest, idleTimeout / 3), HEARTBEAT_MS))
    this.#touch(touches)
    this.refresh()
  }

  /** A failure does no harm, since nobody is dropped right after an outage. */
  #touch (touches: [string, number][]): void {
    for (const some of chunks(touches, TOUCHES_PER_CALL)) this.#backend.touch(this.#titleId, some).catch(ignore)
  }
}

/** All watchers of one queue on this instance. */
export class Watchers {
  readonly #lines = new Map<string, WatchedLine>()
  readonly #surroundings: Surroundings

  constructor (surroundings: Surroundings) {
    this.#surroundings = surroundings
  }

  add ({ titleId, userId }: TurnName, onSighting: (sighting: Sighting) => void): Watcher {
    const line = this.#lines.get(titleId) ?? new WatchedLine(this.#surroundings, titleId, () => this.#lines.delete(titleId))
    const watcher = new Watcher(line, userId, onSighting)
    this.#lines.set(titleId, line)
    line.watchers.add(watcher)
    return watcher
  }

  /** Has the watchers of these titles, or of all, ask the store again. */
  refresh (titleIds: Iterable<string> = this.#lines.keys()): void {
    for (const titleId of titleIds) this.#lines.get(titleId)?.refresh()
  }
}
