import type { Logger } from '../common/logger.js'
import { Timeout } from '../common/errors.js'
import { ignore, onAbort } from '../common/promises.js'
import { telemetry } from '../common/telemetry.js'
import { now } from '../runtime/time.js'
import { closingError } from '../runtime/lifecycle.js'
import type { Store } from '../store/store.js'
import { Wait } from '../runtime/wait.js'
import type { Claim } from './claim.js'
import type { WorkSettings } from './options.js'

/** How one request or `run` wants an ID. */
export interface Attempt {
  settings: WorkSettings
  share: boolean
  fingerprint: string
  /** When `wait` began, on the scale of `now()`, if the caller may ask more than once. */
  since?: number
  /** Cancels the attempt at any point. */
  signal?: AbortSignal | undefined
  /** Its signal cancels a wait, and is not read before one begins. */
  client?: { readonly signal: AbortSignal }
  /** The request's logger, if there is a request. */
  log?: Logger
}

/** An attempt that has no answer yet. */
export class Caller {
  readonly attempt: Attempt
  readonly since = now()
  /** The line that it is in. */
  line: { remove (caller: Caller): void } | undefined
  readonly #store: Store
  /** Taken now, since its wait may begin in the context of whoever asked the store for the whole line. */
  readonly #context = telemetry?.context
  readonly #cameWhileOpen: boolean
  readonly #resolve: (answer: Claim | string) => void
  readonly #reject: (reason: unknown) => void
  readonly #stopWatching: () => void
  #wait: Wait | undefined
  #done = false

  /** The attempt's signal must not have aborted yet. */
  constructor (store: Store, attempt: Attempt, resolve: (answer: Claim | string) => void, reject: (reason: unknown) => void) {
    this.attempt = attempt
    this.#store = store
    this.#cameWhileOpen = !store.lifecycle.closing
    this.#resolve = resolve
    this.#reject = reject
    this.#stopWatching = attempt.signal === undefined ? ignore : onAbort(attempt.signal, (reason) => this.fail(reason))
  }

  get done (): boolean {
    return this.#done
  }

  get hasWaited (): boolean {
    return this.#wait !== undefined
  }

  /** From now on `wait`, a hang-up and the closing of the app end it. */
  beginWaiting (): void {
    if (this.#wait !== undefined) return
    // Closing began while the store was being asked, when there was no wait to interrupt.
    if (this.#cameWhileOpen && this.#store.lifecycle.closing) return this.fail(closingError())
    const { settings, client, since = this.since } = this.attempt
    const limit = settings.wait ?? settings.timeout
    const deadline = { at: since + limit, error: () => new Timeout(`The work for this ID did not end within ${limit} ms`) }
    this.#wait = new Wait(this.#store, { signal: client?.signal, deadline, resource: 'claim', context: this.#context })
    this.#wait.sleep(Infinity).catch((reason: unknown) => this.fail(reason))
  }

  /** Gives it the claim, or the outcome of another's work. */
  answer (answer: Claim | string): void {
    this.#end()
    this.#resolve(answer)
  }

  fail (reason: unknown): void {
    this.#end()
    this.#reject(reason)
  }

  #end (): void {
    this.#done = true
    this.line?.remove(this)
    this.#stopWatching()
    this.#wait?.end()
  }
}
