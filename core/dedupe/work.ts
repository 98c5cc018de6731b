import { InvalidOption, retryAfter, StoreUnavailable } from '../common/errors.js'
import { Claim } from './claim.js'
import type { DedupeWork } from './types.js'

/** What the work for an ID is given. Under `skipOnError` it may have no claim, and then nothing aborts its signal. */
export class Work implements DedupeWork {
  readonly id: string
  readonly #claim: Claim | undefined
  readonly #source: { readonly signal: AbortSignal }
  readonly #keeps: boolean
  /** The work of an earlier guard of the same request, which one `commit()` covers too. */
  readonly #outer: Work | undefined

  constructor (id: string, claim: Claim | undefined, keep: number, outer?: Work) {
    this.id = id
    this.#claim = claim
    this.#source = claim ?? new AbortController()
    this.#keeps = keep > 0
    this.#outer = outer
  }

  /** Made when it is first read. */
  get signal (): AbortSignal {
    return this.#source.signal
  }

  /** A getter, so that it can be destructured and costs nothing when it is not used. */
  get commit (): () => Promise<void> {
    return async () => {
      const claims = this.#claimsThatKeep()
      if (claims.length === 0) throw new InvalidOption('commit() needs option "keep", which is how long a commit lasts')
      if (!claims.every((claim) => claim !== undefined)) {
        throw retryAfter(1000, new StoreUnavailable('This work runs without a claim on its ID, so it cannot commit'))
      }
      await Claim.commit(claims)
    }
  }

  #claimsThatKeep (): (Claim | undefined)[] {
    const outer = this.#outer === undefined ? [] : this.#outer.#claimsThatKeep()
    return this.#keeps ? [...outer, this.#claim] : outer
  }
}
