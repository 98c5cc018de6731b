import type { Clock } from '../runtime/clock.js'
import { ExpiringMap, memoryTime, nextFence } from '../runtime/expiring-map.js'
import type {
  Change, ExpectedHold, ExtendResult, Limits, Listing, News, Observer, Place, QueueBackend, Refusal, ReleaseTerms,
  Sight, Task, TaskOutcome, TaskTerms, Terms, TurnName, TurnView
} from './backend.js'
import { sceneOf, summariesOf, viewOf } from './memory-sight.js'
import { MemoryState, NO_TITLE, type Turn } from './memory-state.js'
import type { TurnEndReason, TurnReleaseResult } from './types.js'

const REMEMBER_MS = 600_000
const SWEEP_LIMIT = 64
const UNATTENDED_MS = 2000
/** The weight of the newest task in the average. */
const SMOOTHING = 0.25

const nameOf = ({ titleId, userId }: TurnName): string => `${titleId.length}:${titleId}${userId}`

/** The queue in plain TypeScript. The files of lua/ have the same steps under the same names. */
export class MemoryQueue implements QueueBackend {
  readonly #state = new MemoryState()
  /** Titles whose line has room, but was stopped by a pause or by the bound on one operation's work. */
  readonly #stalled = new Set<string>()
  readonly #reasons: ExpiringMap<{ reason: TurnEndReason, endedAt: number }>
  readonly #observer: Observer
  #paused = false
  #failures = 0
  #graceFrom = 0
  #due = Infinity

  // These belong to the current operation.
  #now = 0
  #news: Partial<News> = {}
  #changes: Change[] = []
  #admissionsLeft = 0

  constructor (clock: Clock, observer: Observer) {
    this.#reasons = new ExpiringMap(clock)
    this.#observer = observer
  }

