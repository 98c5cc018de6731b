import { soon } from '../../common/promises.js'
import { inSlices } from '../../runtime/pacing.js'
import { toEpoch } from '../../runtime/time.js'
import type { StoreInMemory } from '../../store/memory/memory-store.js'
import { memoryTime, type Namespace } from '../../store/memory/namespace.js'
import type {
  ConsumerList, Declaration, Declared, Delivery, ExpectedHold, ExtendResult, HistoryQuery, Limits, LineSnapshot,
  ListedTitle, Listing, Note, Observer, OutcomeDetails, PauseRefusal, PauseTarget, Place, Progress, QueueBackend,
  QueuePause, Refusal, ReleaseOptions, Steering, StoredEvent, Task, TaskOutcome, TaskSettings, TitleUpdate, Touch,
  TurnName, TurnSettings, UnitConflict, UnitList, UserTurn, UserTurns, WaitingTitles
} from '../backend.js'
import type { TurnEndReason, TurnReleaseResult } from '../types.js'
import { declare } from './declarations.js'
import { REMEMBER_MS, Edit } from './edit.js'
import { keyOf } from './moves.js'
import { lastRevisionsOf } from './revisions.js'
import { configure, setPaused, setUnits, updates } from './settings.js'
import { pauseOf, placesOf, summaryOf, turnsOf, userTurnOf } from './snapshot.js'
import { STAGES } from './stages.js'
import { MemoryState } from './state.js'
import { nextDue, sweep } from './sweep.js'
import { finish, prolong, start } from './tasks.js'
import { extend, look, release, request } from './turns.js'

// lua/edit.lua has the same constants, and explains them.
const UNATTENDED_MS = 2000
const SHORT_BREAK_MS = 1000
/** lua/events.lua has the same. */
const DEFAULT_MAX_HISTORY = 100_000

/**
 * The queue in plain TypeScript. The files of this folder and of ../redis/lua/ have the same edits under the same
 * names.
 */
export class MemoryQueue implements QueueBackend {
  readonly hasFlowControl = false
  readonly #namespace: Namespace
  /** The state is shared with the other instances on the store. */
  readonly #state: MemoryState
  readonly #observer: Observer
  #joined = false

  constructor ({ namespace, closables }: StoreInMemory, name: string, observer: Observer) {
    this.#namespace = namespace
    this.#state = namespace.table(`title-queue:${name}`, () => new MemoryState(namespace))
    this.#observer = observer
    closables.push({ close: () => this.#state.observers.delete(observer) })
  }

  async request (name: TurnName, settings: TurnSettings, limits: Limits): Promise<LineSnapshot | Refusal> {
    // Nothing is thrown inside an edit, since the news of its sweep would be lost.
    const result = this.#edit((edit) => request(edit, name, settings, limits))
    if (result === 'no-room') throw this.#namespace.heapLimit.refusal()
    return result
  }

  async check ({ titleId, who }: TurnName, byUser: boolean): Promise<LineSnapshot> {
    return this.#edit((edit) => look(edit, titleId, [who], byUser))
  }

  async look (titleId: string, whos: string[]): Promise<LineSnapshot> {
    return this.#edit((edit) => look(edit, titleId, whos, false))
  }

  async touch (_titleId: string, turns: Touch[]): Promise<void> {
    for (const [serial, idleTimeout] of turns) {
      const turn = this.#state.bySerial.get(Number(serial))
      if (turn === undefined || !STAGES[turn.stage].idles) continue
      this.#state.setIdleAt(turn, Math.max(turn.idleAt, memoryTime() + idleTimeout))
    }
  }

  keepHold ({ titleId, who }: TurnName): LineSnapshot {
    return this.#edit((edit) => look(edit, titleId, [who], true))
  }

  async release (name: TurnName, options: ReleaseOptions): Promise<TurnReleaseResult> {
    return this.#edit((edit) => release(edit, name, options))
  }

  async extend (name: TurnName, by: number | undefined, expected: ExpectedHold = {}): Promise<ExtendResult> {
    return this.#edit((edit) => extend(edit, name, by, expected))
  }

  async start (settings: TaskSettings): Promise<Task | undefined> {
    return this.#edit((edit) => start(edit, settings))
  }

  prolong (name: TurnName, fence: number, ttl: number): boolean {
    return this.#edit((edit) => prolong(edit, name, fence, ttl))
  }

  async finish (name: TurnName, fence: number, outcome: TaskOutcome, details: OutcomeDetails = {}): Promise<void> {
    this.#edit((edit) => finish(edit, name, fence, outcome, details))
  }

  async setPaused (
    target: PauseTarget, reason: string | false, steering?: Steering
  ): Promise<PauseRefusal | undefined> {
    return this.#edit((edit) => setPaused(edit, target, reason, steering))
  }

  async setUnits (lists: [string, UnitList][], replace: boolean): Promise<void> {
    this.#edit((edit) => setUnits(edit, lists, replace))
  }

  async configure (
    titleId: string, capacity?: number, units?: UnitList, named?: boolean, steering?: Steering
  ): Promise<UnitConflict | 'changed' | undefined> {
    return this.#edit((edit) => configure(edit, titleId, capacity, units, named, steering))
  }

  async updateTitles (list: TitleUpdate[]): Promise<void> {
    this.#edit((edit) => list.forEach(([titleId, update]) => updates[update](edit, titleId)))
  }

  async declare (declaration: Declaration): Promise<Declared> {
    return this.#edit((edit) => declare(edit, declaration))
  }

  async tick (): Promise<void> {
    this.#edit(({ news }) => { news.reminds = true })
  }

  async list (): Promise<Listing> {
    const state = this.#state
    const titles: ListedTitle[] = []
    const titleIds = this.#edit(() => [...new Set([...state.lines.keys(), ...state.titles.ids()])])
    const listing = { now: toEpoch(state.seenAt), ...pauseOf(state), titles, lastRevisions: lastRevisionsOf(state) }
    await inSlices(titleIds, (page) => {
      for (const titleId of page) if (state.has(titleId)) titles.push(summaryOf(state, titleId, state.seenAt))
      listing.now = toEpoch(state.seenAt)
    })
    return listing
  }

  async summary (titleId: string): Promise<{ now: number, title: ListedTitle }> {
    return this.#edit(({ state, now }) => ({ now: toEpoch(now), title: summaryOf(state, titleId, now) }))
  }

  async queuePause (): Promise<QueuePause> {
    return this.#edit(({ state }) => pauseOf(state))
  }

  async turnOf (name: TurnName): Promise<UserTurn | TurnEndReason | undefined> {
    return this.#edit(({ state }) => {
      const turn = state.find(name)
      return turn === undefined ? state.reasons.get(keyOf(name.titleId, name.who))?.reason : userTurnOf(state, turn)
    })
  }

