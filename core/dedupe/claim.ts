import type { Logger } from '../common/logger.js'
import { LockLost, Timeout } from '../common/errors.js'
import { telemetry } from '../common/telemetry.js'
import { type Loss, type Prolonged, type Renewable, Renewal } from '../runtime/renewal.js'
import type { Store } from '../store/store.js'
import { type DedupeBackend, IF_WANTED, type Report } from './backend.js'
import { keepAfter, keepAfterFailure, wasCutShort } from './keeping.js'
import type { WorkSettings } from './options.js'
import { type Ending, Kind } from './outcomes.js'

/** Reports pile up during an outage, so none is tried for much longer than this. */
const LONGEST_INSISTENCE = 60_000

/** The ID that a claim is on, and the duplicates that wait for it in this process. */
export interface ClaimSite {
  readonly store: Store
  readonly backend: DedupeBackend
  readonly key: string
  /** The claim has an outcome, or never will. Once `stored` resolves, its waiters get that or ask anew. */
  onDecided (stored: Promise<void>, outcome: (() => string) | undefined): void
}

/** Tells the store what `report` gives, again and again if the store is away. Resolves after the first try. */
function insist ({ store }: ClaimSite, settings: WorkSettings, report: () => Promise<unknown>): Promise<void> {
  return store.retryInBackground(report, settings.ttl + Math.min(settings.keep, LONGEST_INSISTENCE))
}

/** Frees an ID that may have been claimed for work that never started. */
export function withdraw (site: ClaimSite, token: string, settings: WorkSettings): Promise<void> {
  return insist(site, settings, () => site.backend.report(site.key, token, { outcome: false, keep: 0, ended: true, linger: 0 }))
}

/** The right to do the work for one ID, renewed until the work ends. */
export class Claim implements Renewable {
  readonly settings: WorkSettings
  readonly log: Logger
  readonly #site: ClaimSite
  readonly #token: string
  readonly #renewal: Renewal
  /** For how long the ID stays taken after the work. Unset until that is decided. */
  #keep: number | undefined
  /** The decision, while the store does not have it yet. It may have no outcome. */
  #unreported: { encode: (() => string) | undefined } | undefined
  #committed = false
  #ended = false

  /** `since` is a moment of `now()` from before the claim was asked for. */
  constructor (site: ClaimSite, token: string, settings: WorkSettings, since: number, log: Logger) {
    this.settings = settings
    this.log = log
    this.#site = site
    this.#token = token
    this.#renewal = new Renewal(site.store.clock, this, { ttl: settings.ttl, renew: true, maxHold: settings.timeout }, since)
  }

  /** Aborts when the work times out, the claim is lost or the app closes under it. */
  get signal (): AbortSignal {
    return this.#renewal.signal
  }

  /** Whether an outcome would still count. */
  get open (): boolean {
    return this.#keep === undefined
  }

  /** Whether a call of `commit` has resolved. */
  get committed (): boolean {
    return this.#committed
  }

