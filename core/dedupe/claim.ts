import { LockLost, StoreUnavailable, Timeout, TooLarge } from '../common/errors.js'
import type { Logger } from '../common/logger.js'
import { telemetry } from '../common/telemetry.js'
import { type Loss, type Prolonged, type Renewable, Renewal } from '../runtime/renewal.js'
import type { Store } from '../store/store.js'
import { type DedupeBackend, NEVER_STARTED, ONLY_IF_AWAITED, type Report, reportRetryTime } from './backend.js'
import type { WorkSettings } from './options.js'
import {
  type Ending, keepAfter, keepAfterFailure, NO_ROOM, type Outcome, OutcomeKind, TOO_LARGE_FOR_STORE, wasCutShort
} from './outcomes.js'
import type { Shares } from './shares.js'

/** When a caller that was refused is told to try again. */
export const RETRY_AFTER_MS = 1000

/** What a claim announces as soon as it has an outcome, or knows that its waiters will get none from it. */
export interface Decision {
  /** Resolves after the first try to tell the store. */
  stored: Promise<void>
  /** Gives the outcome. This function is unset if there is no outcome. */
  encode: (() => Outcome) | undefined
}

/** What all the claims of an instance have in common. */
export interface ClaimContext {
  readonly store: Store
  readonly backend: DedupeBackend
  readonly shares: Shares
  /** Each claim calls this once. */
  onDecided (key: string, decision: Decision): void
}

/** Who has claimed, and on which terms. */
export interface Claimant {
  readonly settings: WorkSettings
  /** Whose share of the store the work uses, in words that suit the log. */
  readonly party: string
  /** Default: the app's logger. */
  readonly log?: Logger
}

/** Frees an ID that was claimed with `token` for work that will not start. Resolves after the first try. */
export function giveBack (context: ClaimContext, key: string, token: string, settings: WorkSettings): Promise<void> {
  const report = (): Promise<boolean> => context.backend.report(key, token, NEVER_STARTED)
  return context.store.retryInBackground(report, reportRetryTime(settings))
}

/**
 * A claim moves only forwards through these states, and may skip the second.
 * - `open`: the work runs, and has no outcome yet.
 * - `decided`: the outcome is fixed but the work goes on, as a handler may after it has replied.
 * - `ended`: the work is over. The claim is renewed only until the store has its outcome.
 */
type ClaimState = 'open' | 'decided' | 'ended'

/** The right to do the work for one ID. It is renewed until the work ends, and reports the outcome to the store. */
export class Claim implements Renewable {
  readonly settings: WorkSettings
  readonly log: Logger
  readonly #context: ClaimContext
  readonly #key: string
  readonly #token: string
  readonly #party: string
  readonly #renewal: Renewal
  #state: ClaimState = 'open'
  /** How long the ID stays taken after the work. Unset while the claim is open. */
  #keep: number | undefined
  /** The decision, until the store has confirmed it. */
  #unreported: Pick<Decision, 'encode'> | undefined
  #committed = false
  /** Whether `onDecided` was called. A lost claim calls it while still open, since a late outcome is still stored. */
  #announced = false

  /** `since` is a moment of `now()` from before the claim was asked for. */
  constructor (context: ClaimContext, key: string, token: string, claimant: Claimant, since: number) {
    const { settings, party, log = context.store.log } = claimant
    this.#party = party
    this.settings = settings
    this.log = log
    this.#context = context
    this.#key = key
    this.#token = token
    const renewalSettings = { ttl: settings.ttl, renew: true, maxHold: settings.timeout }
    this.#renewal = new Renewal(context.store.clock, this, renewalSettings, since)
  }

  /** Aborts when the work times out, the claim is lost or the app closes under it. */
  get signal (): AbortSignal {
    return this.#renewal.signal
  }

  /** Whether an outcome would still count. */
  get open (): boolean {
    return this.#state === 'open'
  }

  /** Whether a call of `commit` has resolved. */
  get committed (): boolean {
    return this.#committed
  }

