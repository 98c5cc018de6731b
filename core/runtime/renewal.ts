import { checkedController } from '../common/signals.js'
import type { Background } from './background.js'
import type { Alarm, Clock } from './clock.js'
import { now } from './time.js'

/** Why something held can no longer be trusted. */
export type Loss = 'lapsed' | 'gone' | 'maxHold'

/**
 * The result of a renewal. The memory store gives it at once, so that renewals keep up with a test that advances its
 * timers in one step.
 */
export type Prolonged = boolean | Promise<boolean>

/** Something that the store holds for a limited time. */
export interface Renewable {
  /**
   * Makes the subject last at least `ttl` from now. Gives `false` if the store no longer has it, and never takes it
   * anew. An answer that takes longer than `timeLeft` comes too late.
   */
  prolong (ttl: number, timeLeft: number): Prolonged
  /** The renewal calls this once, when the subject is lost. It gives the reason for the signal. */
  onLoss (loss: Loss): Error
}

export interface RenewalSettings {
  ttl: number
  renew: boolean
  maxHold: number
}

/** How much earlier than the store a holder gives up, to allow for clock drift and a late timer. */
export function safetyMargin (ttl: number): number {
  return Math.min(ttl / 10, 10 + ttl / 100)
}

/** Whether a grant whose `ttl` counts from `since` is already too old to be trusted. */
export function cameTooLate (since: number, ttl: number): boolean {
  return now() - since >= ttl - safetyMargin(ttl)
}

/** When to renew: at most a third of `ttl` after `since`, and rounded down so that many renewals share a batch. */
export function renewalTime (since: number, ttl: number): number {
  const step = ttl / 9
  return Math.floor((since + ttl / 3) / step) * step
}

/**
 * The one way to keep something alive in the store and to learn that it was lost. Time is monotonic and counted from
 * before each request was sent, so the holder gives up before the store does. Renewals never overlap.
 */
export class Renewal {
  readonly #subject: Renewable
  readonly #settings: RenewalSettings
  readonly #background: Background
  readonly #alarm: Alarm
  #endsAt: number
  #lapsesAt: number
  #trustedUntil: number
  #renewAt: number
  #controller: AbortController | undefined
  #reason: Error | undefined
  #lingering = false
  #stopped = false

  /** `since` is a moment of `now()` no later than the one from which the store counts `ttl`. */
  constructor (clock: Clock, subject: Renewable, settings: RenewalSettings, since: number) {
    this.#subject = subject
    this.#settings = settings
    this.#background = clock.background
    this.#endsAt = since + settings.maxHold
    this.#lapsesAt = since + settings.ttl
    this.#trustedUntil = this.#lapsesAt - safetyMargin(settings.ttl)
    this.#renewAt = settings.renew ? renewalTime(since, settings.ttl) : Infinity
    this.#alarm = clock.alarm(() => this.#tick())
    this.#schedule()
  }

  /** When the store lets go at the earliest, on the scale of `now()`. */
  get lapsesAt (): number {
    return this.#lapsesAt
  }

  /** Why the subject was lost, if it was. This reads the clock, so it is right even before a late timer has fired. */
  get reason (): Error | undefined {
    if (!this.#stopped) {
      const time = now()
      if (time >= this.#endsAt) this.lose('maxHold')
      else if (time >= this.#trustedUntil) this.lose('lapsed')
    }
    return this.#reason
  }

  /** The signal is made on first use, since most holders never look at it. */
  get signal (): AbortSignal {
    return this.#ownController.signal
  }

  /** Prolongs the subject now. Gives `false` if it is lost or stopped, and rejects if the store does not answer. */
  async extend (ttl: number): Promise<boolean> {
    if (!this.active) return false
    const since = now()
    return this.#onProlonged(await this.#subject.prolong(ttl, this.#trustedUntil - since), since, ttl)
  }

  #onProlonged (held: boolean, since: number, ttl: number): boolean {
    if (!held) this.lose('gone')
    if (!this.active) return false
    this.#lapsesAt = Math.max(this.#lapsesAt, since + ttl)
    this.#trustedUntil = Math.max(this.#trustedUntil, since + ttl - safetyMargin(ttl))
    this.#schedule()
    return true
  }

  /** Tells the subject of the loss and aborts the signal, unless the renewal has stopped. */
  lose (loss: Loss): void {
    if (this.#lingering) this.stop()
    else if (!this.#stopped) this.abort(this.#subject.onLoss(loss))
  }

  /** Aborts the signal with `reason` and stops renewing, which leaves the store to let it lapse. */
  interrupt (reason: Error): void {
    if (this.#lingering) this.stop()
    else if (!this.#stopped) this.abort(reason)
  }

  /** Aborts the signal as `interrupt` does, but also after `stop`. */
  abort (reason: Error): void {
    this.stop()
    this.#reason = reason
    if (this.#controller !== undefined) this.#signalAbort(this.#controller, reason)
  }

  /** Aborts the signal but goes on renewing, so that the work can wind down while still protected. */
  askToStop (reason: Error): void {
    this.#signalAbort(this.#ownController, reason)
  }

  /** Stops telling the holder of any loss, as `stop` does, but goes on renewing for up to `forMs`. */
  linger (forMs: number): void {
    this.#lingering = true
    this.#endsAt = now() + forMs
  }

  /** Stops renewing and watching. The signal stays as it is. */
  stop (): void {
    this.#stopped = true
    this.#alarm.clear()
  }

  /** Listeners run in the background, since anyone's call can be what finds the loss. */
  #signalAbort (controller: AbortController, reason: Error): void {
    this.#background.run(() => controller.abort(reason))
  }

  get #ownController (): AbortController {
    const reason = this.reason
    this.#controller ??= checkedController(() => this.reason)
    if (reason !== undefined) this.#controller.abort(reason)
    return this.#controller
  }

  /** Whether the subject is neither lost nor given up. */
  get active (): boolean {
    return this.reason === undefined && !this.#stopped
  }

  #schedule (): void {
    if (!this.#stopped) this.#alarm.set(Math.min(this.#renewAt, this.#trustedUntil, this.#endsAt))
  }

  #tick (): void {
    if (!this.active) return
    const { ttl } = this.#settings
    const since = now()
    const again = (at: number): void => {
      this.#renewAt = at
      this.#schedule()
    }
    again(Infinity)
    const onAnswer = (held: boolean): void => {
      this.#onProlonged(held, since, ttl)
      again(renewalTime(since, ttl))
    }
    const answer = this.#subject.prolong(ttl, this.#trustedUntil - since)
    if (typeof answer === 'boolean') onAnswer(answer)
    else answer.then(onAnswer, () => again(now() + Math.min(ttl / 10, 1000)))
  }
}
