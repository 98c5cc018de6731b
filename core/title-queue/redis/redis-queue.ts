import { ignore } from '../../common/promises.js'
import { Job } from '../../runtime/job.js'
import { now } from '../../runtime/time.js'
import type { UndoCall } from '../../store/redis/call.js'
import type { RedisEngine } from '../../store/redis/engine.js'
import { isOverload, unavailable } from '../../store/redis/errors.js'
import { keyIn, type Tag } from '../../store/redis/keyspace.js'
import type { Argument, Operation } from '../../store/redis/script.js'
import type { Store } from '../../store/store.js'
import type {
  ConsumerList, Declaration, Declared, Delivery, ExpectedHold, ExtendResult, HistoryQuery, Limits, LineSnapshot,
  ListedTitle, Listing, News, Note, Observer, OutcomeDetails, PauseRefusal, PauseTarget, Place, Progress, QueueBackend,
  QueuePause, Refusal, ReleaseOptions, Steering, StoredEvent, Task, TaskOutcome, TaskSettings, TitleUpdate, Touch,
  TurnName, TurnSettings, UnitConflict, UnitList, UserTurn, UserTurns, WaitingTitles
} from '../backend.js'
import type { TurnEndReason, TurnReleaseResult } from '../types.js'
import { joinPages, type ListPage, type ListPlace } from './listing.js'
import {
  operations as ops, PARTS, PEEKED_PARTS, type Read, showsGrant, type Edit, tellsOfHold
} from './operations.js'
import { RefusedChecks } from './refused-checks.js'

/** Says how to take back an edit that was reported as failed, once its result shows that it ran. */
type UndoEdit<Result> = (result: Result) => UndoCall | undefined

/** A grace for idle users that another instance has started, as lua/edit.lua announces it. Times are the store's. */
interface Grace {
  from: number
  previous: number
  /** Since when, for all that instance knows, nobody was serving. */
  breakFrom: number
}

/** How long to keep trying to take back a request that was reported as failed. */
const UNDO_REQUEST_MS = 600_000

/**
 * While checks are refused, the grace is started anew this often. It is more than REVOCABLE_MS in lua/edit.lua, or the
 * sweep would go through the same overdue turns again and again.
 */
const RENEW_GRACE_MS = 2000

/** Why users could not check through this instance, as lua/edit.lua is told. */
type Break = 'boot' | 'outage' | 'overload'

function unlessFull (result: LineSnapshot | Refusal | { refused: 'no-room' }): LineSnapshot | Refusal {
  if (!('refused' in result) || result.refused !== 'no-room') return result
  throw unavailable(new Error('OOM Redis has reached its maxmemory'))
}

/** A queue in a fixed set of keys under one tag. */
export class RedisQueue implements QueueBackend {
  readonly hasFlowControl = true
  readonly #store: Store
  readonly #redis: RedisEngine
  readonly #observer: Observer
  readonly #topic: string
  readonly #tag: Tag
  readonly #editKeys: string[]
  readonly #peekKeys: string[]
  readonly #touchKeys: string[]
  /** This instance's rules, as JSON. */
  readonly #rules: string | undefined
  #rulesStored = false
  /** The shortest hold, and the shortest time between two signs of life, that this instance has asked for. */
  readonly #shortest = { hold: Infinity, silence: Infinity }
  #failures = 0
  /** How many of this instance's outages the store has been told of. */
  #outagesReported = 0
  /** The store's time when the last outage was reported. */
  #servingSince = Infinity
  readonly #refusedChecks = new RefusedChecks((...args) => this.#read(ops.look, args))
  /** Starts a grace for the users whose checks could not be served. */
  readonly #graceAfterRefusals: Job

