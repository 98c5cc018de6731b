import type { AsyncResource } from 'node:async_hooks'
import {
  copyError, Duplicate, idReused, OutcomeUnknown, retryAfter, StoreUnavailable, Timeout, TooManyWaiters
} from '../common/errors.js'
import { ignore, onAbort } from '../common/promises.js'
import { telemetry } from '../common/telemetry.js'
import { closingError } from '../runtime/lifecycle.js'
import { cameTooLate } from '../runtime/renewal.js'
import { now } from '../runtime/time.js'
import { Wait } from '../runtime/wait.js'
import type { Store } from '../store/store.js'
import { type ClaimRequest, type DedupeBackend, type OlderRecord, type RunningWork, topicOf } from './backend.js'
import { Claim, type Claimant, type ClaimContext, type Decision, giveBack, RETRY_AFTER_MS } from './claim.js'
import { mayBeSame } from './fingerprints.js'
import { keepAfterFailure, type Outcome, OutcomeKind } from './outcomes.js'
import { Shares } from './shares.js'

/** What one request or `run` asks for. */
export interface Attempt extends Claimant {
  /** Whether the caller waits for the outcome of work in flight. If not, it gets `DUPLICATE`. */
  share: boolean
  fingerprint: string
  olderRecord?: OlderRecord | undefined
  /** When `wait` starts to count, on the scale of `now()`. Default: when the attempt is made. */
  since?: number
  /** Cancels the attempt at any point. */
  signal?: AbortSignal | undefined
  /**
   * The HTTP client, whose signal cancels a wait. The signal is read only when a wait begins, so it can be made on
   * demand.
   */
  client?: { readonly signal: AbortSignal }
}

/** An attempt that has no answer yet. */
interface Caller {
  readonly attempt: Attempt
  readonly arrivedAt: number
  readonly arrivedWhileOpen: boolean
  /** The caller's trace context. Its wait may begin in the context of whoever asked the store for the group. */
  readonly context: AsyncResource | undefined
  readonly resolve: (answer: Claim | Outcome) => void
  readonly reject: (reason: unknown) => void
  stopWatchingSignal: () => void
  /** This is unset once the caller has its answer. */
  group: Group | undefined
  /** This is set from the first time that the caller waits for an outcome. */
  wait: Wait | undefined
}

/** No work is known to hold the ID, and the store is being asked. */
interface Unknown {
  readonly name: 'unknown'
}

/** The store said that other work holds the ID. The group asks again when that reports or its claim lapses. */
interface RunningElsewhere {
  readonly name: 'runningElsewhere'
  readonly work: RunningWork
  /** Whether the store will wake this instance when the work reports. */
  readonly watching: boolean
  /** The group's wait for that wake-up. It is made when the group first sleeps. */
  wakeUp: Wait | undefined
}

/** A caller of this group was given the claim. Its duplicates are dealt with here, and cost the store nothing. */
interface RunningHere {
  readonly name: 'runningHere'
  readonly fingerprint: string
}

/** The callers on this instance that want one ID. It ends when none is left, or when its own claim is decided. */
interface Group {
  readonly key: string
  state: Unknown | RunningElsewhere | RunningHere
  /** Callers that wait for a lookup in the store. */
  readonly asking: Set<Caller>
  /** Callers that wait for the outcome of the running work. */
  readonly waiting: Set<Caller>
}

const UNKNOWN: Unknown = { name: 'unknown' }

/**
 * Gives each caller the claim on its ID, the outcome of another's work, or an error. The callers of one ID form a
 * group, which makes one call to the store at a time and has one wait for its wake-up.
 */
export class CallerGroups {
  readonly #store: Store
  readonly #backend: DedupeBackend
  readonly #claimContext: ClaimContext
  readonly #groups = new Map<string, Group>()

  constructor (store: Store, backend: DedupeBackend) {
    this.#store = store
    this.#backend = backend
    const shares = new Shares(backend)
    store.healthChecks.push(async () => shares.problems())
    this.#claimContext = { store, backend, shares, onDecided: (key, decision) => this.#onDecided(key, decision) }
  }

  /** Resolves with the claim on `key`, or with the outcome of the work that had it. */
  claimOrOutcome (key: string, attempt: Attempt): Promise<Claim | Outcome> {
    return new Promise((resolve, reject) => {
      const { lifecycle } = this.#store
      const { signal } = attempt
      lifecycle.assertUsable()
      signal?.throwIfAborted()
      const caller: Caller = {
        attempt,
        arrivedAt: now(),
        arrivedWhileOpen: !lifecycle.closing,
        context: telemetry?.context,
        resolve,
        reject,
        stopWatchingSignal: ignore,
        group: undefined,
        wait: undefined
      }
      if (signal !== undefined) caller.stopWatchingSignal = onAbort(signal, (reason) => fail(caller, reason))
      this.#join(key, caller)
    })
  }

