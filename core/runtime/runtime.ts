import type { Database } from '../common/database.js'
import { InvalidOption } from '../common/errors.js'
import type { Logger } from '../common/logger.js'
import { nextPass } from '../common/promises.js'
import { randomToken } from '../common/tokens.js'
import type { Background } from './background.js'
import { CleanUps } from './clean-ups.js'
import { Clock } from './clock.js'
import { Lifecycle } from './lifecycle.js'
import { Wakeups } from './wakeups.js'

/** An instance's ID has this many characters, which is how Lua finds it at the start of a token. */
export const INSTANCE_LENGTH = 10

export interface RuntimeSettings {
  namespace: string
  closeTimeout: number
}

/** What one instance has whatever its store: an ID, a log, timers, wake-ups and an orderly end. */
export class Runtime {
  /** Names this instance in the store, for wake-ups. */
  readonly instance = randomToken().slice(0, INSTANCE_LENGTH)
  readonly namespaceName: string
  readonly log: Logger
  readonly clock: Clock
  readonly background: Background
  readonly wakeups: Wakeups
  readonly lifecycle: Lifecycle
  /** What is closed last, such as connections. */
  readonly closables: { close (): void }[] = []
  /** The app's PostgreSQL, once the boot has opened it. */
  database: Database | undefined
  /** Finds another instance whose database this one uses. It is asked late, since that one may boot later. */
  sharesDatabaseOf: (() => Runtime | undefined) | undefined
  readonly #cleanUps: CleanUps

  constructor (log: Logger, { namespace, closeTimeout }: RuntimeSettings) {
    const onError = (err: unknown): void => log.error({ err }, 'fastify-coordination: a background step failed')
    this.namespaceName = namespace
    this.log = log
    this.clock = new Clock(onError)
    this.background = this.clock.background
    this.wakeups = new Wakeups(this.clock, onError)
    this.lifecycle = new Lifecycle(this.clock, closeTimeout)
    this.#cleanUps = new CleanUps(this.clock)
  }

  /** An unguessable token that starts with this instance's ID. */
  newToken (): string {
    return this.instance + randomToken()
  }

  /** Gives the database, or throws the error that tells the caller of `method` what is missing. */
  databaseFor (method: string): Database {
    const { database } = this.sharesDatabaseOf?.() ?? this
    if (database !== undefined) return database
    throw new InvalidOption(`${method}() needs option "postgres", as in \`postgres: { db: pool }\`. Without a "db", it `
      + 'works once @fastify/postgres has been registered before the suite, or else once the app is ready.')
  }

  /**
   * Runs a clean-up that nobody waits for, and tries again while the store is away, for up to `forMs`. Resolves
   * after the first try, and never rejects. Closing gives it a last try.
   */
  retryInBackground (cleanUp: () => Promise<unknown>, forMs: number): Promise<void> {
    return this.#cleanUps.start(cleanUp, forMs)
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
    void this.lifecycle.during(this.#cleanUps.hurry())
    this.lifecycle.onFinish(async () => {
      // Waits that were just interrupted start their clean-ups in this pass of the event loop.
      await nextPass()
      await this.#cleanUps.settled()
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
}
