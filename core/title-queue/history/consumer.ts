import { messageOf } from '../../common/errors.js'
import { ignore } from '../../common/promises.js'
import { backOff } from '../../runtime/back-off.js'
import { yieldToLoop } from '../../runtime/pacing.js'
import { now } from '../../runtime/time.js'
import { Wait } from '../../runtime/wait.js'
import type { Delivery, Progress, StoredEvent } from '../backend.js'
import type { Dispatcher } from '../dispatcher.js'
import type { EventHandler } from '../types.js'
import { EVENTS_PER_PAGE, toTurnEvent } from './history.js'

const FIRST_RETRY_MS = 100
const LONGEST_RETRY_MS = 30_000
/** Progress is stored once handlers have run for this long, which bounds what is repeated after a crash. */
const STORE_PROGRESS_MS = 100

/** Delivers events to one consumer, for as long as this instance is the leader of that consumer's name. */
export class Consumption {
  readonly #dispatcher: Dispatcher
  readonly #name: string
  readonly #handler: EventHandler
  readonly #signal: AbortSignal
  /** What the store has yet to be told. */
  #progress: Progress = {}
  /** How often in a row the handler has failed for the next event. */
  #failures = 0
  #retryAt = 0
  /** How many events to read at once: about as many as the handler gets through before the progress is stored. */
  #pageSize = 1

  /** `signal` aborts when this instance stops leading. */
  constructor (dispatcher: Dispatcher, name: string, handler: EventHandler, signal: AbortSignal) {
    this.#dispatcher = dispatcher
    this.#name = name
    this.#handler = handler
    this.#signal = signal
  }

  /** The consumer asks once in each `ttl` although there is no news, in case that was lost. */
  async run (): Promise<void> {
    const { store, settings: { ttl } } = this.#dispatcher
    const signal = this.#signal
    const news = new Wait(store, { signal })
    const pause = new Wait(store, { signal })
    const stopListening = this.#dispatcher.onActivity(() => news.wake())
    try {
      await pause.during(this.#dispatcher.whenStarted)
      for (let outages = 0; !signal.aborted;) {
        const events = await this.#read(this.#pageSize).catch(ignore)
        outages = events === undefined ? outages + 1 : 0
        if (events === undefined) await pause.sleep(now() + backOff(outages, FIRST_RETRY_MS, ttl))
        else if (events.length === 0) await news.sleep(now() + ttl)
        else if (now() < this.#retryAt) await pause.sleep(this.#retryAt)
        else await this.#deliver(events)
      }
    } catch (error) {
      if (!signal.aborted && !store.lifecycle.closing) throw error
    } finally {
      stopListening()
      news.end()
      pause.end()
      if (this.#progress.handled !== undefined) await this.#read(1).catch(ignore)
    }
  }

  /** Stores the progress, and gives the events that follow. */
  async #read (limit: number): Promise<StoredEvent[]> {
    const { name: queue, store, backend } = this.#dispatcher
    const answer = await backend.consume(this.#name, this.#progress, limit)
    const { events = [], missed }: Delivery = answer === 'off' ? { missed: 0 } : answer
    this.#progress = {}
    if (missed > 0) {
      const message = 'fastify-coordination: a consumer has missed events that were trimmed from the history'
      store.log.error({ queue, consumer: this.#name, missed }, message)
    }
    return events
  }

  async #deliver (events: StoredEvent[]): Promise<void> {
    const { name: queue, store } = this.#dispatcher
    const [handler, signal] = [this.#handler, this.#signal]
    const began = now()
    for (const [index, event] of events.entries()) {
      if (signal.aborted || now() > began + STORE_PROGRESS_MS) break
      try {
        await handler(toTurnEvent(event), { signal })
      } catch (err) {
        if (signal.aborted) return
        const details = { err, queue, consumer: this.#name, eventId: event.id }
        store.log.error(details, 'fastify-coordination: a consumer failed, and will get the event again')
        this.#pageSize = 1
        this.#progress.lastError = messageOf(err)
        this.#retryAt = now() + backOff(this.#failures++, FIRST_RETRY_MS, LONGEST_RETRY_MS)
        return
      }
      this.#progress.handled = event
      this.#failures = 0
      const fitting = Math.floor((index + 1) * STORE_PROGRESS_MS / (now() - began))
      this.#pageSize = Math.max(1, Math.min(fitting, EVENTS_PER_PAGE))
    }
    await yieldToLoop()
  }
}
