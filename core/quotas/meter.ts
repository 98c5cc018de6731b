import { StoreUnavailable } from '../common/errors.js'
import { deferred, ignore, onAbort, unlessAborted } from '../common/promises.js'
import { telemetry } from '../common/telemetry.js'
import type { LockBackend } from '../locks/backend.js'
import { type LineSettings, ServiceWaiter, WaitingRoom } from '../locks/locks.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import {
  type BlockEnd, type Change, type Changed, describeNeed, type QuotaBackend, type Seen, type Use, type Verdict
} from './backend.js'
import { blockLeftOf, canEverFit, causeOfRefusal, longestDelay } from './readings.js'
import { Refusals } from './refusals.js'
import { Settlement } from './settlement.js'

/** A quota's operations, and those of the locks that are its two lines. */
export interface QuotaBackends<Budgets extends QuotaBackend = QuotaBackend> {
  budgets: Budgets
  lines: LockBackend
  standby: LockBackend
}

/** A use, and how its caller wants it decided. */
export interface Take extends Use {
  readonly wait: number
  readonly signal: AbortSignal | undefined
  /** For how long a refusal may be repeated without asking the store. */
  readonly cacheRefusals: number
  /** Gets each call that is made to the store for this use. */
  readonly onAsk?: (asking: Promise<Verdict>) => void
}

/** What decides and settles uses. Both the helper and the guard are built on it. */
export interface Counter {
  take (key: string, take: Take): Verdict | Promise<Verdict>
  /** Gives the `Settlement` that corrects the cost of `taken`. A use must have only one. */
  settlementOf (key: string, taken: Verdict): Settlement
}

export type Lift = 'unblock' | 'reset'

export interface MeterSettings {
  lineSettings: () => LineSettings
  /** Whether the budgets are those of guards that only observe. */
  observed: boolean
}

/** Decides and settles uses in one backend. */
export class Meter implements Counter {
  /** Hears of each block that this instance sets or is refused by. */
  onBlock: (key: string, leftMs: number) => void = ignore
  /** Hears of a block that the store may not have got. `endsAt` is on the scale of `now()`. */
  onUnsentBlock: (key: string, endsAt: number) => void = ignore
  /** Hears when the store has done this instance's `unblock` or `reset`. */
  onLift: (how: Lift, key: string) => void = ignore
  readonly #store: Store
  readonly #backend: QuotaBackend
  readonly #room: WaitingRoom
  readonly #settings: MeterSettings
  readonly #refusals = new Refusals()

