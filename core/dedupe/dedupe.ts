import { StoreUnavailable } from '../common/errors.js'
import { type Key, toKey } from '../common/keys.js'
import { assertFunction } from '../common/options.js'
import { telemetry } from '../common/telemetry.js'
import type { Store } from '../store/store.js'
import type { DedupeBackend } from './backend.js'
import { type Attempt, CallerGroups } from './caller-groups.js'
import type { Claim } from './claim.js'
import { type FindConstraints, keyOf } from './keys.js'
import { createOperations } from './operations.js'
import { readWorkOptions, runChecks, type RunSettings, type WorkSettings } from './options.js'
import { isOutcome, type Outcome } from './outcomes.js'
import type { Dedupe, DedupeRunOptions, DedupeWork } from './types.js'
import { errorEnding, valueEnding, valueOf } from './values.js'
import { Work } from './work.js'

/**
 * Runs the work for an ID once. `run` and the guards both call `begin`, do the work if that gives them a `Claim`, and
 * then settle the claim with how the work ended.
 */
export class Deduplicator {
  readonly store: Store
  readonly #backend: DedupeBackend
  readonly #groups: CallerGroups
  readonly #runDefaults: RunSettings

  constructor (store: Store, backend: DedupeBackend, defaults: WorkSettings) {
    this.store = store
    this.#backend = backend
    this.#groups = new CallerGroups(store, backend)
    this.#runDefaults = { ...defaults, onDuplicate: 'reject', signal: undefined }
  }

  /** Gives the methods that users get. Without an app's routes, constraints are taken as they are given. */
  createHelper (findConstraints: FindConstraints = (_route, given) => [given ?? {}]): Dedupe {
    const operations = createOperations(this.store, this.#backend, this.#runDefaults.maxBytes, findConstraints)
    return { run: (id, fn, options) => this.run(id, fn, options), ...operations }
  }

  /**
   * Gives the claim on `key`, or the outcome of the work that had it. Gives nothing if the store is down and
   * `skipOnError` lets the work run unprotected.
   */
  begin (key: string, attempt: Attempt): Promise<Claim | Outcome | undefined> {
    const answer = this.#groups.claimOrOutcome(key, attempt)
    telemetry?.claiming(answer)
    if (!attempt.settings.skipOnError) return answer
    return answer.catch((err: unknown) => {
      if (!(err instanceof StoreUnavailable)) throw err
      const log = attempt.log ?? this.store.log
      const message = 'fastify-coordination: the store is unavailable, so this work runs without a check for duplicates'
      log.warn({ err }, message)
      return undefined
    })
  }

  async run<T> (id: Key, fn: (work: DedupeWork) => T | PromiseLike<T>, options?: DedupeRunOptions): Promise<T> {
    const name = toKey(id, 'The ID')
    assertFunction(fn)
    const settings = options === undefined ? this.#runDefaults : readWorkOptions(options, runChecks, this.#runDefaults)
    const { lifecycle } = this.store
    let claim: Claim | undefined
    // The work is counted from before the claim, so that the store does not close between the two.
    const running = { interrupt: (reason: Error) => claim?.interrupt(reason) }
    lifecycle.beginWork(running)
    try {
      const share = settings.onDuplicate === 'share'
      const key = keyOf(name)
      const attempt = { settings, share, fingerprint: '', party: 'dedupe.run', signal: settings.signal }
      const answer = await this.begin(key, attempt)
      if (isOutcome(answer)) return valueOf(answer) as T
      claim = answer
      const value = await fn(new Work(this.store, { id: name, name: key, fingerprint: '', settings }, claim))
      await claim?.settle(valueEnding(value, settings.maxBytes), true)
      return value
    } catch (error) {
      await claim?.settle(errorEnding(error, settings.maxBytes, settings.signal?.aborted === true), true)
      throw error
    } finally {
      lifecycle.endWork(running)
    }
  }
}
