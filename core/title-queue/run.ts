import { describe, Timeout } from '../common/errors.js'
import { ignore } from '../common/promises.js'
import { checkedController } from '../common/signals.js'
import { closingError, type Interruptible } from '../runtime/lifecycle.js'
import { type Prolonged, type Renewable, Renewal } from '../runtime/renewal.js'
import { now } from '../runtime/time.js'
import { Wait } from '../runtime/wait.js'
import type { Store } from '../store/store.js'
import type { LineSnapshot, ReleaseOptions, TurnName } from './backend.js'
import type { Dispatcher } from './dispatcher.js'
import { ownerOf } from './input/who.js'
import type { WaitSettings } from './options.js'
import { isInLine, turnEnded, type TurnSnapshot, turnSnapshotOf } from './status.js'
import type { NoTurnStatus, TitleHold, TurnReleaseResult } from './types.js'
import type { RequestWatcher } from './watching/watchers.js'

/** How long to keep trying to end a turn while the store is away. */
const RETRY_RELEASE_MS = 600_000

/** One call of `titleQueue.run`: a turn from its request to its release. */
export class TurnRun implements Interruptible, Renewable {
  readonly #store: Store
  readonly #dispatcher: Dispatcher
  readonly #name: TurnName
  #madeController: AbortController | undefined
  /** This renewal watches the end of the hold, from the grant on. */
  #renewal: Renewal | undefined
  /** This renewal keeps checking, for a holder who has to. */
  #checks: Renewal | undefined
  #unit: string | undefined
  #serial: string | undefined
  #fence: number | undefined
  /** This is set if this instance has given the hold up by its own clock. */
  #lapsed: 'expired' | 'idle' | undefined
  #interrupted = false
  #releasing = false

  constructor (dispatcher: Dispatcher, name: TurnName) {
    this.#store = dispatcher.store
    this.#dispatcher = dispatcher
    this.#name = name
  }

  /** Makes the request, waits for the grant, calls `fn` and releases. In a crowd, it first waits to be let in. */
  static perform<T> (
    dispatcher: Dispatcher, name: TurnName,
    request: () => Promise<TurnSnapshot>, fn: (hold: TitleHold) => T | Promise<T>, settings: WaitSettings
  ): Promise<T> {
    const until = now() + settings.wait
    const wasClosing = dispatcher.store.lifecycle.closing
    return dispatcher.admit(() => {
      if (settings.signal?.aborted === true) return Promise.reject(settings.signal.reason)
      if (dispatcher.store.lifecycle.closing && !wasClosing) return Promise.reject(closingError())
      return new TurnRun(dispatcher, name).#perform(request, fn, settings, until)
    }, true)
  }