  async waitingTitles (): Promise<WaitingTitles> {
    return this.#edit(({ state }) => {
      const waited = [...state.lines].filter(([, { admitted, waiting }]) => admitted.size + waiting.size > 0)
      return { lists: waited.map(([titleId]) => [titleId, state.titles.settingsOf(titleId).listed ?? '']) }
    })
  }

  async line (titleId: string, offset: number, limit: number): Promise<Place[] | undefined> {
    const places = this.#edit(({ state }) => placesOf(state, titleId, offset, limit))
    return places.length > 0 ? places : undefined
  }

  async turnsOf (userId: string, offset: number): Promise<UserTurns> {
    return this.#edit(({ state }) => turnsOf(state, userId, offset))
  }

  async history (query: HistoryQuery): Promise<{ events: StoredEvent[] } | 'off'> {
    return this.#withHistory(({ state }) => ({ events: state.events.history(query) }))
  }

  async notes (query: HistoryQuery): Promise<{ notes: Note[] } | 'off'> {
    return this.#withHistory(({ state }) => ({ notes: state.events.notes(query) }))
  }

  async consume (name: string, progress: Progress, limit: number): Promise<Delivery | 'off'> {
    return this.#withHistory(({ state, now }) => state.events.consume(name, progress, limit, now))
  }

  async consumers (): Promise<ConsumerList | 'off'> {
    return this.#withHistory(({ state: { events, rules } }) => {
      return { consumers: events.consumers(), maxHistory: rules.maxHistory ?? DEFAULT_MAX_HISTORY }
    })
  }

  #withHistory<Result> (body: (edit: Edit) => Result): Result | 'off' {
    return this.#edit((edit) => {
      trimEvents(edit)
      return edit.state.rules.history ? body(edit) : 'off'
    })
  }

  /** Surrounds every operation: first what has come due, and afterwards the news. */
  #edit<Result> (body: (edit: Edit) => Result): Result {
    const state = this.#state
    const edit = new Edit(state, this.#namespace, memoryTime())
    const { now, news, changes } = edit

    if (!this.#joined) this.#join(now)
    // A deadline that went unattended means that the process could not be reached by users either.
    if (now - Math.max(state.due, state.seenAt) > UNATTENDED_MS) state.graceFrom = now
    // On Redis the state of an empty queue with nothing to remember has expired by then.
    const hasExpired = now - state.seenAt > REMEMBER_MS && !state.mustLast
    if (hasExpired) Object.assign(state, { taskMs: 0, failures: 0, revision: '0' })
    state.seenAt = now
    if (state.due <= now) sweep(edit)
    const result = body(edit)
    trimEvents(edit)
    state.due = nextDue(edit)
    const isUnserved = state.ready.size > 0 && !state.paused && state.running.size === 0
    state.unservedSince = isUnserved ? state.unservedSince ?? now : undefined

    news.at = String(++state.edits)
    news.dueIn = state.due === Infinity ? undefined : Math.max(0, state.due - now)
    news.startable = state.ready.size > state.dirty && !state.paused
    news.cleanable = (state.dirty > 0 && !state.paused) || undefined
    news.waiting = state.waiting
    const concernsAll = news.changed === true || (news.reminds === true && (news.startable || news.cleanable))
    for (const observer of state.observers) if (concernsAll || observer === this.#observer) observer.onNews(news)
    // As with Redis, user code never runs inside the call that caused it.
    if (changes.length > 0) soon(() => changes.forEach((change) => this.#observer.onChange?.(change)))
    return result
  }

  /**
   * Brings this instance's rules. Users could not check while no instance was on the store, so nobody is then dropped
   * as idle for one idle timeout. A short break counts only if a deadline fell into it.
   */
  #join (now: number): void {
    const state = this.#state
    Object.assign(state.rules, this.#observer.rules)
    if (state.observers.size === 0 && (now - state.seenAt > SHORT_BREAK_MS || state.due <= now)) state.graceFrom = now
    state.observers.add(this.#observer)
    this.#joined = true
  }
}

function trimEvents ({ state: { rules, events, droppedHistory }, now }: Edit): void {
  events.trim(now - ((rules.history ?? droppedHistory) || 0), rules.maxHistory ?? DEFAULT_MAX_HISTORY)
}
