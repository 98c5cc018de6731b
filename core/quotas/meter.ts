import { deferred, ignore, onAbort, unlessAborted } from '../common/promises.js'
import { telemetry } from '../common/telemetry.js'
import type { LockBackend } from '../locks/backend.js'
import { type LineSettings, ServiceWaiter, WaitingRoom } from '../locks/locks.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import type { QuotaBackend, Use, Verdict } from './backend.js'
import { canEverFit, longestDelay } from './readings.js'
import { Refusals } from './refusals.js'
import { Settlement } from './settlement.js'

/** A quota's operations, and those of the locks that are its lines. */
export interface QuotaBackends {
  budgets: QuotaBackend
  lines: LockBackend
}

/** A use, and how its caller wants it decided. */
export interface Take extends Use {
  readonly wait: number
  readonly signal: AbortSignal | undefined
  /** For how long a refusal may be repeated without asking the store. */
  readonly cacheRefusals: number
}

/** Decides and settles uses. Both the helper and the guard are built on it. */
export class Meter {
  readonly #store: Store
  readonly #backend: QuotaBackend
  readonly #room: WaitingRoom
  readonly #lineSettings: () => LineSettings
  readonly #refusals = new Refusals()

  constructor (store: Store, { budgets, lines }: QuotaBackends, lineSettings: () => LineSettings) {
    this.#store = store
    this.#backend = budgets
    this.#room = new WaitingRoom(store, lines, 'quota')
    this.#lineSettings = lineSettings
  }

  /** Counts the use if it fits, at once or within its `wait`. */
  take (key: string, take: Take): Verdict | Promise<Verdict> {
    const { limits, wait, signal, cacheRefusals } = take
    this.#store.lifecycle.assertUsable()
    signal?.throwIfAborted()
    const repeated = cacheRefusals > 0 ? this.#refusals.repeat(key, limits, cacheRefusals, wait) : undefined
    if (repeated !== undefined) {
      telemetry?.quotaRefused()
      return repeated
    }
    return wait > 0 && limits.every(canEverFit) ? this.#takeInLine(key, take) : this.#takeNow(key, take)
  }

  /** Gives the `Settlement` that corrects the cost of `taken`. A use must have only one. */
  settlementOf (key: string, taken: Verdict): Settlement {
    return new Settlement(key, taken, this.#store.lifecycle, (changes) => {
      // Even a call that fails may have counted.
      return this.#backend.settle(key, changes).finally(() => this.#refusals.forget(key))
    })
  }

  /** Gives the backend for a read. Throws `CLOSING` once the app has closed. */
  reader (): Pick<QuotaBackend, 'peek' | 'inspect' | 'list'> {
    this.#store.lifecycle.assertUsable()
    return this.#backend
  }

  async reset (key: string): Promise<boolean> {
    this.#store.lifecycle.assertUsable()
    return await this.#backend.reset(key).finally(() => this.#refusals.forget(key))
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
    const terms = { ...this.#lineSettings(), wait: take.wait, signal: take.signal }
    const waiter = new ServiceWaiter<Verdict>(this.#room, key, terms, {
      ask: (request) => {
        askedAt = now()
        return this.#backend.take(key, take, request)
      },
      delayOf: longestDelay,
      giveBack: (abandoned) => this.#giveBack(key, abandoned)
    })
    const verdict = await waiter.wait()
    if (!verdict.allowed) this.#onRefusal(key, take, verdict, askedAt)
    return verdict
  }

  #onRefusal (key: string, { cacheRefusals }: Take, verdict: Verdict, askedAt: number): void {
    telemetry?.quotaRefused()
    if (cacheRefusals > 0) this.#refusals.remember(key, verdict, askedAt)
  }

  /** Refunds a use whose caller gave up while the store was deciding. */
  #giveBack (key: string, verdict: Verdict): Promise<void> {
    return this.settlementOf(key, verdict).refund().catch((err: unknown) => {
      this.#store.log.warn({ err, key }, 'fastify-coordination: could not refund a use whose caller had given up')
    })
  }
}
