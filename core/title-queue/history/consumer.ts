import { messageOf } from '../../common/errors.js'
import { ignore } from '../../common/promises.js'
import { backOff } from '../../runtime/back-off.js'
import { yieldToLoop } from '../../runtime/pacing.js'
import { now } from '../../runtime/time.js'
import { Wait } from '../../runtime/wait.js'
import type { Store } from '../../store/store.js'
import type { Delivery, Progress, StoredEvent } from '../backend.js'
import type { Dispatcher } from '../dispatcher.js'
import type { EventHandler } from '../types.js'
import { EVENTS_PER_PAGE, toTurnEvent } from './history.js'

const FIRST_RETRY_MS = 100
const LONGEST_RETRY_MS = 30_000
/** Progress is stored once handlers have run for this long, which bounds what is repeated after a crash. */
const STORE_PROGRESS_MS = 100

export interface ConsumerSettings {
  queue: string
  name: string
  handler: EventHandler
  /** How often to ask although there is no news, in case that was lost. */
  pollEvery: number
}

/** Delivers events to one consumer, for as long as this instance is the leader of that consumer's name. */
export class Consumption {
  readonly #store: Store
  readonly #dispatcher: Dispatcher
  readonly #settings: ConsumerSettings
  readonly #signal: AbortSignal
  /** What the store has yet to be told. */
  #progress: Progress = {}
  /** How often in a row the handler has failed for the next event. */
  #failures = 0
  #retryAt = 0

  /** `signal` aborts when this instance stops leading. */
  constructor (store: Store, dispatcher: Dispatcher, settings: ConsumerSettings, signal: AbortSignal) {
    this.#store = store
    this.#dispatcher = dispatcher
    this.#settings = settings
    this.#signal = signal
  }

  async run (): Promise<void> {
    const signal = this.#signal
    const news = new Wait(this.#store, { signal })
    const pause = new Wait(this.#store, { signal })
    const stopListening = this.#dispatcher.onActivity(() => news.wake())
    try {
      await pause.during(this.#dispatcher.whenStarted)
      for (let outages = 0; !signal.aborted;) {
        const events = await this.#read(EVENTS_PER_PAGE).catch(ignore)
        outages = events === undefined ? outages + 1 : 0
        if (events === undefined) await pause.sleep(now() + backOff(outages, FIRST_RETRY_MS, this.#settings.pollEvery))
        else if (events.length === 0) await news.sleep(now() + this.#settings.pollEvery)
        else if (now() < this.#retryAt) await pause.sleep(this.#retryAt)
        else await this.#deliver(events)
      }
    } catch (error) {
      if (!signal.aborted && !this.#store.lifecycle.closing) throw error
    } finally {
      stopListening()
      news.end()
      pause.end()
      if (this.#progress.handled !== undefined) await this.#read(1).catch(ignore)
    }
  }

  /** Stores the progress, and gives the events that follow. */
  async #read (limit: number): Promise<StoredEvent[]> {
    const { queue, name } = this.#settings
    const answer = await this.#dispatcher.backend.consume(name, this.#progress, limit)
    const { events = [], missed }: Delivery = answer === 'off' ? { missed: 0 } : answer
    this.#progress = {}
    if (missed > 0) {
      const message = 'fastify-coordination: a consumer has missed events that were trimmed from the history'
      this.#store.log.error({ queue, consumer: name, missed }, message)
    }
    return events
  }

  async #deliver (events: StoredEvent[]): Promise<void> {
    const { queue, name, handler } = this.#settings
    const signal = this.#signal
    const until = now() + STORE_PROGRESS_MS
    for (const event of events) {
      if (signal.aborted || now() > until) break
      try {
        await handler(toTurnEvent(event), { signal })
      } catch (err) {
        if (signal.aborted) return
        const details = { err, queue, consumer: name, eventId: event.id }
        this.#store.log.error(details, 'fastify-coordination: a consumer failed, and will get the event again')
        this.#progress.lastError = messageOf(err)
        this.#retryAt = now() + backOff(this.#failures++, FIRST_RETRY_MS, LONGEST_RETRY_MS)
        return
      }
      this.#progress.handled = event
      this.#failures = 0
    }
    await yieldToLoop()
  }
}
