import { Bag } from '../common/bag.js'
import { backOff } from './back-off.js'
import type { Alarm, Clock } from './clock.js'
import { now } from './time.js'

const FIRST_PAUSE_MS = 250
const LONGEST_PAUSE_MS = 2000

/** However many clean-ups have failed, only this many are tried again in one round. */
const RETRIES_IN_A_ROUND = 256
const ROUND_MS = 100

interface CleanUp {
  readonly attempt: () => Promise<unknown>
  readonly until: number
  failures: number
}

/** Runs what nobody waits for but must not be lost, such as a release, and tries again while the store is away. */
export class CleanUps {
  readonly #clock: Clock
  readonly #running = new Bag<Promise<void>>()
  readonly #pausing = new Map<CleanUp, Alarm>()
  /** The clean-ups whose pause is over, and that wait for a round with room. */
  readonly #due = new Set<CleanUp>()
  readonly #nextRound: Alarm
  #round = { endsAt: 0, retries: 0 }

  constructor (clock: Clock) {
    this.#clock = clock
    this.#nextRound = clock.alarm(() => this.#retryDue())
  }

  /** Tries for up to `forMs`, one try at a time. Resolves after the first, and never rejects. */
  start (attempt: () => Promise<unknown>, forMs: number): Promise<void> {
    return this.#try({ attempt, until: now() + forMs, failures: 0 })
  }

  /** Tries every waiting clean-up at once. Closing calls this. */
  hurry (): Promise<unknown> {
    const waiting = [...this.#due, ...this.#pausing.keys()]
    for (const alarm of this.#pausing.values()) alarm.clear()
    this.#pausing.clear()
    this.#due.clear()
    return this.#clock.background.run(() => Promise.all(waiting.map((cleanUp) => this.#try(cleanUp))))
  }

  /** Resolves once the tries that are under way have ended. */
  settled (): Promise<unknown> {
    return Promise.all(this.#running.list())
  }

  #try (cleanUp: CleanUp): Promise<void> {
    const startedAt = now()
    const running: Promise<void> = cleanUp.attempt().then(() => void this.#running.delete(running), () => {
      this.#running.delete(running)
      this.#pause(cleanUp, startedAt)
    })
    this.#running.add(running)
    return running
  }

  /** A try that ran into a time-out has already waited, so the time that it took counts towards the pause. */
  #pause (cleanUp: CleanUp, startedAt: number): void {
    const time = now()
    if (time >= cleanUp.until) return
    const backedOff = startedAt + backOff(cleanUp.failures++, FIRST_PAUSE_MS, LONGEST_PAUSE_MS)
    const alarm = this.#clock.alarm(() => {
      this.#pausing.delete(cleanUp)
      this.#due.add(cleanUp)
      this.#retryDue()
    })
    this.#pausing.set(cleanUp, alarm.set(Math.max(backedOff, time + backOff(0, FIRST_PAUSE_MS, FIRST_PAUSE_MS))))
  }

  #retryDue (): void {
    const time = now()
    if (time >= this.#round.endsAt) this.#round = { endsAt: time + ROUND_MS, retries: 0 }
    for (const cleanUp of this.#due) {
      if (this.#round.retries === RETRIES_IN_A_ROUND) return void this.#nextRound.set(this.#round.endsAt)
      this.#due.delete(cleanUp)
      if (time >= cleanUp.until + LONGEST_PAUSE_MS) continue
      this.#round.retries++
      void this.#try(cleanUp)
    }
  }
}
