import { LONGEST_TIMER } from '../common/durations.js'
import { Background } from './background.js'
import { Heap, type Ranked } from './heap.js'
import { advanceTo, currentTimers, now, runAsOf, timersAreFaked } from './time.js'

/** A call at a moment of `now()`. It can be set again and again. */
export class Alarm implements Ranked {
  rank = Infinity
  index = -1

  constructor (private readonly clock: Clock, readonly ring: () => void, readonly keepsAlive: boolean) {}

  /** When the alarm rings, or last rang. */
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

/** When more real alarms than this are due, the rest ring in the next pass, so that sockets are read meanwhile. */
const MOST_IN_A_PASS = 2000

interface Timer {
  readonly at: number
  readonly handle: NodeJS.Timeout
  /** What `currentTimers()` gave when the timer was set. */
  readonly among: object
}

/** Runs any number of alarms off one timer. Alarms that are due together ring in one pass, and so share a batch. */
export class Clock {
  /** The clocks that wait for a faked timer. */
  static readonly #faked = new Set<Clock>()

  /** The context in which alarms ring, whoever set them. */
  readonly background = new Background()
  readonly #heap = new Heap<Alarm>()
  readonly #onError: (error: unknown) => void
  #timer: Timer | undefined
  #ringing = false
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
    this.#arm()
  }

  /** Only `Alarm` calls this. */
  move (alarm: Alarm, at: number): void {
    if (alarm.index !== -1) this.#remove(alarm)
    alarm.rank = at
    if (at === Infinity || this.#stopped) return
    this.#heap.add(alarm)
    const timer = this.#timer
    if (alarm.keepsAlive && this.#keepingAlive++ === 0) timer?.handle.ref()
    if (!this.#ringing && (timer === undefined || at < timer.at || timer.among !== currentTimers())) this.#arm()
  }

  get #nextAt (): number {
    return this.#heap.first?.at ?? Infinity
  }

  /** Leaves the timer running: one idle tick is cheaper than setting it anew on every release. */
  #remove (alarm: Alarm): void {
    this.#heap.remove(alarm)
    if (alarm.keepsAlive && --this.#keepingAlive === 0) this.#timer?.handle.unref()
  }

  /** Sets the timer for the first alarm, if there is one. */
  #arm (): void {
    const old = this.#timer
    // Fake timers that have been reset could take the old handle for that of a newer timer.
    if (old?.among === currentTimers()) clearTimeout(old.handle)
    else old?.handle.unref()
    this.#timer = undefined
    Clock.#faked.delete(this)
    const next = this.#nextAt
    if (next === Infinity) return

    const time = now()
    const delay = Math.min(Math.max(1, Math.ceil(next - time)), LONGEST_TIMER)
    const handle = this.background.run(() => setTimeout(() => this.#onTimer(timer), delay))
    const timer = this.#timer = { at: Math.min(next, time + delay), handle, among: currentTimers() }
    if (this.#keepingAlive === 0) handle.unref()
    if (timersAreFaked()) Clock.#faked.add(this)
  }

  #onTimer (timer: Timer): void {
    if (timer !== this.#timer) return
    this.#timer = undefined
    if (timersAreFaked() && timer.among === currentTimers()) return Clock.#catchUp(timer.at)
    this.#ringing = true
    this.#ringUntil(now(), MOST_IN_A_PASS)
    this.#ringing = false
    this.#arm()
  }

  #ringUntil (time: number, most = Infinity): void {
    for (let rung = 0; rung < most; rung++) {
      const due = this.#heap.first
      if (due === undefined || due.at > time) return
      this.#remove(due)
      try {
        due.ring()
      } catch (error) {
        this.#onError(error)
      }
    }
  }

  /**
   * A test can advance its timers by an hour in one step. The alarms of all clocks then ring in order, each at its own
   * time, so that a lease is renewed on the way and does not take the step for a frozen process.
   */
  static #catchUp (firedAt: number): void {
    advanceTo(firedAt)
    const end = now()
    for (let time = -Infinity; Clock.#faked.size > 0;) {
      const clock = [...Clock.#faked].reduce((one, other) => other.#nextAt < one.#nextAt ? other : one)
      if (clock.#nextAt > end) break
      time = Math.max(time, Math.ceil(clock.#nextAt))
      clock.#ringing = true
      runAsOf(time, () => clock.background.run(() => clock.#ringUntil(time)))
      clock.#ringing = false
    }
    for (const clock of [...Clock.#faked]) clock.#arm()
  }
}