  constructor (store: Store, redis: RedisEngine, name: string, observer: Observer) {
    this.#store = store
    this.#redis = redis
    this.#observer = observer
    this.#rules = observer.rules && JSON.stringify(observer.rules)
    this.#shortest.hold = (observer.rules?.holderIdleTimeout || Infinity) / 2
    this.#topic = `title-queue:${name}`
    this.#tag = redis.keyspace.tagOf(name)
    const keyOf = (part: string): string => keyIn(this.#tag, `title-queue:${part}`, name)
    this.#editKeys = PARTS.map(keyOf)
    this.#peekKeys = PARTS.slice(0, PEEKED_PARTS).map(keyOf)
    this.#touchKeys = [keyOf('idle')]
    this.#graceAfterRefusals = new Job(store, () => this.#startGrace())
    store.wakeups.listen(this.#topic, (message) => {
      const news = message as (News & { from: string, grace?: Grace }) | undefined
      // Users can check without the subscriber, so a gap in the messages is no outage.
      if (news === undefined) return observer.onGap()
      if (news.from === store.instance) return
      observer.onNews(news)
      if (news.grace !== undefined) this.#revokeIfServing(news.grace)
    })
  }

  request ({ titleId, who }: TurnName, settings: TurnSettings, limits: Limits): Promise<LineSnapshot | Refusal> {
    const { data, hold, stretch, capacity, idleTimeout, needsTask, priority, stopTimeout } = settings
    this.#shortest.hold = Math.min(this.#shortest.hold, hold)
    this.#shortest.silence = Math.min(this.#shortest.silence, idleTimeout || Infinity)
    return this.#edit(ops.request, [
      titleId, who, data, hold, stretch, capacity, idleTimeout, needsTask, priority, stopTimeout,
      limits.maxWaiters, limits.maxPerUser, limits.onlyNew, limits.units ?? false, limits.title ?? false
    ], (late) => {
      const turn = 'turns' in late ? late.turns[0] : undefined
      if (turn === undefined || turn.stage === 'none') return undefined
      return this.#undoCall(ops.undoRequest, [titleId, who, turn.serial], UNDO_REQUEST_MS)
    }).then(unlessFull)
  }

  check (name: TurnName, byUser: boolean): Promise<LineSnapshot> {
    const { background } = this.#store
    const giveUp = (error: unknown): never => {
      if (isOverload(error)) this.#graceAfterRefusals.runBy(now())
      throw error
    }
    return this.#read(ops.check, [name.titleId, [name.who], byUser]).catch((error: unknown) => {
      const served = isOverload(error) ? background.run(() => this.#refusedChecks.add(name, byUser)) : undefined
      return served?.catch(giveUp) ?? giveUp(error)
    })
  }

  look (titleId: string, whos: string[]): Promise<LineSnapshot> {
    return this.#read(ops.look, [titleId, whos, false])
  }

  touch (titleId: string, turns: Touch[]): Promise<unknown> {
    return this.#redis.call(ops.touch, this.#tag, this.#touchKeys, [titleId, turns]).catch(this.#fail)
  }

  keepHold ({ titleId, who }: TurnName): Promise<LineSnapshot> {
    return this.#read(ops.keepHold, [titleId, [who], true])
  }

  release ({ titleId, who }: TurnName, options: ReleaseOptions): Promise<TurnReleaseResult> {
    const { reason = false, fence = false, serial = false, stopped = false, requestedAt = false } = options
    return this.#edit(ops.release, [titleId, who, reason, fence, serial, stopped, requestedAt])
  }

  extend ({ titleId, who }: TurnName, by: number | undefined, expected: ExpectedHold = {}): Promise<ExtendResult> {
    return this.#edit(ops.extend, [titleId, who, by ?? false, expected.fence ?? false, expected.expiresAt ?? false])
  }

  start ({ fence, ttl, attempts, pauseAfter, concurrency, prepares, cleans }: TaskSettings): Promise<Task | undefined> {
    this.#shortest.silence = Math.min(this.#shortest.silence, ttl)
    return this.#edit(ops.start, [fence, ttl, attempts, pauseAfter, concurrency, prepares, cleans], (task) => {
      return task && this.#undoCall(ops.finish, [task.titleId, task.who, fence, 'unstarted', '', false], ttl)
    })
  }

  prolong ({ titleId, who }: TurnName, fence: number, ttl: number): Promise<boolean> {
    return this.#edit(ops.prolong, [titleId, who, fence, ttl])
  }

  finish (task: TurnName, fence: number, outcome: TaskOutcome, details: OutcomeDetails = {}): Promise<unknown> {
    const { why = '', stillRunning = false } = details
    return this.#edit(ops.finish, [task.titleId, task.who, fence, outcome, why, stillRunning])
  }

  setPaused (target: PauseTarget, reason: string | false, steering: Steering = {}): Promise<PauseRefusal | undefined> {
    const { titleId = false, unit = false, ifRevision = false, by = false } = { ...target, ...steering }
    return this.#inSteps(ops.setPaused, [titleId, unit, reason, ifRevision, by])
  }

  setUnits (lists: [string, UnitList][], replace: boolean): Promise<unknown> {
    return this.#edit(ops.setUnits, [lists, replace])
  }

  configure (
    titleId: string, capacity?: number, units?: UnitList, named = false, { ifRevision, by }: Steering = {}
  ): Promise<UnitConflict | 'changed' | undefined> {
    const steering = [ifRevision ?? false, by ?? false]
    return this.#edit(ops.configure, [titleId, capacity ?? false, units ?? false, named, ...steering])
  }

  updateTitles (updates: TitleUpdate[]): Promise<unknown> {
    return this.#edit(ops.updateTitles, [updates])
  }

  declare ({ instance, role, has, gone = [], drop = [] }: Declaration): Promise<Declared> {
    return this.#edit(ops.declare, [instance, role, has, gone, drop])
  }

  tick (): Promise<unknown> {
    return this.#edit(ops.tick, [])
  }

  async list (): Promise<Listing> {
    return joinPages(await this.#pagesFrom(false, false))
  }

  async summary (titleId: string, whole = true): Promise<{ now: number, title: ListedTitle }> {
    const { now, titles: [title] } = joinPages(await this.#pagesFrom([titleId, false], true, whole ? Infinity : 1))
    return { now, title: title as ListedTitle }
  }

  queuePause (): Promise<QueuePause> {
    return this.#edit(ops.queuePause, [])
  }

  turnOf ({ titleId, who }: TurnName): Promise<UserTurn | TurnEndReason | undefined> {
    return this.#edit(ops.turnOf, [titleId, who])
  }

  waitingTitles (after: string | undefined): Promise<WaitingTitles> {
    return this.#edit(ops.waitingTitles, [after ?? false])
  }

  line (titleId: string, offset: number, limit: number): Promise<Place[] | undefined> {
    return this.#edit(ops.line, [titleId, offset, limit])
  }

  turnsOf (userId: string, offset: number): Promise<UserTurns> {
    return this.#edit(ops.turnsOf, [userId, offset])
  }

  history ({ titleId, userId, before, limit }: HistoryQuery): Promise<{ events?: StoredEvent[] } | 'off'> {
    return this.#inSteps(ops.history, [titleId ?? false, userId ?? false, before ?? false, limit])
  }

  notes ({ titleId, before, limit }: HistoryQuery): Promise<{ notes?: Note[] } | 'off'> {
    return this.#inSteps(ops.notes, [titleId ?? false, before ?? false, limit])
  }

  consume (name: string, { handled, lastError }: Progress, limit: number): Promise<Delivery | 'off'> {
    return this.#inSteps(ops.consume, [name, handled?.id ?? false, handled?.number ?? 0, lastError ?? false, limit])
  }

  consumers (): Promise<ConsumerList | 'off'> {
    return this.#inSteps(ops.consumers, [])
  }

  /** Reads a listing page by page, so that many titles or holders do not block Redis. */
  async #pagesFrom (first: ListPlace | false, alone: boolean, most = Infinity): Promise<ListPage[]> {
    const pages: ListPage[] = []
    for (let from: typeof first | undefined = first; from !== undefined && pages.length < most;) {
      const page: ListPage = await this.#edit(ops.list, [from, alone])
      pages.push(page)
      from = page.next
    }
    return pages
  }

  /** Repeats an operation that does a bounded share of its work at a time. */
  async #inSteps<Result> (operation: Operation<Edit<Result | 'again'>>, args: Argument[]): Promise<Result> {
    for (;;) {
      const result = await this.#edit(operation, args)
      if (result !== 'again') return result
    }
  }

  /** How often users could not check through this instance: before its boot, and each time that it lost Redis. */
  get #outages (): number {
    return 1 + this.#failures + this.#redis.connection.outages
  }

  async #read ({ peek, look }: Read, args: Argument[]): Promise<LineSnapshot> {
    if (this.#outagesReported === this.#outages) {
      const snapshot = await this.#redis.call(peek, this.#tag, this.#peekKeys, args).catch(this.#fail)
      if (snapshot !== false && !(this.#store.replicated && showsGrant(snapshot))) return snapshot
    }
    return this.#edit(look, args)
  }

  /** One call covers all refused checks, and the rest after it makes later ones share the next. */
  async #startGrace (): Promise<void> {
    this.#graceAfterRefusals.restUntil(now() + Math.min(RENEW_GRACE_MS, (this.#observer.idleTimeout || Infinity) / 3))
    await this.#send(ops.startGrace, [], undefined, 'overload').catch(ignore)
  }

  /** If this call is lost the grace stands, which errs on the side of the users. */
  #revokeIfServing ({ from, previous, breakFrom }: Grace): void {
    const serving = this.#outagesReported === this.#outages && !this.#store.lifecycle.closing
    if (serving && this.#servingSince <= breakFrom) this.#edit(ops.revokeGrace, [from, previous]).catch(ignore)
  }

  /** An edit that takes back a failed one. It may be the first to get through after an outage, and so reports one. */
  #undoCall (operation: Operation<Edit<undefined>>, args: Argument[], forMs: number): UndoCall<Edit<undefined>> {
    const onReply = (edit: Edit<undefined>, late: boolean): void => this.#tellObserver(edit, late)
    return { operation, args: this.#withContext('outage', args), forMs, onReply }
  }

  #edit<Result> (
    operation: Operation<Edit<Result>>, args: Argument[], undo?: UndoEdit<Result>
  ): Promise<Result> {
    const { lifecycle } = this.#store
    const edit = this.#send(operation, args, undo)
    // Closing waits anyway for the edits that were on their way when it began.
    return lifecycle.closing && this.#observer.reportsToApp === true ? lifecycle.during(edit) : edit
  }

  async #send<Result> (
    operation: Operation<Edit<Result>>, args: Argument[], undo?: UndoEdit<Result>, knownBreak?: Break
  ): Promise<Result> {
    const outages = this.#outages
    const backFrom = knownBreak ?? (outages > this.#outagesReported && (outages === 1 ? 'boot' : 'outage'))
    const allArgs = this.#withContext(backFrom, args)
    const edit = await this.#redis.call(operation, this.#tag, this.#editKeys, allArgs, (late) => {
      if (late === undefined) return undefined
      this.#tellObserver(late, true)
      return late.repairing ? undefined : undo?.(late.result)
    }, this.#timeLeftAfter).catch(this.#fail)
    if (edit.repairing) {
      this.#observer.onNews(edit.news)
      return this.#send(operation, args, undo, knownBreak)
    }
    this.#rulesStored = true
    if (outages > this.#outagesReported) {
      this.#outagesReported = outages
      this.#servingSince = Math.floor(Number(edit.news.at) / 1000)
    }
    this.#tellObserver(edit, false)
    return edit.result
  }

  /**
   * How long an edit's caller can wait for its answer. A sign of life is sent while at least half of its time is left.
   * A hold's time counts only if the edit tells of a hold.
   */
  readonly #timeLeftAfter = (edit: Edit<unknown>): number =>
    Math.min(this.#shortest.silence / 2, tellsOfHold(edit) ? this.#shortest.hold : Infinity)

  /** Puts the arguments that every edit takes before its own. */
  #withContext (backFrom: Break | false, args: Argument[]): Argument[] {
    const rules = this.#rules !== undefined && [this.#rules, !this.#rulesStored]
    return [this.#topic, backFrom, this.#observer.onChange !== undefined, rules, ...args]
  }

  #tellObserver ({ news, changes }: Edit<unknown>, late: boolean): void {
    const { onChange } = this.#observer
    this.#observer.onNews(news)
    // No replica has confirmed a late reply, so a failover could still take back its turns and grants.
    const unconfirmed = late && this.#redis.replicas.inUse
    for (const change of changes ?? []) if (!unconfirmed || change.type === 'ended') onChange?.(change)
  }

  /** A call that was refused under overload never left, so Redis is not away and no news was missed. */
  readonly #fail = (error: unknown): never => {
    if (isOverload(error)) throw error
    this.#failures++
    this.#observer.onGap()
    throw error
  }
}