  /**
   * Makes each ID stay taken however the work ends. Unless the store confirms them all, none counts as committed. If an
   * unconfirmed commit did arrive and the instance then dies, retries get `OUTCOME_UNKNOWN`.
   */
  static async commit (claims: readonly Claim[]): Promise<void> {
    const uncommitted = claims.filter((claim) => !claim.#committed)
    for (const claim of uncommitted) await claim.#commitInStore()
    // A time-out or an answer may have freed an ID while the store was being asked.
    for (const claim of uncommitted) if (claim.#freed) throw claim.#cannotCommit()
    for (const claim of uncommitted) claim.#committed = true
  }

  /**
   * Stores and shares the outcome, and ends the claim in the same step if the work has `ended`. Never rejects.
   * A stream is settled early when it grows too large. If it then breaks, the second call can still free the ID.
   * Without `keep`, a duplicate that comes after this and before the work's end is refused, or waits and then runs.
   */
  settle (ending: Ending, ended: boolean): Promise<void> | undefined {
    const keep = this.#committed ? this.settings.keep : keepAfter(ending, this.settings)
    if (this.#state !== 'open') {
      if (keep === 0) this.#keep = 0
      return undefined
    }
    const next = ended ? 'ended' : 'decided'
    // Duplicates should not fail because one caller or one instance left, so one of them takes over if it may.
    if (keep === 0 && wasCutShort(ending)) return this.#decide(next, 0, undefined)
    if (keep > 0) return this.#keepOutcome(next, keep, ending.encode(this.#committed ? 'committed' : 'kept'))
    let outcome: Outcome | undefined
    return this.#decide(next, 0, () => outcome ??= ending.encode('freed'))
  }

  /** Ends the claim. If it was neither settled nor committed, the work counts as never begun. Never rejects. */
  release (): Promise<void> | undefined {
    switch (this.#state) {
      case 'open':
        return this.#decide('ended', this.#committed ? this.settings.keep : 0, undefined)
      case 'decided':
        this.#enter('ended')
        return this.#report()
      case 'ended':
        return undefined
    }
  }

  /**
   * Ends the claim on work that never began. Unlike `release`, this frees the ID even if the claim has timed out
   * meanwhile.
   */
  releaseUnused (): Promise<void> | undefined {
    if (this.#state !== 'ended' || this.#committed || this.#freed) return this.release()
    this.#keep = 0
    this.#unreported = undefined
    return this.#report()
  }

  /** Aborts the signal and leaves the claim to lapse. An outcome that still comes is stored if the store takes it. */
  interrupt (reason: Error): void {
    this.#renewal.interrupt(reason)
    this.#announce(Promise.resolve(), undefined)
  }

  /** The renewal calls this to keep the claim alive. */
  prolong (ttl: number, timeLeft: number): Prolonged {
    return this.#context.backend.renew(this.#key, this.#token, ttl, timeLeft)
  }

  /** The renewal calls this when the claim is lost. It gives the reason with which the signal aborts. */
  onLoss (loss: Loss): Error {
    telemetry?.lost('claim', loss)
    if (loss !== 'maxHold') {
      this.#announce(Promise.resolve(), undefined)
      return new LockLost('The claim on this ID was lost')
    }
    void (this.#state === 'open' ? this.#timeOut() : this.release())
    return new Timeout(`The work ran for longer than its timeout of ${this.settings.timeout} ms`)
  }

  get #freed (): boolean {
    return this.#keep === 0
  }

  /** The store decides whether this run is the one that may commit. */
  async #commitInStore (): Promise<void> {
    if (this.#renewal.reason !== undefined || this.#state === 'ended' || this.#freed) throw this.#cannotCommit()
    if (await this.#context.backend.commit(this.#key, this.#token, this.settings.keep)) return
    this.#renewal.lose('gone')
    throw this.#cannotCommit()
  }

  #cannotCommit (): Error {
    return new LockLost('The claim on this ID is gone, so this run cannot commit', { cause: this.#renewal.reason })
  }

  /**
   * If the time-out frees the ID and the app uses no commits, waiters get `TIMEOUT`. Otherwise they are treated as if
   * the instance had died.
   */
  #timeOut (): Promise<void> {
    const keep = this.#committed ? this.settings.keep : keepAfterFailure(this.settings)
    const timedOut = (): Outcome => OutcomeKind.timedOut
    if (keep > 0) return this.#decide('ended', keep, timedOut, false)
    return this.#decide('ended', 0, this.settings.commit === undefined ? timedOut : undefined)
  }

  /** If the party has no room for its outcome, the ID stays taken all the same. */
  #keepOutcome (next: 'decided' | 'ended', keep: number, outcome: Outcome): Promise<void> {
    const { shares } = this.#context
    if (!shares.admit(this.#party, this.#key, outcome.length, keep)) {
      this.log.warn(`fastify-coordination: the store is nearly full, so an outcome of ${this.#party} is not kept`)
      return this.#decide(next, keep, () => NO_ROOM)
    }
    const stored = this.#decide(next, keep, () => outcome)
    shares.watchLanding(this.#key, outcome.length, stored)
    return stored
  }

  /** Without an outcome, waiters ask again: one takes over if the ID is free, or else they get `OUTCOME_UNKNOWN`. */
  #decide (next: 'decided' | 'ended', keep: number, encode: Decision['encode'], shared = true): Promise<void> {
    this.#keep = keep
    this.#unreported = { encode }
    this.#enter(next)
    const stored = this.#report()
    this.#announce(stored, shared ? encode : undefined)
    return stored
  }

  #enter (state: 'decided' | 'ended'): void {
    this.#state = state
    if (state === 'decided') return
    // An outcome can be long on its way, and a claim that lapsed meanwhile would leave duplicates without it.
    if (this.#unreported?.encode === undefined) this.#renewal.stop()
    else this.#renewal.linger(reportRetryTime(this.settings))
  }

  #announce (stored: Promise<void>, encode: Decision['encode']): void {
    if (this.#announced) return
    this.#announced = true
    this.#context.onDecided(this.#key, { stored, encode })
  }

  /**
   * Tells the store how things stand, and tries again while the store is away. Resolves after the first try.
   * Every try sends the state of that moment, so a late one cannot undo a newer one.
   */
  #report (): Promise<void> {
    const { store, backend } = this.#context
    let warned = false
    let refusals = 0
    return store.retryInBackground(async () => {
      const encode = this.#unreported?.encode
      // Sending `keep` a second time could undo a `forget`.
      const keep = this.#unreported !== undefined || this.#freed ? this.#keep ?? false : false
      const ended = this.#state === 'ended'
      const report: Report = { outcome: false, keep, ended, linger: 2 * this.settings.ttl, party: this.#party }
      // The outcome of a freed ID is sent only if the store answers that someone waits for it.
      if (encode !== undefined) report.outcome = this.#freed ? ONLY_IF_AWAITED : encode()
      try {
        const mustResend = await backend.report(this.#key, this.#token, report)
        if (mustResend && encode !== undefined) {
          await backend.report(this.#key, this.#token, { ...report, outcome: encode() })
        }
      } catch (err) {
        if (!warned) this.log.warn({ err }, 'fastify-coordination: could not store an outcome, and will try again')
        warned = true
        // One such failure could have been a broken connection. After a second, the outcome is replaced by one that
        // tells duplicates that the work has run.
        const tooLarge = encode !== undefined && err instanceof StoreUnavailable && err.cause instanceof TooLarge
        if (tooLarge && ++refusals > 1) this.#unreported &&= { encode: () => TOO_LARGE_FOR_STORE }
        throw err
      }
      this.#unreported = undefined
      if (report.ended) this.#renewal.stop()
    }, reportRetryTime(this.settings))
  }
}
