import { copyError } from '../common/copy-error.js'
import { type CoordinationError, Duplicate, IdReused, OutcomeUnknown, retryAfter, StoreUnavailable, TooManyWaiters } from '../common/errors.js'
import { now } from '../runtime/time.js'
import { safetyMargin } from '../runtime/renewal.js'
import type { Store } from '../store/store.js'
import { Wait } from '../runtime/wait.js'
import { type Bid, type DedupeBackend, type Running, topicOf } from './backend.js'
import type { Caller } from './caller.js'
import { Claim, type ClaimSite, withdraw } from './claim.js'
import { keepAfterFailure } from './keeping.js'
import { Kind } from './outcomes.js'

const RETRY_MS = 1000

/** The lines of one process. */
export interface Lines {
  readonly store: Store
  readonly backend: DedupeBackend
  join (key: string, caller: Caller): void
  /** From now on, callers for `key` start a new line. */
  close (key: string): void
}

/** Whether two fingerprints may be of one request. An empty one stands for `fingerprint: false`. */
function matches (one: string, other: string): boolean {
  return one === other || one === '' || other === ''
}

function reused (): CoordinationError {
  return new IdReused('This ID was already used for a different request')
}

function canShare ({ attempt }: Caller, fingerprint: string): boolean {
  return attempt.share && matches(attempt.fingerprint, fingerprint)
}

function refusal ({ attempt }: Caller, fingerprint: string): CoordinationError {
  return matches(attempt.fingerprint, fingerprint) ? retryAfter(RETRY_MS, new Duplicate('The work for this ID is already in progress')) : reused()
}

function first (callers: Set<Caller>): Caller | undefined {
  return callers.values().next().value
}

/**
 * Everyone in this process who wants one ID. They share one call to the store at a time, and one wait. While the work
 * runs here, they cost the store nothing.
 */
export class Line implements ClaimSite {
  readonly store: Store
  readonly backend: DedupeBackend
  readonly key: string
  readonly #lines: Lines
  /** Callers who need the store's word. */
  readonly #asking = new Set<Caller>()
  /** Callers who wait for the outcome of `#local` or `#remote`. */
  readonly #waiting = new Set<Caller>()
  /** The fingerprint of the work, while it runs in this process. */
  #local: string | undefined
  #remote: Running | undefined
  #watching = false
  #wait: Wait | undefined
  #started = false
  #closed = false

  constructor (lines: Lines, key: string) {
    this.#lines = lines
    this.store = lines.store
    this.backend = lines.backend
    this.key = key
  }