  async #perform<T> (
    request: () => Promise<TurnSnapshot>, fn: (hold: TitleHold) => T | Promise<T>, settings: WaitSettings, until: number
  ): Promise<T> {
    const wait = new Wait(this.#store, { signal: settings.signal, resource: 'title' })
    const watcher = this.#dispatcher.watchers.addAfter(request, this.#name, (snapshot) => {
      this.#onSnapshot(snapshot)
      if (!isInLine(snapshot) || this.#madeController?.signal.aborted === true) wait.wake()
    })
    try {
      const fence = await this.#waitForGrant(wait, watcher, until, settings)
      return await this.#hold(fence, fn)
    } finally {
      watcher.close()
      this.#stopTimers()
    }
  }

  /** The work outlasted `closeTimeout`. It may still be using the title, so the hold is left to run out. */
  interrupt (reason: Error): void {
    this.#interrupted = true
    this.#checks?.stop()
    this.#controller.abort(reason)
  }

  /** A hold is never renewed. Only `titleQueue.extend` makes it longer, and the next snapshot shows that. */
  prolong (): boolean {
    return false
  }

  /** The hold has run out by this instance's clock. */
  onLoss (): Error {
    return this.#end(this.#lapsed ??= 'expired')
  }

  /**
   * The controller is made on first use, so that a run which waits is small. Reading `reason` makes the renewal look at
   * the clock, so the signal is right even if the process stood still.
   */
  get #controller (): AbortController {
    return this.#madeController ??= checkedController(() => this.#renewal?.reason ?? this.#checks?.reason)
  }

  /** Gives the fence, or leaves the line and rejects. */
  async #waitForGrant (wait: Wait, watcher: RequestWatcher, until: number, settings: WaitSettings): Promise<number> {
    try {
      try {
        await wait.during(watcher.started)
        await wait.sleep(until)
      } finally {
        // A run that the store has refused is not paced, or a crowd's callers would learn of that seconds late.
        if (!watcher.refused) await this.#pace()
      }
      settings.signal?.throwIfAborted()
      this.#controller.signal.throwIfAborted()
      if (this.#fence !== undefined) return this.#fence
      throw new Timeout(`Title ${describe(this.#name.titleId)} was not granted within ${settings.wait} ms`)
    } catch (error) {
      // The caller does not wait for a store that may be silent, nor for a request that is still on its way.
      if (this.#serial === undefined) watcher.started.then(() => this.#release(), ignore)
      else void this.#release()
      throw error
    } finally {
      wait.end()
    }
  }

  /** One abort, time-out or closing can end the waits of a whole crowd, and in memory each grant leads to the next. */
  #pace (): Promise<void> {
    const { exitPacer } = this.#dispatcher
    const { busy } = exitPacer
    const left = exitPacer.run(async () => {})
    return busy ? this.#store.lifecycle.during(left) : left
  }

  async #hold<T> (fence: number, fn: (hold: TitleHold) => T | Promise<T>): Promise<T> {
    const { lifecycle } = this.#store
    const { signal } = this.#controller
    const hold = { fence, signal, ...this.#unit !== undefined && { unit: this.#unit } }
    lifecycle.beginWork(this)
    try {
      const [outcome] = await Promise.allSettled([(async () => fn(hold))()])
      const endedDuringWork = signal.aborted
      if (!this.#interrupted && await this.#release() === 'none' && !endedDuringWork) await this.#askWhyEnded()
      if (signal.aborted) {
        const error: Error = signal.reason
        if (outcome.status === 'rejected' && outcome.reason !== error) error.cause = outcome.reason
        throw error
      }
      if (outcome.status === 'rejected') throw outcome.reason
      return outcome.value
    } finally {
      lifecycle.endWork(this)
    }
  }

  #onSnapshot ({ turn, title, askedAt }: TurnSnapshot): void {
    if (this.#releasing) return
    if (turn.stage === 'none') return void this.#end(turn.reason)
    this.#serial ??= turn.serial
    // The user has a newer turn, so this one has ended.
    if (turn.serial !== this.#serial) return void this.#end(this.#fence === undefined ? 'cancelled' : 'released')
    if (turn.stage !== 'granted') return
    this.#fence = Number(turn.fence)
    this.#renewal?.stop()
    const settings = { ttl: turn.expiresAt - title.now, renew: false, maxHold: Infinity }
    this.#renewal = new Renewal(this.#store.clock, this, settings, askedAt)
    this.#unit = turn.unit
    const { idle } = turn
    if (idle === undefined) return
    // After an outage the store may allow longer than one time-out, which is not counted on.
    const since = askedAt + Math.min(0, idle.at - title.now - idle.timeout)
    this.#checks ??= this.#keepChecking(idle.timeout, since)
  }

  /** A check is answered with the turn as it stands, so one that finds it ended gives the reason. */
  #keepChecking (ttl: number, since: number): Renewal {
    const { backend } = this.#dispatcher
    const prolong = (): Prolonged => {
      const askedAt = now()
      const onAnswer = (line: LineSnapshot): boolean => {
        this.#onSnapshot(turnSnapshotOf(line, 0, askedAt))
        return !this.#controller.signal.aborted
      }
      const answer = backend.keepHold(this.#name)
      return answer instanceof Promise ? answer.then(onAnswer) : onAnswer(answer)
    }
    const onLoss = (): Error => this.#end(this.#lapsed ??= 'idle')
    return new Renewal(this.#store.clock, { prolong, onLoss }, { ttl, renew: true, maxHold: Infinity }, since)
  }

  #stopTimers (): void {
    this.#renewal?.stop()
    this.#checks?.stop()
  }

  /** Aborts the signal with `TURN_ENDED`, and gives that error. */
  #end (reason: NoTurnStatus['reason']): Error {
    const error = turnEnded(reason)
    this.#store.background.run(() => this.#controller.abort(error))
    return error
  }

  /** Asks the store why the turn ended before its release, since the news of that has not arrived. */
  async #askWhyEnded (): Promise<void> {
    const turn = await this.#dispatcher.look(this.#name).then((snapshot) => snapshot.turn, ignore)
    this.#end(turn?.stage === 'none' ? turn.reason : 'released')
  }

  /** Gives the store's answer to the first try, if there was one. Further tries go on in the background. */
  async #release (): Promise<TurnReleaseResult | undefined> {
    const options: ReleaseOptions = { serial: this.#serial, reason: this.#lapsed, stopped: true }
    let result: TurnReleaseResult | undefined
    this.#releasing = true
    this.#stopTimers()
    await this.#store.retryInBackground(async () => {
      result = await this.#dispatcher.backend.release(this.#name, options)
    }, RETRY_RELEASE_MS)
    if (result === undefined) {
      const details = { titleId: this.#name.titleId, ...ownerOf(this.#name.who) }
      this.#store.log.warn(details, 'fastify-coordination: a turn could not be ended yet')
    }
    return result
  }
}
