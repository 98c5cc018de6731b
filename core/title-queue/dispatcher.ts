import { StoreUnavailable } from '../common/errors.js'
import { deferred, soon } from '../common/promises.js'
import { telemetry } from '../common/telemetry.js'
import { Job } from '../runtime/job.js'
import { Pacer, PER_PASS } from '../runtime/pacing.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import type { Change, LineSnapshot, News, Observer, QueueBackend, Role, Rules, TurnName } from './backend.js'
import { DamageReport } from './damage.js'
import { lagsOf, toTurnChange } from './history/history.js'
import { whoOf } from './input/ids.js'
import { checkMembers, type Ignored } from './input/members.js'
import type { QueueSettings } from './options.js'
import { type TurnSnapshot, turnSnapshotOf } from './status.js'
import { type Slots, TaskRunner } from './tasks.js'
import { catchingUp, Ticker } from './ticker.js'
import { KnownTitles } from './titles/known-titles.js'
import { StoredOptions } from './titles/stored-options.js'
import { ListedUnits } from './titles/units.js'
import type { TurnId } from './types.js'
import { Watchers } from './watching/watchers.js'

/** A `units` function is to be asked every 5 s while someone waits, and this leaves a second for the asking. */
const REFRESH_UNITS_MS = 4000

/**
 * Decides who on this instance must be told of what happens in one queue. The backend reports only to it, and it tells
 * the ticker, the task runner, the watchers of the titles that moved, the activity listeners and the app's `onChange`.
 */
export class Dispatcher implements Observer {
  readonly name: string
  readonly store: Store
  readonly settings: QueueSettings
  readonly idleTimeout: number
  readonly rules: Rules | undefined
  readonly reportsToApp: boolean
  readonly backend: QueueBackend
  readonly titles: KnownTitles
  readonly units: ListedUnits
  readonly watchers: Watchers
  /** Runs go on through this pacer when their wait is over, which can happen to a crowd at once. */
  readonly exitPacer = new Pacer()
  /** Callers' operations start through this pacer, which keeps them in order while a crowd is let in. */
  readonly #arrivals: Pacer
  readonly #storedOptions: StoredOptions
  readonly #ticker: Ticker
  /** This is unset on an instance that runs no tasks. */
  readonly #tasks: TaskRunner | undefined
  /** This is set if `units` is a function. */
  readonly #unitsRefresh: Job | undefined
  readonly #damage: DamageReport
  readonly #listeners = new Set<() => void>()
  readonly #catchUp: () => void
  readonly #start = deferred()
  readonly whenStarted = this.#start.promise
  #started = false

  constructor (
    store: Store, name: string, settings: QueueSettings, slots: Slots, role: Role,
    backendFor: (observer: Observer) => QueueBackend
  ) {
    const { prepare, cleanup, ttl } = settings
    this.name = name
    this.store = store
    this.settings = settings
    this.idleTimeout = settings.idleTimeout
    this.rules = settings.rules
    this.reportsToApp = settings.onChange !== undefined
    const backend = this.backend = backendFor(this)
    // Flow control can refuse early only the calls that it has seen.
    this.#arrivals = new Pacer(backend.hasFlowControl ? Infinity : PER_PASS)
    this.titles = new KnownTitles(backend, settings)
    this.units = new ListedUnits(backend, settings.units, this.titles.named)
    this.#storedOptions = new StoredOptions(store, backend, this.titles, settings, role)
    this.watchers = new Watchers(store, backend, ttl)
    this.#ticker = new Ticker(store.clock, backend, name, ttl)
    if (typeof prepare === 'function' || typeof cleanup === 'function') {
      this.#tasks = new TaskRunner(store, backend, slots, name, settings)
    }
    if (typeof settings.units === 'function') this.#unitsRefresh = new Job(store, () => this.#refreshUnits())
    this.#damage = new DamageReport(store, backend, name)
    if (settings.history) store.healthChecks.push(async () => this.#started ? lagsOf(this.use(), name) : [])
    this.#catchUp = catchingUp(store, async () => {
      if (await this.#tick()) await this.watchers.refreshAll()
    })
  }

