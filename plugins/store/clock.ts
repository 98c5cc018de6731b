import { performance } from 'node:perf_hooks'

const origin = performance.timeOrigin
const LONGEST_TIMER = 2 ** 31 - 1

/** Monotonic milliseconds, on a scale that matched the wall clock when the process started. */
export function now (): number {
  return origin + performance.now()
}

/** A call at a moment of `now()`. It can be set again and again. */
export class Alarm {
  at = Infinity
  /** The place in the clock's heap; -1 while not set. */
  index = -1

  constructor (private readonly clock: Clock, readonly ring: () => void, readonly keepsAlive: boolean) {}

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
  readonly #heap: Alarm[] = []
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
    for (const alarm of this.#heap.splice(0)) alarm.index = -1
    clearTimeout(this.#timer)
  }

  /** For `Alarm` alone. */
  move (alarm: Alarm, at: number): void {
    if (alarm.index !== -1) this.#remove(alarm)
    alarm.at = at
    if (at === Infinity || this.#stopped) return
    this.#sift(alarm, this.#heap.push(alarm) - 1)
    if (alarm.keepsAlive && this.#keepingAlive++ === 0) this.#timer?.ref()
    if (at < this.#timerAt) this.#arm(at)
  }

  /** Leaves the timer running: one idle tick is cheaper than re-arming on every release. */
  #remove (alarm: Alarm): void {
    const last = this.#heap.pop()
    if (last !== undefined && last !== alarm) this.#sift(last, alarm.index)
    alarm.index = -1
    if (alarm.keepsAlive && --this.#keepingAlive === 0) this.#timer?.unref()
  }

  /** Puts `alarm` where it belongs in the heap, starting from the free place `index`. */
  #sift (alarm: Alarm, index: number): void {
    const heap = this.#heap
    for (;;) {
      let other = index > 0 ? heap[(index - 1) >> 1] : undefined
      if (other === undefined || other.at <= alarm.at) {
        const left = heap[2 * index + 1]
        const right = heap[2 * index + 2]
        other = left !== undefined && right !== undefined && right.at < left.at ? right : left
        if (other === undefined || other.at >= alarm.at) break
      }
      const freed = other.index
      heap[other.index = index] = other
      index = freed
    }
    heap[alarm.index = index] = alarm
  }

  #arm (at: number): void {
    clearTimeout(this.#timer)
    this.#timerAt = at
    this.#timer = setTimeout(() => this.#tick(), Math.min(Math.max(1, Math.ceil(at - now())), LONGEST_TIMER))
    if (this.#keepingAlive === 0) this.#timer.unref()
  }

  #tick (): void {
    const time = now()
    for (let due = this.#heap[0]; due !== undefined && due.at < time; due = this.#heap[0]) {
      this.#remove(due)
      try {
        due.ring()
      } catch (error) {
        this.#onError(error)
      }
    }
    this.#timerAt = Infinity
    if (this.#heap[0] !== undefined) this.#arm(this.#heap[0].at)
  }
}