  /** Makes each ID stay taken however the work ends. If the store does not confirm them all, none counts as committed. */
  static async commit (claims: readonly Claim[]): Promise<void> {
    const uncommitted = claims.filter((claim) => !claim.#committed)
    for (const claim of uncommitted) await claim.#storeCommit()
    // A time-out or an answer may have freed an ID while the store was being asked.
    for (const claim of uncommitted) if (claim.#freed) throw claim.#cannotCommit()
    for (const claim of uncommitted) claim.#committed = true
  }

  /**
   * Stores and shares the outcome, and ends the claim in the same step if the work has `ended`. Never rejects.
   * Only the first outcome counts, but a later failure still frees the ID if it would have as the first.
   */
  settle (ending: Ending, ended: boolean): Promise<void> | undefined {
    const keep = this.#committed ? this.settings.keep : keepAfter(ending, this.settings)
    if (!this.open) {
      if (keep === 0) this.#keep = 0
      return undefined
    }
    // Nobody else should pay for the leaving of one caller or one instance, so a duplicate takes over if it may.
    if (keep === 0 && wasCutShort(ending)) return this.#decide(undefined, 0, ended)
    const fate = keep === 0 ? 'freed' : this.#committed ? 'committed' : 'kept'
    let outcome: string | undefined
    return this.#decide(() => outcome ??= ending.encode(fate), keep, ended)
  }

  /** Ends the claim. Unless it was settled or committed, the work counts as never begun. Never rejects. */
  release (): Promise<void> | undefined {
    if (this.#ended) return undefined
    if (this.open) return this.#decide(undefined, this.#committed ? this.settings.keep : 0, true)
    this.#end()
    return this.#report()
  }

  /** As `release`, for work that never began. That frees the ID even if the claim has timed out meanwhile. */
  releaseUnused (): Promise<void> | undefined {
    if (!this.#ended || this.#committed || this.#freed) return this.release()
    this.#keep = 0
    this.#unreported = undefined
    return this.#report()
  }

  /** Aborts the signal and leaves the claim to lapse. An outcome that still comes is stored if the store takes it. */
  interrupt (reason: Error): void {
    this.#renewal.interrupt(reason)
    this.#site.onDecided(Promise.resolve(), undefined)
  }

  prolong (ttl: number): Prolonged {
    return this.#site.backend.renew(this.#site.key, this.#token, ttl)
  }

  onLoss (loss: Loss): Error {
    telemetry?.lost('claim', loss)
    if (loss !== 'maxHold') {
      this.#site.onDecided(Promise.resolve(), undefined)
      return new LockLost('The claim on this ID was lost')
    }
    void (this.open ? this.#timeOut() : this.release())
    return new Timeout(`The work ran for longer than its timeout of ${this.settings.timeout} ms`)
  }

  /** The store decides whether this run is the one that may commit. */
  async #storeCommit (): Promise<void> {
    if (this.#renewal.reason !== undefined || this.#ended || this.#freed) throw this.#cannotCommit()
    if (await this.#site.backend.commit(this.#site.key, this.#token, this.settings.keep)) return
    this.#renewal.lose('gone')
    throw this.#cannotCommit()
  }

  #cannotCommit (): Error {
    return new LockLost('The claim on this ID is gone, so this run cannot commit', { cause: this.#renewal.reason })
  }

  get #freed (): boolean {
    return this.#keep === 0
  }

  /** Where the app says when the work counts as done, a time-out is like a death. Elsewhere waiters are told of it. */
  #timeOut (): Promise<void> {
    if (this.#committed) return this.#decide(undefined, this.settings.keep, true)
    const encode = this.settings.commit === undefined ? () => Kind.timedOut : undefined
    return this.#decide(encode, keepAfterFailure(this.settings), true)
  }

  #end (): void {
    this.#ended = true
    this.#renewal.stop()
  }

  /** With no outcome, waiters ask anew: one takes over if the ID is free, and otherwise they get `OUTCOME_UNKNOWN`. */
  #decide (encode: (() => string) | undefined, keep: number, ended: boolean): Promise<void> {
    this.#keep = keep
    this.#unreported = { encode }
    if (ended) this.#end()
    const stored = this.#report()
    this.#site.onDecided(stored, encode)
    return stored
  }

  /** Every try sends how things stand at that moment, so a late one cannot undo a newer one. */
  #report (): Promise<void> {
    const { backend, key } = this.#site
    let warned = false
    return insist(this.#site, this.settings, async () => {
      const encode = this.#unreported?.encode
      // Sending `keep` a second time could undo a `forget`.
      const keep = this.#unreported !== undefined || this.#freed ? this.#keep ?? false : false
      const report: Report = { outcome: false, keep, ended: this.#ended, linger: 2 * this.settings.ttl }
      if (encode !== undefined) report.outcome = this.#freed ? IF_WANTED : encode()
      try {
        const wanted = await backend.report(key, this.#token, report)
        if (wanted && encode !== undefined) await backend.report(key, this.#token, { ...report, outcome: encode() })
      } catch (err) {
        if (!warned) this.log.warn({ err }, 'fastify-coordination: could not store an outcome, and will try again')
        warned = true
        throw err
      }
      this.#unreported = undefined
    })
  }
}
