import type { FastifyBaseLogger } from 'fastify'
import { LockLost, Timeout } from '../core/errors.js'
import { telemetry } from '../core/telemetry.js'
import { type Loss, type Renewable, Renewal } from '../store/renewal.js'
import type { Store } from '../store/store.js'
import { type DedupeBackend, IF_WANTED, type Report } from './backend.js'
import type { WorkSettings } from './options.js'
import { type Ending, Kind, NEVER_KEPT } from './outcomes.js'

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

/** How long an ID stays taken after work that failed, timed out or died. */
export function keepAfterFailure ({ keep, rerun }: WorkSettings): number {
  return rerun ? 0 : keep
}

/** Tells the store what `report` gives, again and again if the store is away. Resolves after the first try. */
function insist ({ store }: ClaimSite, settings: WorkSettings, report: () => Promise<unknown>): Promise<void> {
  return store.insist(report, settings.ttl + Math.min(settings.keep, LONGEST_INSISTENCE))
}

/** Frees an ID that may have been claimed for work that never started. */
export function withdraw (site: ClaimSite, token: string, settings: WorkSettings): Promise<void> {
  return insist(site, settings, () => site.backend.report(site.key, token, { outcome: false, keep: 0, ended: true, linger: 0 }))
}

/** The right to do the work for one ID, renewed until the work ends. */
export class Claim implements Renewable {
  readonly #site: ClaimSite
  readonly #token: string
  readonly #settings: WorkSettings
  readonly #log: FastifyBaseLogger
  readonly #renewal: Renewal
  /** An outcome that the store does not have yet. */
  #unreported: { encode: () => string, keep: number } | undefined
  #decided = false
  #ended = false

  /** `since` is a moment of `now()` from before the claim was asked for. */
  constructor (site: ClaimSite, token: string, settings: WorkSettings, since: number, log: FastifyBaseLogger) {
    this.#site = site
    this.#token = token
    this.#settings = settings
    this.#log = log
    this.#renewal = new Renewal(site.store.clock, this, { ttl: settings.ttl, renew: true, maxHold: settings.timeout }, since)
  }

  /** Aborts when the work times out, the claim is lost or the app closes under it. */
  get signal (): AbortSignal {
    return this.#renewal.signal
  }

  /** Whether an outcome would still count. */
  get open (): boolean {
    return !this.#decided
  }

  /** Stores and shares the outcome, and frees the ID in the same step if the work has `ended`. Never rejects. */
  settle (ending: Ending, ended: boolean): Promise<void> | undefined {
    if (this.#decided) return undefined
    const keep = NEVER_KEPT.has(ending.statusCode) ? 0 : ending.failed ? keepAfterFailure(this.#settings) : this.#settings.keep
    let outcome: string | undefined
    return this.#decide(() => outcome ??= ending.encode(), keep, ended)
  }

  /** Ends the claim. Unless it was settled, the work counts as never begun, and a duplicate takes over. Never rejects. */
  release (): Promise<void> | undefined {
    if (this.#ended) return undefined
    this.#end()
    if (this.#decided) return this.#report()
    this.#decided = true
    const stored = withdraw(this.#site, this.#token, this.#settings)
    this.#site.onDecided(stored, undefined)
    return stored
  }

  /** Aborts the signal and leaves the claim to lapse. An outcome that still comes is stored if the store takes it. */
  interrupt (reason: Error): void {
    this.#renewal.interrupt(reason)
    this.#site.onDecided(Promise.resolve(), undefined)
  }

  prolong (ttl: number): Promise<boolean> {
    return this.#site.backend.renew(this.#site.key, this.#token, ttl)
  }

  onLoss (loss: Loss): Error {
    telemetry?.lost('claim', loss)
    if (loss !== 'maxHold') {
      this.#site.onDecided(Promise.resolve(), undefined)
      return new LockLost('The claim on this ID was lost')
    }
    void (this.#decided ? this.release() : this.#decide(() => Kind.timedOut, keepAfterFailure(this.#settings), true))
    return new Timeout(`The work ran for longer than its timeout of ${this.#settings.timeout} ms`)
  }

  #end (): void {
    this.#ended = true
    this.#renewal.stop()
  }

  #decide (encode: () => string, keep: number, ended: boolean): Promise<void> {
    this.#decided = true
    this.#unreported = { encode, keep }
    if (ended) this.#end()
    const stored = this.#report()
    this.#site.onDecided(stored, encode)
    return stored
  }

  /** Every try sends how things stand at that moment, so a late one cannot undo a newer one. */
  #report (): Promise<void> {
    const { backend, key } = this.#site
    let warned = false
    return insist(this.#site, this.#settings, async () => {
      const news = this.#unreported
      const report: Report = { outcome: false, keep: news?.keep ?? false, ended: this.#ended, linger: 2 * this.#settings.ttl }
      if (news !== undefined) report.outcome = news.keep > 0 ? news.encode() : IF_WANTED
      try {
        const wanted = await backend.report(key, this.#token, report)
        if (wanted && news !== undefined) await backend.report(key, this.#token, { ...report, outcome: news.encode() })
      } catch (err) {
        if (!warned) this.#log.warn({ err }, 'fastify-coordination: could not store an outcome, and will try again')
        warned = true
        throw err
      }
      this.#unreported = undefined
    })
  }
}
