import { Bag } from '../common/bag.js'
import type { Logger } from '../common/logger.js'
import { ignore, nextTurn } from '../common/promises.js'
import { randomToken } from '../common/tokens.js'
import type { Background } from './background.js'
import { type Alarm, Clock } from './clock.js'
import { Lifecycle } from './lifecycle.js'
import { now } from './time.js'
import { Wakeups } from './wakeups.js'

/** An instance's ID has this many characters, which is how Lua finds it at the start of a token. */
export const INSTANCE_LENGTH = 10

const RETRY_MS = 250

/** What one instance has whatever its store: an ID, a log, timers, wake-ups and an orderly end. */
export class Runtime {
  /** Names this instance in the store, for wake-ups. */
  readonly instance = randomToken().slice(0, INSTANCE_LENGTH)
  readonly log: Logger
  readonly clock: Clock
  readonly background: Background
  readonly wakeups: Wakeups
  readonly lifecycle: Lifecycle
  /** What is closed last, such as connections. */
  readonly closables: { close (): void }[] = []
  readonly #cleanUps = new Bag<Promise<void>>()
  /** The clean-ups that wait for their next try. */
  readonly #retries = new Map<Alarm, () => Promise<void>>()

  constructor (log: Logger, closeTimeout: number) {
    const onError = (err: unknown): void => log.error({ err }, 'fastify-coordination: a background step failed')
    this.log = log
    this.clock = new Clock(onError)
    this.background = this.clock.background
    this.wakeups = new Wakeups(this.clock, onError)
    this.lifecycle = new Lifecycle(this.clock, closeTimeout)
  }

  /** An unguessable token that starts with this instance's ID. */
  newToken (): string {
    return this.instance + randomToken()
  }

  /**
   * Runs a clean-up that nobody waits for, and tries again while the store is away, for up to `forMs`. Resolves
   * after the first try, and never rejects. Closing gives it a last try.
   */
  retryInBackground (cleanUp: () => Promise<unknown>, forMs: number): Promise<void> {
    const until = now() + forMs
    const attempt = (): Promise<void> => {
      const running = cleanUp().then(ignore, () => {
        if (now() < until) this.#retryLater(attempt)
      }).finally(() => this.#cleanUps.delete(running))
      this.#cleanUps.add(running)
      return running
    }
    return attempt()
  }

  /** Ends the waits. Work in flight goes on. */
  beginClosing (): void {
    this.lifecycle.beginClosing()
    // Closing waits for the calls in flight, since what they are granted could not be given back afterwards.
    void this.lifecycle.during(this.callsInFlight())
  }

  /** Waits for the work in flight and the clean-ups, up to `closeTimeout`, and then ends the instance. */
  async close (): Promise<void> {
    this.beginClosing()
    for (const alarm of [...this.#retries.keys()]) void this.lifecycle.during(this.#retry(alarm))
    this.lifecycle.onFinish(async () => {
      // Waits that were just interrupted start their clean-ups in this turn.
      await nextTurn()
      await Promise.all(this.#cleanUps.list())
    })
    await this.lifecycle.finish()
    this.destroy()
  }

  /** Ends the instance at once, and leaves no socket and no timer. */
  destroy (): void {
    for (const closable of this.closables.splice(0)) closable.close()
    this.clock.stop()
  }

  /** Resolves once the changes that are on their way to the store have been answered or have failed. */
  protected async callsInFlight (): Promise<unknown> {
    return undefined
  }

  #retryLater (attempt: () => Promise<void>): void {
    const alarm = this.clock.alarm(() => void this.#retry(alarm)).set(now() + RETRY_MS)
    this.#retries.set(alarm, attempt)
  }

  async #retry (alarm: Alarm): Promise<void> {
    const attempt = this.#retries.get(alarm)
    this.#retries.delete(alarm)
    alarm.clear()
    await this.background.run(async () => attempt?.())
  }
}
