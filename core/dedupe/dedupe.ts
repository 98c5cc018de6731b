import { InvalidOption, StoreUnavailable } from '../common/errors.js'
import { type Key, toKey } from '../common/keys.js'
import { assertFunction, readOptions } from '../common/options.js'
import { telemetry } from '../common/telemetry.js'
import type { Store } from '../store/store.js'
import type { DedupeBackend } from './backend.js'
import { type Attempt, Caller } from './caller.js'
import type { Claim } from './claim.js'
import { warningFor } from './keeping.js'
import { Line, type Lines } from './line.js'
import { forgetChecks, readWorkOptions, runChecks, type RunSettings, type WorkSettings } from './options.js'
import type { Ending } from './outcomes.js'
import type { Dedupe, DedupeForgetOptions, DedupeRunOptions, DedupeWork } from './types.js'
import { errorEnding, valueEnding, valueOf } from './values.js'
import { Work } from './work.js'

/** The store's key for an ID of `run`, or for one of a route and a scope. JSON keeps the parts apart. */
export function keyOf (...parts: [id: string] | [route: string, scope: string, id: string]): string {
  return JSON.stringify(parts)
}

/** Decides who does the work for an ID, and what its duplicates get. */
export class Deduplicator implements Lines {
  readonly store: Store
  readonly backend: DedupeBackend
  readonly #runDefaults: RunSettings
  readonly #warned = new Set<string>()
  readonly #lines = new Map<string, Line>()

  constructor (store: Store, backend: DedupeBackend, defaults: WorkSettings) {
    this.store = store
    this.backend = backend
    this.#runDefaults = { ...defaults, onDuplicate: 'reject', signal: undefined }
  }

  /** The methods that users get. */
  get helper (): Dedupe {
    return { run: (id, fn, options) => this.run(id, fn, options), forget: (id, options) => this.forget(id, options) }
  }

  /** Gives the claim on `key`, or the outcome of the work that had it, or nothing if the work is to run unprotected. */
  begin (key: string, attempt: Attempt): Promise<Claim | string | undefined> {
    const answer = new Promise<Claim | string>((resolve, reject) => {
      this.store.lifecycle.assertUsable()
      attempt.signal?.throwIfAborted()
      this.join(key, new Caller(this.store, attempt, resolve, reject))
    })
    telemetry?.claiming(answer)
    if (!attempt.settings.skipOnError) return answer
    return answer.catch((err: unknown) => {
      if (!(err instanceof StoreUnavailable)) throw err
      const log = attempt.log ?? this.store.log
      log.warn({ err }, 'fastify-coordination: the store is unavailable, so this work runs without a check for duplicates')
      return undefined
    })
  }

  async run<T> (id: Key, fn: (work: DedupeWork) => T | PromiseLike<T>, options?: DedupeRunOptions): Promise<T> {
    const name = toKey(id, 'The ID')
    assertFunction(fn)
    const settings = options === undefined ? this.#runDefaults : readWorkOptions(options, runChecks, this.#runDefaults)
    const { lifecycle } = this.store
    let claim: Claim | undefined
    // Counted from before the claim, so that the store does not close between a grant and its work.
    const running = { interrupt: (reason: Error) => claim?.interrupt(reason) }
    lifecycle.beginWork(running)
    try {
      const answer = await this.begin(keyOf(name), { settings, share: settings.onDuplicate === 'share', fingerprint: '', signal: settings.signal })
      if (typeof answer === 'string') return valueOf(answer) as T
      claim = answer
      const value = await fn(new Work(name, claim, settings.keep))
      await claim?.settle(valueEnding(value, settings.maxBytes), true)
      return value
    } catch (error) {
      if (claim === undefined) throw error
      const ending = errorEnding(error, settings.maxBytes, settings.signal?.aborted === true)
      this.warnIfFreed(claim, ending, 'dedupe.run')
      await claim.settle(ending, true)
      throw error
    } finally {
      lifecycle.endWork(running)
    }
  }

  /** Warns once for each `place`, if one of the suite's own errors is about to free an ID that was to be kept. */
  warnIfFreed (claim: Claim, ending: Ending, place: string): void {
    if (ending.error === undefined || claim.committed || this.#warned.has(place)) return
    const warning = warningFor(ending, claim.settings, place)
    if (warning === undefined) return
    this.#warned.add(place)
    claim.log.warn(warning)
  }

  async forget (id: Key, options?: DedupeForgetOptions): Promise<boolean> {
    const name = toKey(id, 'The ID')
    const { route, scope } = readOptions(options, forgetChecks, { route: undefined, scope: undefined })
    if (route === undefined && scope !== undefined) throw new InvalidOption('Option "scope" needs "route": only the IDs of guards have a scope')
    this.store.lifecycle.assertUsable()
    return this.backend.forget(route === undefined ? keyOf(name) : keyOf(route, scope === undefined ? 'public' : toKey(scope, 'The scope'), name))
  }

  join (key: string, caller: Caller): void {
    let line = this.#lines.get(key)
    if (line === undefined) this.#lines.set(key, line = new Line(this, key))
    line.join(caller)
  }

  close (key: string): void {
    this.#lines.delete(key)
  }
}