  constructor (store: Store, { budgets, lines, standby }: QuotaBackends, settings: MeterSettings) {
    this.#store = store
    this.#backend = budgets
    this.#room = new WaitingRoom(store, lines, 'quota', {
      withdraw: (key, tickets) => Promise.all([lines.withdraw(key, tickets), standby.withdraw(key, tickets)])
    })
    this.#settings = settings
  }

  /** Counts the use if it fits, at once or within its `wait`. */
  take (key: string, take: Take): Verdict | Promise<Verdict> {
    const { limits, wait, signal, cacheRefusals } = take
    this.#store.lifecycle.assertUsable()
    signal?.throwIfAborted()
    const repeated = cacheRefusals > 0 ? this.#refusals.repeat(key, take, cacheRefusals, wait) : undefined
    if (repeated !== undefined) {
      telemetry?.quotaRefused(causeOfRefusal(repeated), this.#settings.observed)
      return repeated
    }
    if (wait === 0 || !limits.every(canEverFit)) return this.#takeNow(key, take)
    const taking = this.#takeInLine(key, take)
    telemetry?.asking('quota', taking.then(({ allowed }) => allowed || null))
    return taking
  }

  settlementOf (key: string, taken: Verdict): Settlement {
    return new Settlement(key, taken, this.#store.lifecycle, (changes) => this.settle(key, changes))
  }

  settle (key: string, changes: readonly Change[], patient = false): Promise<Changed> {
    // Even a call that fails may have counted.
    return this.#backend.settle(key, changes, patient).finally(() => this.#refusals.forget(key))
  }

  /** Gives the backend for a read. Throws `CLOSING` once the app has closed. */
  reader (): Pick<QuotaBackend, 'peek' | 'inspect' | 'list'> {
    this.#store.lifecycle.assertUsable()
    return this.#backend
  }

  /** Gives when the key's block ends. This instance knows of the block even if the store cannot be told. */
  async block (key: string, end: BlockEnd): Promise<number> {
    this.#store.lifecycle.assertUsable()
    const endsAt = now() + ('for' in end ? end.for : end.until - Date.now())
    this.onBlock(key, endsAt - now())
    const { until, started } = await this.#backend.block(key, end).catch((error: unknown) => {
      if (error instanceof StoreUnavailable) this.onUnsentBlock(key, endsAt)
      throw error
    }).finally(() => this.#refusals.forget(key))
    // The answer to an earlier take may have said meanwhile that the key has no block.
    this.onBlock(key, endsAt - now())
    if (started) telemetry?.quotaBlocked('block', this.#settings.observed)
    return until
  }

  /** As `block`, if the key is as an operator saw it. A block in doubt is left to that operator, and not sent again. */
  async blockIfSeen (key: string, end: BlockEnd, seen: Seen): Promise<number> {
    this.#store.lifecycle.assertUsable()
    const { until, started } = await this.#backend.block(key, end, seen).finally(() => this.#refusals.forget(key))
    this.onBlock(key, until - Date.now())
    if (started) telemetry?.quotaBlocked('block', this.#settings.observed)
    return until
  }

  /** Ends the key's block. A `reset` closes its windows too. */
  async lift (how: Lift, key: string, seen?: Seen): Promise<boolean> {
    this.#store.lifecycle.assertUsable()
    const found = await this.#backend[how](key, seen).finally(() => this.#refusals.forget(key))
    this.onLift(how, key)
    return found
  }

  async #takeNow (key: string, take: Take): Promise<Verdict> {
    const askedAt = take.cacheRefusals > 0 ? now() : 0
    const { departures } = this.#room
    let leaving = departures.leaving(key)
    let verdict = await this.#ask(key, take)
    // A wait that was aborted in the same pass of the event loop had not begun to leave.
    leaving ??= departures.leaving(key)
    if (!verdict.allowed && leaving !== undefined) {
      // A caller who aborts and asks again must not be refused because of what it has just abandoned.
      await unlessAborted(leaving, take.signal)
      verdict = await this.#ask(key, take)
    }
    if (!verdict.allowed) this.#onRefusal(key, take, verdict, askedAt)
    return verdict
  }

  #ask (key: string, take: Take): Promise<Verdict> {
    const asking = this.#backend.take(key, take)
    take.onAsk?.(asking)
    if (take.signal === undefined) return asking
    const { promise, resolve, reject } = deferred<Verdict>()
    const stopWatching = onAbort(take.signal, (reason) => {
      this.#room.departures.noteLeaving(key, asking.then((verdict) => this.#giveBack(key, verdict), ignore))
      reject(reason)
    })
    asking.finally(stopWatching).then(resolve, reject)
    return promise
  }

  async #takeInLine (key: string, take: Take): Promise<Verdict> {
    let askedAt = 0
    const { ttl, maxWaiters } = this.#settings.lineSettings()
    const terms = { ttl, maxWaiters, owner: describeNeed(take.limits), wait: take.wait, signal: take.signal }
    const waiter = new ServiceWaiter<Verdict>(this.#room, key, terms, {
      ask: (request) => {
        askedAt = now()
        const asking = this.#backend.take(key, take, request)
        take.onAsk?.(asking)
        return asking
      },
      delayOf: longestDelay,
      giveBack: (abandoned) => this.#giveBack(key, abandoned)
    })
    const verdict = await waiter.wait()
    if (!verdict.allowed) this.#onRefusal(key, take, verdict, askedAt)
    return verdict
  }

  #onRefusal (key: string, { cacheRefusals }: Take, verdict: Verdict, askedAt: number): void {
    const { observed } = this.#settings
    telemetry?.quotaRefused(causeOfRefusal(verdict), observed)
    if (verdict.startedBlock === true) telemetry?.quotaBlocked('blockFor', observed)
    if (verdict.blockedUntil !== undefined) this.onBlock(key, blockLeftOf(verdict))
    if (cacheRefusals > 0) this.#refusals.remember(key, verdict, askedAt)
  }

  /** Refunds a use whose caller gave up while the store was deciding. */
  #giveBack (key: string, verdict: Verdict): Promise<void> {
    return this.settlementOf(key, verdict).refund().catch((err: unknown) => {
      this.#store.log.warn({ err, key }, 'fastify-coordination: could not refund a use whose caller had given up')
    })
  }
}
