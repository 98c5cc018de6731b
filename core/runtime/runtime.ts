import type { FastifyBaseLogger } from 'fastify'
import { Bag } from '../common/bag.js'
import { ignore } from '../common/promises.js'
import { randomToken } from '../common/tokens.js'
import type { Background } from './background.js'
import { type Alarm, Clock, now } from './clock.js'
import { Lifecycle } from './lifecycle.js'
import type { RedisEngine } from '../store/redis/engine.js'
import { Wakeups } from './wakeups.js'

/** An instance's ID has this many characters, which is how Lua finds it at the start of a token. */
const INSTANCE_LENGTH = 10

const RETRY_MS = 250

/** What every feature stands on. */
export class Store {
  /** Names this app in the store, for wake-ups. */
  readonly instance = randomToken().slice(0, INSTANCE_LENGTH)
  readonly log: FastifyBaseLogger
  readonly clock: Clock
  readonly background: Background
  readonly wakeups: Wakeups
  readonly lifecycle: Lifecycle
  /** Unset on memory. */
  redis: RedisEngine | undefined
  /** The connections, which end last. */
  readonly closables: { close (): void }[] = []
  readonly #cleanUps = new Bag<Promise<void>>()
  /** The clean-ups that wait for their next try. */
  readonly #retries = new Map<Alarm, () => Promise<void>>()

  constructor (log: FastifyBaseLogger, closeTimeout: number) {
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
   * Runs a clean-up that nobody waits for, and tries again while the store is away, for as long as there can be something
   * left to clean. Resolves after the first try, and never rejects.
   */
  insist (cleanUp: () => Promise<unknown>, forMs: number): Promise<void> {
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

  /** Makes `app.close()` wait for the changes on their way. A grant among them could not be given back later. */
  awaitCallsInFlight (): void {
    if (this.redis !== undefined) void this.lifecycle.during(this.redis.settled())
  }

  async close (): Promise<void> {
    this.awaitCallsInFlight()
    for (const alarm of [...this.#retries.keys()]) void this.lifecycle.during(this.#retry(alarm))
    this.lifecycle.onFinish(async () => {
      // Waits that were just interrupted start their clean-ups in this turn.
      await new Promise(setImmediate)
      await Promise.all(this.#cleanUps.list())
    })
    await this.lifecycle.finish()
    this.destroy()
  }

  /** Leaves no socket and no timer. */
  destroy (): void {
    for (const closable of this.closables.splice(0)) closable.close()
    this.clock.stop()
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
