import { ignore, soon } from '../common/promises.js'
import { telemetry } from '../common/telemetry.js'
import type { Locks } from '../locks/types.js'
import type { Alarm } from '../runtime/clock.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import type { Change, News, Observer, QueueBackend } from './backend.js'
import { decodeData } from './input.js'
import type { QueueSettings } from './options.js'
import { TaskRunner } from './tasks.js'
import type { TurnChange } from './types.js'
import { Watchers } from './watchers.js'

const RETRY_MS = 250

/** Makes one queue move by itself: ticks when something is due, and passes the news to tasks, watchers and listeners. */
export class Driver {
  readonly backend: QueueBackend
  readonly watchers: Watchers
  readonly #name: string
  readonly #store: Store
  readonly #tasks: TaskRunner | undefined
  readonly #listeners = new Set<() => void>()
  readonly #due: Alarm
  readonly #catchUp: Alarm
  readonly #reminder: Alarm
  readonly #ttl: number
  #newest = 0
  #started = false

  constructor (
    store: Store, name: string, settings: QueueSettings, slots: Locks, backendFor: (observer: Observer) => QueueBackend
  ) {
    const { prepare, onChange, ttl } = settings
    const report = (change: Change): void => {
      timeTurn(change)
      if (onChange === undefined) return
      void store.lifecycle.during(this.#guarded('onChange', () => onChange(toTurnChange(change))))
    }
    const observer: Observer = {
      onNews: (news) => this.#onNews(news),
      onGap: () => this.#catchUpAfter(RETRY_MS),
      reportsToApp: onChange !== undefined,
      get onChange () { return (onChange ?? telemetry) && report }
    }
    this.#name = name
    this.#store = store
    this.backend = backendFor(observer)
    this.watchers = new Watchers({ store, backend: this.backend, ttl })
    this.#tasks = typeof prepare === 'function' ? new TaskRunner(store, this.backend, slots, name, settings, prepare) : undefined
    this.#ttl = ttl
    this.#due = store.clock.alarm(() => this.#tick(this.#due))
    this.#reminder = store.clock.alarm(() => this.#tick(this.#reminder))
    this.#catchUp = store.clock.alarm(() => {
      this.#catchUp.clear()
      void this.#readAfresh()
    })
  }

  /** Takes up what the store holds. Until then, or until its first use, the queue leaves all work to other instances. */
  async start (): Promise<void> {
    this.#started = true
    await this.#store.background.run(() => this.#readAfresh())
  }

  /** Throws `CLOSING` once the app has closed. */
  use (): QueueBackend {
    this.#store.lifecycle.assertUsable()
    this.#started = true
    return this.backend
  }

  onActivity (listener: () => void): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  #onNews (news: News): void {
    if (!this.#started) return
    const dueAt = now() + (news.dueIn ?? Infinity)
    // Replies and messages overtake each other. Older news may bring the tick forward, but never put it off.
    const isNewest = Number(news.at) >= this.#newest
    if (isNewest || dueAt < this.#due.at) this.#due.set(dueAt)
    if (isNewest) {
      this.#newest = Number(news.at)
      telemetry?.lineLength(this.#name, news.waiting)
    }
    // An idle worker sends nothing, so whoever knows of a turn that nobody starts says so again.
    if (news.startable) this.#reminder.set(Math.min(this.#reminder.at, now() + this.#ttl))
    else if (isNewest) this.#reminder.clear()
    // In memory the news comes from within an operation, which must have ended before the next one begins.
    soon(() => this.#store.background.run(() => this.#passOn(news)))
  }

  #passOn (news: News): void {
    this.#tasks?.onNews(news)
    if (news.moved !== undefined) this.watchers.refresh(news.moved)
    if (news.changed === true) this.#tellListeners()
  }

  #tick (rung: Alarm): void {
    rung.clear()
    this.backend.tick().catch(ignore)
  }

  #catchUpAfter (ms: number): void {
    if (this.#started && this.#catchUp.at === Infinity) this.#catchUp.set(now() + ms)
  }

  /** A failure is another gap, so this goes on until the store is back. */
  #readAfresh (): Promise<void> {
    return this.backend.tick().then(() => {
      this.#tasks?.recheck()
      this.watchers.refresh()
      this.#tellListeners()
    }, ignore)
  }

  #tellListeners (): void {
    for (const listener of [...this.#listeners]) void this.#guarded('an activity listener', listener)
  }

  /** Calls a listener in the background, and logs its failure. */
  #guarded (what: string, call: () => unknown): Promise<void> {
    const { background, log } = this.#store
    return background.run(async () => {
      try {
        await call()
      } catch (err) {
        log.error({ err }, `fastify-coordination: ${what} of a title queue failed`)
      }
    })
  }
}

/** By the store's clock, since a turn can begin and end on different instances. */
function timeTurn ({ type, fence, reason, at, since }: Change): void {
  const ms = Math.max(0, at - since)
  if (type === 'ended' && fence !== undefined) telemetry?.held('title', ms)
  else if (type !== 'queued') telemetry?.waited('title', ms, reason ?? 'granted')
}

function toTurnChange ({ data, fence, at, since, ...change }: Change): TurnChange {
  return { ...change, data: decodeData(data), ...fence !== undefined && { fence: Number(fence) } }
}
