import { soon } from '../common/promises.js'
import type { Background } from './background.js'
import type { Clock } from './clock.js'
import { ExpiringMap } from './expiring-map.js'
import { now } from './time.js'

/** Gets a message, or `undefined` when messages may have been lost and the store must be asked. */
export type Listener = (message: unknown) => void

/** How long a message that came before its listener is kept. */
const EARLY_MS = 5000

/** Hands the store's messages to whoever listens in this process. Messages only speed things up: any may be lost. */
export class Wakeups {
  readonly #listeners = new Map<string, Set<Listener>>()
  readonly #early: ExpiringMap<{ message: unknown }>
  readonly #background: Background
  readonly #onError: (error: unknown) => void

  constructor (clock: Clock, onError: (error: unknown) => void) {
    this.#early = new ExpiringMap(clock)
    this.#background = clock.background
    this.#onError = onError
  }

  /**
   * Returns the function that stops listening. A topic starts with its feature's name. Listeners run in the
   * background context.
   */
  listen (topic: string, listener: Listener): () => void {
    const listeners = this.#listeners.get(topic) ?? new Set()
    this.#listeners.set(topic, listeners.add(listener))
    const early = this.#early.get(topic)
    if (early !== undefined) {
      this.#early.delete(topic)
      this.wake(topic, early.message)
    }
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(topic)
    }
  }

  /**
   * Tells the listeners of `topic` once the running code has returned. A message can overtake the reply that tells its
   * receiver to wait, so the last one of a topic that has no listener is kept for a moment.
   */
  wake (topic: string, message?: unknown): void {
    soon(() => this.deliver(topic, message))
  }

  /**
   * Tells the listeners of `topic` at once. That is safe for a message from Redis, which never comes while a listener
   * runs.
   */
  deliver (topic: string, message?: unknown): void {
    if (!this.#tell(topic, message)) this.#early.set(topic, { message }, now() + EARLY_MS)
  }

  /**
   * Tells the listeners of a message to every instance. Unlike `wake`, it keeps nothing for listeners who come later.
   */
  broadcast (topic: string, message?: unknown): void {
    soon(() => this.#tell(topic, message))
  }

  /** Tells every listener to ask the store, after messages may have been lost. */
  resync (): void {
    for (const topic of [...this.#listeners.keys()]) this.#tell(topic, undefined)
  }

  hasListener (topic: string): boolean {
    return this.#listeners.has(topic)
  }

  #tell (topic: string, message: unknown): boolean {
    const listeners = this.#listeners.get(topic)
    for (const listener of [...listeners ?? []]) {
      try {
        this.#background.run(() => listener(message))
      } catch (error) {
        this.#onError(error)
      }
    }
    return listeners !== undefined
  }
}
