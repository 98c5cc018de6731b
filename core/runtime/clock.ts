import { performance } from 'node:perf_hooks'
import { Background } from './background.js'
import { LONGEST_TIMER } from '../common/durations.js'
import { Heap, type Ranked } from './heap.js'

const origin = performance.timeOrigin

/** Monotonic milliseconds, on a scale that matched the wall clock when the process started. */
export function now (): number {
  return origin + performance.now()
}

/** A call at a moment of `now()`. It can be set again and again. */
export class Alarm implements Ranked {
  rank = Infinity
  index = -1

  constructor (private readonly clock: Clock, readonly ring: () => void, readonly keepsAlive: boolean) {}

  /** When it rings, or last rang. */
  get at (): number {
    return this.rank
  }

  /** Moves the alarm to `at`. `Infinity` clears it. */
  set (at: number): this {
    this.clock.move(this, at)
    return this
  }

  clear (): void {
    this.clock.move(this, Infinity)
  }
}

/** Runs any number of alarms off one timer. Alarms that are due together ring in one turn, so their store calls share a batch. */
export class Clock {
  /** The context in which alarms ring, whoever set them. */
  readonly background = new Background()
  readonly #heap = new Heap<Alarm>()
  readonly #onError: (error: unknown) => void
  #timer: NodeJS.Timeout | undefined
  #timerAt = Infinity
  #keepingAlive = 0
  #stopped = false

  constructor (onError: (error: unknown) => void) {
    this.#onError = onError
  }

  /** An alarm that is not set yet. Only one that a caller is waiting for should keep the process alive. */
  alarm (ring: () => void, keepsAlive = false): Alarm {
    return new Alarm(this, ring, keepsAlive)
  }

  /** Clears every alarm for good. */
  stop (): void {
    this.#stopped = true
    while (this.#heap.first !== undefined) this.#remove(this.#heap.first)
    clearTimeout(this.#timer)
  }

  /** For `Alarm` alone. */
  move (alarm: Alarm, at: number): void {
    if (alarm.index !== -1) this.#remove(alarm)
    alarm.rank = at
    if (at === Infinity || this.#stopped) return
    this.#heap.add(alarm)
    if (alarm.keepsAlive && this.#keepingAlive++ === 0) this.#timer?.ref()
    if (at < this.#timerAt) this.#arm(at)
  }

  /** Leaves the timer running: one idle tick is cheaper than re-arming on every release. */
  #remove (alarm: Alarm): void {
    this.#heap.remove(alarm)
    if (alarm.keepsAlive && --this.#keepingAlive === 0) this.#timer?.unref()
  }

  #arm (at: number): void {
    clearTimeout(this.#timer)
    this.#timerAt = at
    const delay = Math.min(Math.max(1, Math.ceil(at - now())), LONGEST_TIMER)
    this.#timer = this.background.run(() => setTimeout(() => this.#tick(), delay))
    if (this.#keepingAlive === 0) this.#timer.unref()
  }

  #tick (): void {
    const time = now()
    for (let due = this.#heap.first; due !== undefined && due.at < time; due = this.#heap.first) {
      this.#remove(due)
      try {
        due.ring()
      } catch (error) {
        this.#onError(error)
      }
    }
    this.#timerAt = Infinity
    if (this.#heap.first !== undefined) this.#arm(this.#heap.first.at)
  }
}
