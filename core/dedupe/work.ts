import type { Queryable } from '../common/database.js'
import { describe, InvalidOption, retryAfter, StoreUnavailable } from '../common/errors.js'
import { assertFunction, label, refuse } from '../common/options.js'
import { reportSlip } from '../common/slips.js'
import type { Store } from '../store/store.js'
import { Claim, RETRY_AFTER_MS } from './claim.js'
import { strictPartOf } from './fingerprints.js'
import { workIdOf } from './keys.js'
import type { WorkSettings } from './options.js'
import { keepAfterFailure, OutcomeKind } from './outcomes.js'
import type { DedupeWork } from './types.js'
import { encodeValue, valueOf } from './values.js'

/** Which work it is, and on what terms it runs. */
export interface Identity {
  id: string
  /** The route, the scope and the ID, as `keyOf` joins them. */
  name: string
  /** This is unset if it leaves out a body that is streamed, and so cannot tell two requests apart. */
  fingerprint: string | undefined
  settings: WorkSettings
}

/**
 * What the user's code sees of a claim. Under `skipOnError` there may be none, and nothing aborts the signal. The
 * methods are getters, so that they can be destructured and cost nothing when they are not used.
 */
export class Work implements DedupeWork {
  readonly id: string
  readonly #store: Store
  readonly #identity: Identity
  readonly #claim: Claim | undefined
  readonly #signalSource: { readonly signal: AbortSignal }
  /** The work of an earlier guard of the same request, which one `commit()` covers too. */
  readonly #outer: Work | undefined
  /** The names of the steps whose function has run here. */
  #stepsRun: Set<string> | undefined

  constructor (store: Store, identity: Identity, claim: Claim | undefined, outer?: Work) {
    this.id = identity.id
    this.#store = store
    this.#identity = identity
    this.#claim = claim
    this.#signalSource = claim ?? new AbortController()
    this.#outer = outer
  }

  /** The signal is made when it is first read. */
  get signal (): AbortSignal {
    return this.#signalSource.signal
  }

  get key (): string {
    const work = this.#owner() ?? this
    return workIdOf(work.#store.namespaceName, work.#identity.name)
  }

  get commit (): () => Promise<void> {
    return async () => {
      const claims = this.#thoseThatKeep().map((work) => work.#claim)
      if (claims.length === 0) throw new InvalidOption('commit() needs option "keep", which is how long a commit lasts')
      if (!claims.every((claim) => claim !== undefined)) {
        const error = new StoreUnavailable('This work runs without a claim on its ID, so it cannot commit')
        throw retryAfter(RETRY_AFTER_MS, error)
      }
      await Claim.commit(claims)
    }
  }

  get step (): DedupeWork['step'] {
    return (tx, name, fn) => this.#step(tx, name, fn)
  }

  async #step<T> (tx: Queryable, name: string, fn: () => T | PromiseLike<T>): Promise<T> {
    // PostgreSQL's text cannot hold a NUL.
    if (label(name, 'name').includes('\0')) refuse('name', 'a string without a NUL character', name)
    assertFunction(fn)
    const work = this.#owner()
    if (work === undefined) throw new InvalidOption('step() needs option "keep", which is how long a step is recorded')
    if (this.#thoseThatKeep().some((one) => keepAfterFailure(one.#identity.settings) > 0)) {
      throw new InvalidOption('step() needs `commit: \'manual\'`, or `rerun: true` where there is no "commit". Without '
        + 'either, a failure is kept, and no retry would reach the step.')
    }
    const { fingerprint, settings: { keep, ttl, maxBytes } } = work.#identity
    if (fingerprint === undefined) {
      throw new InvalidOption('step() cannot tell one streamed upload from another. Give the guard a "fingerprint", '
        + 'such as a function that gives the header with the upload\'s digest.')
    }
    const request = { id: work.key, name, fingerprint: strictPartOf(fingerprint), keep, wait: ttl }

    let value: T | undefined
    const recorded = await work.#store.databaseFor('step').step(tx, request, async () => {
      const outcome = encodeValue(value = await fn(), maxBytes)
      if (outcome.startsWith(OutcomeKind.value)) return outcome
      throw new InvalidOption(`Step ${describe(name)} is undone, because its value ${outcome.slice(1)}. Return plain `
        + 'data, such as the rows of a query and not its whole result.')
    })
    if (recorded === undefined) {
      (work.#stepsRun ??= new Set()).add(name)
      return value as T
    }
    // The app may be retrying a transaction whose COMMIT got no answer, so this cannot be refused.
    if (work.#stepsRun?.has(name) === true) {
      reportSlip('step', `step ${describe(name)} came twice in one run, and only the first was done. Give each step a `
      + 'name of its own.')
    }
    return valueOf(recorded) as T
  }

  /**
   * The work that `key` and `step` belong to, which is the one that is kept longest. Another guard often has a wider
   * ID, such as an account's, which must not come to name one payment.
   */
  #owner (): Work | undefined {
    const keepOf = (work: Work): number => work.#identity.settings.keep
    const [owner, ...others] = this.#thoseThatKeep().sort((a, b) => keepOf(b) - keepOf(a))
    if (owner === undefined || others.every((other) => other.#identity.name === owner.#identity.name)) return owner
    throw new InvalidOption('Two guards of this route keep different IDs, so `key` and step() could belong to either. '
      + 'Give "keep" only to the guard whose ID names the work.')
  }

  /** This work and that of the request's earlier guards, as far as they have `keep`, in the guards' order. */
  #thoseThatKeep (): Work[] {
    const outer = this.#outer === undefined ? [] : this.#outer.#thoseThatKeep()
    return this.#identity.settings.keep > 0 ? [...outer, this] : outer
  }
}