  #join (key: string, caller: Caller): void {
    const existing = this.#groups.get(key)
    const group = existing ?? { key, state: UNKNOWN, asking: new Set(), waiting: new Set() }
    const { state } = group
    caller.group = group
    if (state.name === 'runningHere') return this.#waitOrRefuse(group, caller, state.fingerprint)
    if (state.name === 'runningElsewhere' && state.watching && canShare(caller, state.work.fingerprint)) {
      return this.#addWaiter(group, caller)
    }

    // Work elsewhere may have just ended, so a caller is refused only by a lookup that began after it arrived.
    group.asking.add(caller)
    if (existing !== undefined) return endSleep(group)
    this.#groups.set(key, group)
    void this.#askStore(group)
  }

  /** Asks on behalf of the group's first caller, again and again, until one has the claim or none is left. */
  async #askStore (group: Group): Promise<void> {
    let wokenAt = Infinity
    try {
      for (let leader = leaderOf(group); leader !== undefined; leader = leaderOf(group)) {
        const { settings } = leader.attempt
        const request = claimRequest(group, leader, this.#store.newToken())
        const askedAt = now()
        const result = await this.#backend.claim(group.key, request)

        switch (result.state) {
          case 'claimed':
            forgetOtherWork(group)
            if (this.#grant(group, leader, request.token, askedAt)) return
            await giveBack(this.#claimContext, group.key, request.token, settings)
            break
          case 'running': {
            const state = this.#onRunning(group, result, request.watch, askedAt)
            wokenAt = group.asking.size === 0 && group.waiting.size > 0 ? await this.#sleep(state) : Infinity
            break
          }
          case 'shared':
            answerWithShared(group, result.outcome, Math.min(result.at, wokenAt))
            forgetOtherWork(group)
            break
          case 'kept':
            forgetOtherWork(group)
            answerWithKept(group, result.fingerprint, result.outcome)
        }
      }
    } catch (error) {
      for (const caller of [...group.waiting, ...group.asking]) fail(caller, copyError(error))
    }
    forgetOtherWork(group)
    this.#groups.delete(group.key)
  }

  /** Hands the claim to `leader`. Gives false if it has left or has no room, or if the claim is too old to trust. */
  #grant (group: Group, leader: Caller, token: string, askedAt: number): boolean {
    const { settings, fingerprint, party } = leader.attempt
    const refusal = settings.keep > 0 ? this.#claimContext.shares.refusalOf(party, group.key) : undefined
    if (refusal !== undefined) fail(leader, refusal)
    if (cameTooLate(askedAt, settings.ttl)) {
      const message = `The store took longer than the ttl of ${settings.ttl} ms to confirm a claim`
      fail(leader, retryAfter(RETRY_AFTER_MS, new StoreUnavailable(message)))
    }
    if (leader.group === undefined) return false
    group.state = { name: 'runningHere', fingerprint }
    answer(leader, new Claim(this.#claimContext, group.key, token, leader.attempt, askedAt))
    for (const caller of group.asking) this.#waitOrRefuse(group, caller, fingerprint)
    return true
  }

  /** Notes that `work` holds the ID. Callers who cannot act on this lookup stay in `asking`, and get another. */
  #onRunning (group: Group, work: RunningWork, watching: boolean, askedAt: number): RunningElsewhere {
    if (otherWorkOf(group)?.work.token !== work.token) forgetOtherWork(group)
    const state: RunningElsewhere = { name: 'runningElsewhere', work, watching, wakeUp: otherWorkOf(group)?.wakeUp }
    group.state = state
    for (const caller of group.asking) {
      // A caller may wait only if a wake-up will come. It may be refused only if it arrived before the lookup began.
      const lookupIsEnough = canShare(caller, work.fingerprint) ? watching : caller.arrivedAt <= askedAt
      if (lookupIsEnough) this.#waitOrRefuse(group, caller, work.fingerprint)
    }
    return state
  }

  /** Gives the moment at which the store's wake-up came, or `Infinity` if something else ended the sleep. */
  async #sleep (state: RunningElsewhere): Promise<number> {
    state.wakeUp ??= new Wait(this.#store, { topic: topicOf(state.work.token) })
    return await state.wakeUp.sleep(state.work.lapsesAt + 1) === true ? now() : Infinity
  }

  /** Deals with a duplicate of work that is known to be running, and that has `fingerprint`. */
  #waitOrRefuse (group: Group, caller: Caller, fingerprint: string): void {
    if (!matches(caller, fingerprint)) fail(caller, idReused())
    else if (caller.attempt.share) this.#addWaiter(group, caller)
    else fail(caller, retryAfter(RETRY_AFTER_MS, new Duplicate('The work for this ID is already in progress')))
  }

  #addWaiter (group: Group, caller: Caller): void {
    const { maxWaiters } = caller.attempt.settings
    if (caller.wait === undefined && group.waiting.size >= maxWaiters) {
      const message = `${maxWaiters} duplicates are already waiting for this ID`
      return fail(caller, retryAfter(RETRY_AFTER_MS, new TooManyWaiters(message)))
    }
    group.asking.delete(caller)
    group.waiting.add(caller)
    if (caller.wait === undefined) this.#startWait(caller)
  }

  /** From now on the caller fails when its `wait` is over, its client hangs up or the app closes. */
  #startWait (caller: Caller): void {
    // Closing began while the store was being asked, when there was no wait for it to interrupt.
    if (caller.arrivedWhileOpen && this.#store.lifecycle.closing) return fail(caller, closingError())
    const { settings, client, since = caller.arrivedAt } = caller.attempt
    const limit = settings.wait ?? settings.timeout
    caller.wait = new Wait(this.#store, {
      signal: client?.signal,
      deadline: { at: since + limit, error: () => new Timeout(`The work for this ID did not end within ${limit} ms`) },
      resource: 'claim',
      context: caller.context
    })
    caller.wait.sleep(Infinity).catch((reason: unknown) => fail(caller, reason))
  }

  /**
   * Ends the group whose own claim is decided, so that later callers ask the store. Its waiters go on only after the
   * first try to store the decision: they get the outcome, or start again if there is none.
   */
  #onDecided (key: string, { stored, encode }: Decision): void {
    const waiting = this.#groups.get(key)?.waiting
    this.#groups.delete(key)
    if (waiting === undefined || waiting.size === 0) return
    const outcome = encode?.()
    void stored.then(() => {
      for (const caller of waiting) {
        if (outcome === undefined) this.#join(key, caller)
        else answer(caller, outcome)
      }
    })
  }
}