  /** Takes up what the store holds. Until then, or until its first use, the queue leaves all work to others. */
  async start (): Promise<void> {
    this.#begin()
    await this.store.background.run(async () => {
      if (await this.#tick(true)) void this.watchers.refreshAll()
    })
  }

  /** Gives the backend for a caller's operation. Throws `CLOSING` once the app has closed. */
  use (): QueueBackend {
    this.store.lifecycle.assertUsable()
    if (!this.#started) this.#begin()
    return this.backend
  }

  /** Checks a caller's turn, and gives its stored name. `options` are those of the call. */
  nameOf (turn: TurnId, ignored: Ignored, options?: unknown): TurnName {
    checkMembers(turn, ignored, options)
    return { who: whoOf(turn), titleId: this.titles.idOf(turn.titleId) }
  }

  /**
   * Call this when a call has found nothing to act on. It rejects with `UNKNOWN_TITLE` if there is no such title, and
   * no turn of it has ended.
   */
  async assertKnown (name: TurnName): Promise<void> {
    if (!this.titles.isInDoubt(name.titleId)) return
    const { turn } = await this.look(name)
    if (turn.stage === 'none' && turn.reason === 'not-requested') await this.titles.assertKnown(name.titleId)
  }

  /** Starts a caller's work after the work that came before it, and once the store has this instance's options. */
  admit<T> (work: () => Promise<T>, isRequest: boolean): Promise<T> {
    const pending = this.#storedOptions.beforeCall(isRequest)
    return pending === undefined ? this.#arrivals.run(work) : pending.then(() => this.admit(work, isRequest))
  }

  /** Admits a caller's operation. Closing waits for one that could not start at once. */
  call<T> (operation: (backend: QueueBackend) => Promise<T>, isRequest = false): Promise<T> {
    const busy = this.#storedOptions.beforeCall(isRequest) !== undefined || this.#arrivals.busy
    const result = this.admit(() => operation(this.use()), isRequest)
    return busy ? this.store.lifecycle.during(result) : result
  }

  /** Checks a turn. Only a check `byUser` shows that a holder is still there. */
  check (name: TurnName, byUser = true): Promise<TurnSnapshot> {
    return this.#snapshotFrom((backend) => backend.check(name, byUser))
  }

  /** Reads a turn for a caller who has been waiting. Unlike `check`, an overloaded store does not refuse it. */
  look ({ titleId, who }: TurnName): Promise<TurnSnapshot> {
    return this.#snapshotFrom((backend) => backend.look(titleId, [who]))
  }

  /** Calls `listener` when anything in the queue may have changed. Returns the function that stops listening. */
  onActivity (listener: () => void): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  onNews (news: News): void {
    if (!this.#started) return
    this.#ticker.plan(news)
    if (news.waiting > 0) this.#unitsRefresh?.runBy(now() + REFRESH_UNITS_MS)
    if (this.#damage.note(news)) this.#restoreOptions()
    // In memory the news comes from within an operation, which must have ended before the next one begins.
    soon(() => this.store.background.run(() => {
      this.#tasks?.onNews(news)
      this.watchers.onNews(news)
      if (news.changed === true) this.#tellListeners()
    }))
  }

  /** News may have been missed, so the queue is read afresh in a moment. */
  onGap (): void {
    if (this.#started) this.#catchUp()
  }

  get onChange (): Observer['onChange'] {
    return (this.settings.onChange ?? telemetry) && this.#reportChange
  }

  readonly #reportChange = (change: Change): void => {
    recordDuration(change)
    const { onChange } = this.settings
    if (onChange === undefined) return
    void this.store.lifecycle.during(this.#callListener('onChange', () => onChange(toTurnChange(change))))
  }

  #begin (): void {
    this.#started = true
    this.#start.resolve()
  }

  async #snapshotFrom (ask: (backend: QueueBackend) => Promise<LineSnapshot>): Promise<TurnSnapshot> {
    return this.call(async (backend) => {
      const askedAt = now()
      return turnSnapshotOf(await ask(backend), 0, askedAt)
    })
  }

  /**
   * Gives whether the store answers, and then has the tasks and listeners ask it again. A failure is another gap, so
   * this repeats until the store is back.
   */
  #tick (atBoot = false): Promise<boolean> {
    const storing = this.settings.units && this.units.store().catch(this.#onUnitsError)
    const ticking = this.backend.tick()
    // A refusal under overload is no gap by itself, but it counts as one here, since the declaration must be made in
    // the end.
    const declaring = this.#storedOptions.declare(atBoot).catch(() => this.onGap())
    return Promise.all([storing, ticking, declaring]).then(() => {
      this.#tasks?.recheck()
      this.#tellListeners()
      return true
    }, () => false)
  }

  /**
   * A failure of the store is a gap, and is tried again. A mistake in the app's function also fails the requests that
   * it concerns.
   */
  readonly #onUnitsError = (err: unknown): void => {
    if (!(err instanceof StoreUnavailable)) this.store.log.error({ err }, 'fastify-coordination: "units" failed')
  }

  async #refreshUnits (): Promise<void> {
    if (this.store.lifecycle.closing) return
    await this.units.refresh((titleId) => !this.titles.isInDoubt(titleId), this.#onUnitsError)
  }

  /** The queue admits nobody for a moment after a repair, so that this can come first. */
  #restoreOptions (): void {
    this.units.forgetStored()
    this.#unitsRefresh?.runBy(now())
    this.store.clock.alarm(() => void this.#tick()).set(now())
  }

  #tellListeners (): void {
    for (const listener of [...this.#listeners]) void this.#callListener('an activity listener', listener)
  }

  /** Calls a listener in the background, and logs its failure. */
  #callListener (what: string, listener: () => unknown): Promise<void> {
    const { background, log } = this.store
    return background.run(async () => {
      try {
        await listener()
      } catch (err) {
        log.error({ err }, `fastify-coordination: ${what} of a title queue failed`)
      }
    })
  }
}

/** Waits and holds are timed by the store's clock, since a turn can begin and end on different instances. */
function recordDuration ({ type, fence, reason, at, since }: Change): void {
  const ms = Math.max(0, at - since)
  if (type === 'ended' && fence !== undefined) telemetry?.held('title', ms)
  else if (type !== 'queued') telemetry?.waited('title', ms, reason ?? 'granted')
}
