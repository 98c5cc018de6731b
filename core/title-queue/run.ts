import { afterWork, describe, Timeout } from '../common/errors.js'
import { ignore } from '../common/promises.js'
import { checkedController } from '../common/signals.js'
import type { Alarm } from '../runtime/clock.js'
import { now } from '../runtime/time.js'
import type { Interruptible } from '../runtime/lifecycle.js'
import { safetyMargin } from '../runtime/renewal.js'
import type { Store } from '../store/store.js'
import { Wait } from '../runtime/wait.js'
import type { TurnName } from './backend.js'
import type { Driver } from './driver.js'
import type { WaitSettings } from './options.js'
import { isInLine, type Sighting, turnEnded } from './status.js'
import type { NoTurnStatus, TitleHold, TurnReleaseResult } from './types.js'
import { look } from './waits.js'

/** How long to keep trying to end a turn while the store is away. */
const INSIST_MS = 600_000

/** One call of `titleQueue.run`: a turn from its request to its release. */
export class TurnRun implements Interruptible {
  readonly #store: Store
  readonly #driver: Driver
  readonly #name: TurnName
  readonly #controller = checkedController(() => this.#checkClock())
  readonly #expiry: Alarm
  #ticket: string | undefined
  #fence: number | undefined
  #expired = false
  #interrupted = false
  #releasing = false

  constructor (store: Store, driver: Driver, name: TurnName) {
    this.#store = store
    this.#driver = driver
    this.#name = name
    this.#expiry = store.clock.alarm(() => this.#expire())
  }

  async perform<T> (request: () => Promise<Sighting>, fn: (hold: TitleHold) => T | Promise<T>, { wait: waitMs, signal }: WaitSettings): Promise<T> {
    const until = now() + waitMs
    const wait = new Wait(this.#store, { signal, resource: 'title' })
    const watcher = this.#driver.watchers.add(this.#name, (sighting) => {
      this.#see(sighting)
      if (!isInLine(sighting) || this.#controller.signal.aborted) wait.wake()
    })
    const requested = watcher.start(request())
    try {
      const fence = await this.#granted(wait, requested, until, waitMs).catch((error: unknown) => {
        // The caller does not wait for a store that may be silent, nor for a request that is still on its way.
        if (this.#ticket === undefined) requested.then(() => this.#release(), ignore)
        else void this.#release()
        throw error
      }).finally(() => wait.end())
      return await this.#hold(fence, fn)
    } finally {
      watcher.close()
      this.#expiry.clear()
    }
  }

  /** The work outlasted `closeTimeout`. It may still be using the title, so the hold is left to run out. */
  interrupt (reason: Error): void {
    this.#interrupted = true
    this.#controller.abort(reason)
  }

  async #granted (wait: Wait, requested: Promise<void>, until: number, waitMs: number): Promise<number> {
    await wait.during(requested)
    await wait.sleep(until)
    this.#checkClock()
    this.#controller.signal.throwIfAborted()
    if (this.#fence === undefined) throw new Timeout(`Title ${describe(this.#name.titleId)} was not granted within ${waitMs} ms`)
    return this.#fence
  }

  async #hold<T> (fence: number, fn: (hold: TitleHold) => T | Promise<T>): Promise<T> {
    const { lifecycle } = this.#store
    const { signal } = this.#controller
    lifecycle.beginWork(this)
    try {
      const [outcome] = await Promise.allSettled([(async () => fn({ fence, signal }))()])
      this.#checkClock()
      if (!this.#interrupted && await this.#release() === 'none' && !signal.aborted) await this.#learnReason()
      if (signal.aborted) {
        const error: Error = signal.reason
        if (outcome.status === 'rejected' && outcome.reason !== error) error.cause = outcome.reason
        throw afterWork(error)
      }
      if (outcome.status === 'rejected') throw outcome.reason
      return outcome.value
    } finally {
      lifecycle.endWork(this)
    }
  }

  #see ({ turn, scene, askedAt }: Sighting): void {
    if (this.#releasing) return
    if (turn.stage === 'none') return this.#end(turn.reason)
    this.#ticket ??= turn.ticket
    if (turn.ticket !== this.#ticket) return this.#end(this.#fence === undefined ? 'cancelled' : 'released')
    if (turn.stage !== 'granted') return
    this.#fence = Number(turn.fence)
    // Counted from before the store was asked, so that the holder gives up first even when the store is silent.
    const remaining = turn.expiresAt - scene.now
    this.#expiry.set(askedAt + remaining - safetyMargin(remaining))
  }

  /** The alarm is late if the process stood still. */
  #checkClock (): void {
    if (now() >= this.#expiry.at) this.#expire()
  }

  #expire (): void {
    this.#expired = true
    this.#end('expired')
  }

  #end (reason: NoTurnStatus['reason']): void {
    this.#store.background.run(() => this.#controller.abort(turnEnded(reason)))
  }

  /** The turn ended before its release, and the news has not arrived. */
  async #learnReason (): Promise<void> {
    const turn = await look(this.#driver, this.#name).then((sighting) => sighting.turn, ignore)
    this.#end(turn?.stage === 'none' ? turn.reason : 'released')
  }

  /** Gives the store's answer to the first try, if there was one. */
  async #release (): Promise<TurnReleaseResult | undefined> {
    const terms = { ticket: this.#ticket, reason: this.#expired ? 'expired' as const : undefined }
    let result: TurnReleaseResult | undefined
    this.#releasing = true
    this.#expiry.clear()
    await this.#store.retryInBackground(async () => { result = await this.#driver.backend.release(this.#name, terms) }, INSIST_MS)
    if (result === undefined) this.#store.log.warn(this.#name, 'fastify-coordination: a turn could not be ended yet')
    return result
  }
}