/** The caller on whose behalf the store is asked. One that has waited goes first. */
function leaderOf ({ waiting, asking }: Group): Caller | undefined {
  return (waiting.size > 0 ? waiting : asking).values().next().value
}

function otherWorkOf ({ state }: Group): RunningElsewhere | undefined {
  return state.name === 'runningElsewhere' ? state : undefined
}

function claimRequest (group: Group, leader: Caller, token: string): ClaimRequest {
  const { fingerprint, settings, olderRecord, party } = leader.attempt
  let watch = group.waiting.size > 0
  let skippable = group.waiting.size === 0
  for (const { attempt } of group.asking) {
    watch ||= attempt.share
    skippable &&= attempt.settings.skipOnError
  }
  const awaitedToken = otherWorkOf(group)?.work.token
  const keep = keepAfterFailure(settings)
  return { token, fingerprint, ttl: settings.ttl, keep, watch, awaitedToken, skippable, olderRecord, party }
}

/** Makes a group that sleeps look at its callers again. */
function endSleep (group: Group): void {
  otherWorkOf(group)?.wakeUp?.wake()
}

/** Leaves the state `runningElsewhere`. Callers that still wait for that work go back to `asking`. */
function forgetOtherWork (group: Group): void {
  if (group.state.name !== 'runningElsewhere') return
  for (const caller of group.waiting) group.asking.add(caller)
  group.waiting.clear()
  group.state.wakeUp?.end()
  group.state = UNKNOWN
}

/** An outcome that is shared but not kept is only for callers that arrived before it was made. */
function answerWithShared (group: Group, outcome: Outcome, madeAt: number): void {
  for (const caller of group.waiting) if (caller.arrivedAt <= madeAt) answer(caller, outcome)
}

function answerWithKept (group: Group, fingerprint: string, outcome: Outcome | undefined): void {
  for (const caller of group.asking) {
    if (!matches(caller, fingerprint)) fail(caller, idReused())
    else if (outcome !== undefined && outcome !== OutcomeKind.timedOut) answer(caller, outcome)
    else fail(caller, new OutcomeUnknown('The work for this ID was started, but how it ended is not known'))
  }
}

/** Whether the caller may be the same request as the one with `fingerprint`. */
function matches ({ attempt }: Caller, fingerprint: string): boolean {
  return mayBeSame(attempt.fingerprint, fingerprint)
}

function canShare (caller: Caller, fingerprint: string): boolean {
  return caller.attempt.share && matches(caller, fingerprint)
}

function answer (caller: Caller, claimOrOutcome: Claim | Outcome): void {
  leave(caller)
  caller.resolve(claimOrOutcome)
}

function fail (caller: Caller, reason: unknown): void {
  leave(caller)
  caller.reject(reason)
}

function leave (caller: Caller): void {
  const { group } = caller
  if (group === undefined) return
  caller.group = undefined
  group.asking.delete(caller)
  if (group.waiting.delete(caller) && group.waiting.size === 0) endSleep(group)
  caller.stopWatchingSignal()
  caller.wait?.end()
}
