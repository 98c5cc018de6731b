import { deferred, type Deferred, ignore } from '../common/promises.js'
import type { Alarm } from './clock.js'
import type { Pacer } from './pacing.js'
import type { Runtime } from './runtime.js'
import { now } from './time.js'
import { Wait } from './wait.js'

/** Background work that never overlaps itself. Everyone who asks for a run before that run has begun shares it. */
export class Job<Result = void> {
  readonly #runtime: Runtime
  readonly #work: () => Promise<Result>
  readonly #pacer: Pacer | undefined
  readonly #alarm: Alarm
  /** A job is also `busy` while its run rests or waits for the pacer. */
  #state: 'idle' | 'busy' | 'stopped' = 'idle'
  #dueAt = Infinity
  #restUntil = -Infinity
  /** The result of the next run, if someone waits for it. */
  #next: Deferred<Result> | undefined

  /** Jobs that share a `pacer` do not all start in one pass of the event loop. */
  constructor (runtime: Runtime, work: () => Promise<Result>, pacer?: Pacer) {
    this.#runtime = runtime
    this.#work = work
    this.#pacer = pacer
    this.#alarm = runtime.clock.alarm(() => this.#start())
  }

  /** Whether a run has been asked for and has not begun. */
  get isDue (): boolean {
    return this.#dueAt !== Infinity
  }

  /** Has a run begin by `time`, or as soon after it as the job is free. Nobody hears if that run fails. */
  runBy (time: number): void {
    if (time >= this.#dueAt) return
    this.#dueAt = time
    this.#plan()
  }

  /** Has a run begin as soon as the job is free, and gives its result. So the result is never older than this call. */
  run (): Promise<Result> {
    const next = this.#next ??= deferred()
    this.runBy(-Infinity)
    return next.promise
  }

  /** Puts off the next run until `time`. Call it from the work, to leave room for others. */
  restUntil (time: number): void {
    this.#restUntil = time
  }

  /** Plans no further run. It is only for a job that is driven by `runBy`, since a later `run` would never settle. */
  stop (): void {
    this.#state = 'stopped'
    this.#alarm.clear()
  }

  #plan (): void {
    if (this.#state !== 'idle') return
    if (this.#next === undefined) return void this.#alarm.set(Math.max(this.#dueAt, this.#restUntil))
    this.#state = 'busy'
    this.#alarm.clear()
    void this.#runtime.background.run(() => this.#rest().then(() => this.#start()))
  }

  /** Someone waits for the run after this rest. So unlike an alarm, it keeps the process alive and ends at closing. */
  async #rest (): Promise<void> {
    if (this.#restUntil <= now() || this.#runtime.lifecycle.closing) return
    const wait = new Wait(this.#runtime, {})
    await wait.sleep(this.#restUntil).catch(ignore)
    wait.end()
  }

  #start (): void {
    if (this.#state === 'idle') this.#state = 'busy'
    void (this.#pacer?.run(() => this.#perform()) ?? this.#perform())
  }

  async #perform (): Promise<void> {
    const next = this.#next
    this.#next = undefined
    this.#dueAt = Infinity
    await new Promise<Result>((resolve) => resolve(this.#work())).then(next?.resolve, next?.reject ?? ignore)
    if (this.#state === 'stopped') return
    this.#state = 'idle'
    this.#plan()
  }
}