  request (name: TurnName, terms: Terms, limits: Limits): Promise<Sight | Refusal> {
    return this.#step(() => {
      const existing = this.#current(name)
      if (existing === undefined) {
        if (limits.maxPerUser > 0 && (this.#state.turnsPerUser.get(name.userId) ?? 0) >= limits.maxPerUser) return 'too-many'
        if (this.#state.waiting >= limits.maxWaiters) return 'full'
        this.#enqueue(name, terms)
      } else {
        if (limits.onlyNew) return 'exists'
        const endless = terms.idleTimeout === 0 || existing.idleTimeout === 0
        existing.idleTimeout = endless ? 0 : Math.max(terms.idleTimeout, existing.idleTimeout)
      }
      return this.#sightOf(name.titleId, [name.userId])
    })
  }

  look (titleId: string, userIds: string[]): Promise<Sight> {
    return this.#step(() => {
      for (const userId of userIds) this.#current({ titleId, userId })
      return this.#sightOf(titleId, userIds)
    })
  }

  async touch (titleId: string, turns: [string, number][]): Promise<void> {
    const { line } = this.#state.titles.get(titleId) ?? NO_TITLE
    for (const [ticket, idleTimeout] of turns) {
      const turn = line.search(({ ticket: other }) => Number(ticket) - other)
      if (turn !== undefined) this.#state.setIdleAt(turn, Math.max(turn.idleAt, memoryTime() + idleTimeout))
    }
  }

  release (name: TurnName, { reason, fence, ticket }: ReleaseTerms): Promise<TurnReleaseResult> {
    return this.#step(() => {
      const turn = this.#current(name)
      if (turn === undefined || (ticket !== undefined && turn.ticket !== Number(ticket))) return 'none'
      if (fence !== undefined && (turn.stage !== 'granted' || turn.fence !== fence)) return 'none'
      const result = turn.stage === 'granted' ? 'released' : 'cancelled'
      this.#endTurn(turn, reason ?? result)
      return result
    })
  }

  extend (name: TurnName, by: number | undefined, { fence, expiresAt }: ExpectedHold = {}): Promise<ExtendResult> {
    return this.#step(() => {
      const turn = this.#current(name)
      if (turn?.stage !== 'granted' || (fence !== undefined && turn.fence !== fence)) return undefined
      if (expiresAt !== undefined && turn.deadline > expiresAt) return 'already-extended'
      const deadline = Math.min(turn.deadline + (by ?? turn.hold), turn.since + turn.hold + turn.stretch)
      if (deadline > turn.deadline) {
        this.#state.update(turn, { deadline })
        this.#moved(turn)
      }
      return { now: this.#now, fence: String(turn.fence), expiresAt: deadline }
    })
  }

  start ({ fence, ttl, attempts, pauseAfter, concurrency }: TaskTerms): Promise<Task | undefined> {
    return this.#step(() => {
      const turn = this.#paused ? undefined : this.#state.ready.at(0)
      if (turn === undefined) return undefined
      this.#state.setIdleAt(turn, Infinity)
      this.#state.update(turn, {
        stage: 'preparing', attempt: turn.attempt + 1, attempts, pauseAfter, fence, since: this.#now, deadline: this.#now + ttl
      })
      this.#state.concurrency = concurrency
      this.#moved(turn)
      return { titleId: turn.titleId, userId: turn.userId, data: turn.data, attempt: turn.attempt }
    })
  }

  prolong (name: TurnName, fence: number, ttl: number): Promise<boolean> {
    return this.#step(() => {
      const turn = this.#preparing(name, fence)
      if (turn !== undefined) this.#state.update(turn, { deadline: Math.max(turn.deadline, this.#now + ttl) })
      return turn !== undefined
    })
  }

  finish (name: TurnName, fence: number, outcome: TaskOutcome): Promise<void> {
    return this.#step(() => {
      const turn = this.#preparing(name, fence)
      if (turn === undefined) return
      if (outcome === 'done') {
        const took = Math.max(1, this.#now - turn.since)
        const { taskMs } = this.#state
        this.#state.taskMs = taskMs === 0 ? took : Math.round(taskMs + (took - taskMs) * SMOOTHING)
        this.#failures = 0
        this.#grant(turn)
      } else if (outcome === 'unstarted') {
        turn.attempt--
        this.#makeReady(turn, turn.order)
        this.#keepTurn(turn)
      } else {
        this.#failAttempt(turn, outcome === 'lost')
      }
    })
  }

  setPaused (paused: boolean): Promise<void> {
    return this.#step(() => {
      if (paused !== this.#paused) this.#news.changed = true
      this.#paused = paused
      if (!paused) this.#failures = 0
      this.#unstall()
    })
  }

  tick (): Promise<void> {
    return this.#step(() => {})
  }

  list (): Promise<Listing> {
    return this.#step(() => ({ now: this.#now, paused: this.#paused, titles: summariesOf(this.#state, this.#now) }))
  }

  line (titleId: string, offset: number, limit: number): Promise<Place[] | undefined> {
    return this.#step(() =>
      this.#state.titles.get(titleId)?.line.slice(offset, limit).map(({ userId, ticket }) => ({ userId, ticket: String(ticket) })))
  }

  /** Surrounds every operation: first what has come due, and afterwards the news. */
  async #step<Result> (body: () => Result): Promise<Result> {
    const seenAt = this.#now
    const now = this.#now = memoryTime()
    const news: Partial<News> = this.#news = {}
    const changes: Change[] = this.#changes = []
    this.#admissionsLeft = 2 * SWEEP_LIMIT

    // A deadline that went unattended means that the process could not be reached by users either.
    if (now - Math.max(this.#due, seenAt) > UNATTENDED_MS) this.#graceFrom = now
    if (this.#state.waiting + this.#state.seated === 0 && !this.#paused && now - seenAt > REMEMBER_MS) this.#state.taskMs = this.#failures = 0
    if (this.#due <= now) this.#sweep()
    const result = body()
    this.#due = this.#nextDue()

    this.#observer.onNews({
      ...news,
      at: String(now * 1000),
      dueIn: this.#due === Infinity ? undefined : Math.max(0, this.#due - now),
      startable: this.#state.ready.size > 0 && !this.#paused,
      waiting: this.#state.waiting
    })
    // As with Redis, user code never runs inside the call that caused it.
    if (changes.length > 0) queueMicrotask(() => changes.forEach((change) => this.#observer.onChange?.(change)))
    return result
  }

  /** Idle turns go first, so that a hold which ends in the same sweep does not pass to one of them. */
  #sweep (): void {
    const { idle, deadlines } = this.#state
    for (let i = 0, turn = idle.at(0); i < SWEEP_LIMIT && turn !== undefined && turn.idleAt <= this.#now; i++, turn = idle.at(0)) {
      if (this.#graceFrom + turn.idleTimeout > this.#now) this.#state.setIdleAt(turn, this.#graceFrom + turn.idleTimeout)
      else this.#endTurn(turn, 'idle')
    }
    for (let i = 0, turn = deadlines.at(0); i < SWEEP_LIMIT && turn !== undefined && turn.deadline <= this.#now; i++, turn = deadlines.at(0)) {
      this.#lapse(turn)
    }
    this.#unstall()
  }

  #unstall (): void {
    let left = this.#paused ? 0 : SWEEP_LIMIT
    for (const titleId of this.#stalled) {
      if (left-- === 0) return
      this.#advance(titleId)
    }
  }

  #nextDue (): number {
    if (this.#stalled.size > 0 && !this.#paused) return this.#now
    return Math.min(this.#state.idle.at(0)?.idleAt ?? Infinity, this.#state.deadlines.at(0)?.deadline ?? Infinity)
  }

  /** The turn as it is now, even if the sweep has not got to it yet. */
  #current (name: TurnName): Turn | undefined {
    const turn = this.#state.find(name)
    if ((turn?.stage !== 'preparing' && turn?.stage !== 'granted') || turn.deadline > this.#now) return turn
    this.#lapse(turn)
    return this.#state.find(name)
  }

  #preparing (name: TurnName, fence: number): Turn | undefined {
    const turn = this.#current(name)
    return turn?.stage === 'preparing' && turn.fence === fence ? turn : undefined
  }

  #enqueue ({ titleId, userId }: TurnName, terms: Terms): void {
    const turn: Turn = {
      titleId, userId, ...terms, ticket: nextFence(), stage: 'waiting', idleAt: Infinity,
      order: 0, attempt: 0, attempts: 0, pauseAfter: 0, died: false, fence: 0, since: 0, deadline: 0
    }
    this.#state.add(turn)
    this.#report('queued', turn)
    this.#advance(titleId)
  }

  /** Admits the first in line for as long as the title has room. */
  #advance (titleId: string): void {
    const title = this.#state.titles.get(titleId) ?? NO_TITLE
    for (let turn = title.at(title.seated); turn !== undefined && title.seated < turn.capacity; turn = title.at(title.seated)) {
      if (this.#admissionsLeft === 0 || (this.#paused && !turn.needsTask)) {
        this.#stalled.add(titleId)
        return
      }
      this.#admissionsLeft--
      if (turn.needsTask) this.#makeReady(turn, nextFence())
      else this.#grant(turn)
    }
    this.#stalled.delete(titleId)
  }

  #makeReady (turn: Turn, order: number): void {
    this.#state.update(turn, { stage: 'ready', order })
    this.#moved(turn)
  }

  #grant (turn: Turn): void {
    this.#state.setIdleAt(turn, Infinity)
    this.#state.update(turn, { stage: 'granted', fence: nextFence(), since: this.#now, deadline: this.#now + turn.hold })
    this.#moved(turn)
    this.#report('granted', turn, { expiresAt: turn.deadline })
    this.#news.granted = true
  }

  /** A task that failed tries again behind the other ready turns. One whose instance was lost keeps its place. */
  #failAttempt (turn: Turn, lost: boolean): void {
    turn.died ||= lost
    if (turn.attempt < turn.attempts + Number(turn.died)) {
      this.#makeReady(turn, lost ? turn.order : nextFence())
      return this.#keepTurn(turn)
    }
    this.#failures++
    if (turn.pauseAfter > 0 && this.#failures >= turn.pauseAfter) this.#paused = true
    this.#endTurn(turn, 'failed')
  }

  #lapse (turn: Turn): void {
    if (turn.stage === 'granted') this.#endTurn(turn, 'expired')
    else this.#failAttempt(turn, true)
  }

  #endTurn (turn: Turn, reason: TurnEndReason): void {
    this.#report('ended', turn, { reason })
    if (turn.stage === 'preparing') (this.#news.stopped ??= []).push({ fence: String(turn.fence), reason })
    this.#state.remove(turn)
    this.#reasons.set(nameOf(turn), { reason, endedAt: this.#now }, this.#now + REMEMBER_MS)
    this.#moved(turn)
    this.#advance(turn.titleId)
  }

  /** Restarts the idle time of a turn that waits. */
  #keepTurn (turn: Turn): void {
    if (turn.stage === 'preparing' || turn.stage === 'granted') return
    this.#state.setIdleAt(turn, turn.idleTimeout === 0 ? Infinity : this.#now + turn.idleTimeout)
  }

  #moved ({ titleId }: Turn): void {
    const moved = this.#news.moved ??= []
    if (!moved.includes(titleId)) moved.push(titleId)
    this.#news.changed = true
    this.#state.version++
  }

  #report (type: Change['type'], turn: Turn, details?: Pick<Change, 'expiresAt' | 'reason'>): void {
    const { userId, titleId, data } = turn
    this.#news.changed = true
    const held = turn.stage === 'granted'
    const since = held && type === 'ended' ? turn.since : Math.floor(turn.ticket / 1000)
    this.#changes.push({ type, userId, titleId, data, at: this.#now, since, ...details, ...held && { fence: String(turn.fence) } })
  }

  /** Looking at a turn counts as its user's check. */
  #sightOf (titleId: string, userIds: string[]): Sight {
    const title = this.#state.titles.get(titleId) ?? NO_TITLE
    const turns = userIds.map((userId): TurnView => {
      const turn = title.turns.get(userId)
      if (turn === undefined) {
        return { stage: 'none', ...this.#reasons.get(nameOf({ titleId, userId })) ?? { reason: 'not-requested' } }
      }
      this.#keepTurn(turn)
      return viewOf(this.#state, title, turn)
    })
    return { scene: sceneOf(this.#state, title, this.#now), turns }
  }
}