  join (caller: Caller): void {
    caller.line = this
    if (this.#local !== undefined) return this.#meet(caller, this.#local)
    if (this.#watching && this.#remote !== undefined && canShare(caller, this.#remote.fingerprint)) return this.#park(caller)
    // A refusal must rest on a word from after the caller came, since the work may have just ended.
    this.#asking.add(caller)
    if (this.#started) return this.#wait?.wake()
    this.#started = true
    void this.#serve()
  }

  remove (caller: Caller): void {
    this.#asking.delete(caller)
    if (this.#waiting.delete(caller) && this.#waiting.size === 0) this.#wait?.wake()
  }

  onDecided (stored: Promise<void>, outcome: (() => string) | undefined): void {
    if (this.#closed) return
    this.#close()
    if (this.#waiting.size === 0) return
    const text = outcome?.()
    void stored.then(() => {
      for (const caller of this.#waiting) {
        if (text === undefined) this.#lines.join(this.key, caller)
        else caller.answer(text)
      }
    })
  }

  async #serve (): Promise<void> {
    let wokenAt = Infinity
    try {
      for (let leader = this.#leader; leader !== undefined; leader = this.#leader) {
        const bid = this.#bidFor(leader)
        const askedAt = now()
        const standing = await this.backend.claim(this.key, bid).catch((error: unknown) => {
          void withdraw(this, bid.token, leader.attempt.settings)
          throw error
        })

        if (standing.state === 'running') {
          this.#onRunning(standing, bid.watch, askedAt)
          wokenAt = this.#asking.size === 0 && this.#waiting.size > 0 ? await this.#sleep(standing) : Infinity
          continue
        }
        if (standing.state === 'shared') this.#onShared(standing.outcome, Math.min(standing.at, wokenAt))
        this.#follow(undefined)
        if (standing.state === 'kept') this.#onKept(standing.fingerprint, standing.outcome)
        if (standing.state !== 'claimed') continue
        if (this.#grant(leader, bid.token, askedAt)) return
        await withdraw(this, bid.token, leader.attempt.settings)
      }
    } catch (error) {
      for (const caller of [...this.#waiting, ...this.#asking]) caller.fail(copyError(error))
    } finally {
      this.#wait?.end()
    }
    this.#close()
  }

  get #leader (): Caller | undefined {
    return first(this.#waiting) ?? first(this.#asking)
  }

  #bidFor ({ attempt: { fingerprint, settings } }: Caller): Bid {
    let watch = this.#waiting.size > 0
    for (const caller of this.#asking) watch ||= caller.attempt.share
    return { token: this.store.newToken(), fingerprint, ttl: settings.ttl, keep: keepAfterFailure(settings), watch, awaited: this.#remote?.token }
  }

  /** Hands the claim to `leader`, unless it has gone or the claim is too old to trust. */
  #grant (leader: Caller, token: string, since: number): boolean {
    const { settings, fingerprint, log = this.store.log } = leader.attempt
    if (now() - since >= settings.ttl - safetyMargin(settings.ttl)) {
      leader.fail(retryAfter(RETRY_MS, new StoreUnavailable(`The store took longer than the ttl of ${settings.ttl} ms to confirm a claim`)))
    }
    if (leader.done) return false
    this.#local = fingerprint
    leader.answer(new Claim(this, token, settings, since, log))
    for (const caller of this.#asking) this.#meet(caller, fingerprint)
    return true
  }

  #onRunning (running: Running, watching: boolean, askedAt: number): void {
    this.#follow(running)
    this.#watching = watching
    for (const caller of this.#asking) {
      if (canShare(caller, running.fingerprint) ? watching : caller.since <= askedAt) this.#meet(caller, running.fingerprint)
    }
  }

  /** An outcome that is not kept is only for those who came before it. */
  #onShared (outcome: string, at: number): void {
    for (const caller of this.#waiting) if (caller.since <= at) caller.answer(outcome)
  }

  #onKept (fingerprint: string, outcome: string | undefined): void {
    for (const caller of this.#asking) {
      if (!matches(caller.attempt.fingerprint, fingerprint)) caller.fail(reused())
      else if (outcome !== undefined && outcome !== Kind.timedOut) caller.answer(outcome)
      else caller.fail(new OutcomeUnknown('The work for this ID was started, but how it ended is not known'))
    }
  }

  /** Notes whose work holds the ID. Those who waited for other work have to be judged anew. */
  #follow (running: Running | undefined): void {
    if (running?.token !== this.#remote?.token) {
      for (const caller of this.#waiting) this.#asking.add(caller)
      this.#waiting.clear()
      this.#wait?.end()
      this.#wait = undefined
    }
    this.#remote = running
  }

  /** Gives the moment at which the store's message came, or `Infinity` if something else ended the sleep. */
  async #sleep ({ token, lapsesAt }: Running): Promise<number> {
    this.#wait ??= new Wait(this.store, { topic: topicOf(token) })
    return await this.#wait.sleep(lapsesAt + 1) === true ? now() : Infinity
  }

  /** Deals with a duplicate of work that is known to be running. */
  #meet (caller: Caller, fingerprint: string): void {
    if (canShare(caller, fingerprint)) this.#park(caller)
    else caller.fail(refusal(caller, fingerprint))
  }

  #park (caller: Caller): void {
    const { maxWaiters } = caller.attempt.settings
    if (!caller.hasWaited && this.#waiting.size >= maxWaiters) {
      return caller.fail(retryAfter(RETRY_MS, new TooManyWaiters(`${maxWaiters} duplicates are already waiting for this ID`)))
    }
    this.#asking.delete(caller)
    this.#waiting.add(caller)
    caller.beginWaiting()
  }

  #close (): void {
    this.#closed = true
    this.#lines.close(this.key)
  }
}
