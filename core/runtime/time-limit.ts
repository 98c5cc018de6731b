import { performance } from 'node:perf_hooks'
import { clearInterval, setInterval } from 'node:timers'
import { nextPass, unlessAborted } from '../common/promises.js'

const TICK_MS = 50

/** A tick that is later than this was held up by this process, which is not the server's fault. */
const LONGEST_TICK_MS = 250

/**
 * Limits how long a server may take over something. A plain timer would blame it when this process has stood still.
 * This one leaves out such time. Before it runs out, it also lets Node read what the server has sent meanwhile.
 */
export class TimeLimit {
  readonly #controller = new AbortController()
  /** Aborts when the time has run out, or at `end`. */
  readonly signal: AbortSignal = this.#controller.signal
  readonly #ticks: NodeJS.Timeout

  constructor (ms: number, timedOut = (): Error => new Error(`no answer within ${ms} ms`)) {
    let left = ms
    let last = performance.now()
    this.#ticks = setInterval(() => {
      const time = performance.now()
      left -= Math.min(time - last, LONGEST_TICK_MS)
      last = time
      if (left <= 0) void nextPass().then(() => this.end(timedOut()))
    }, TICK_MS).unref()
  }

  end (reason?: Error): void {
    clearInterval(this.#ticks)
    this.#controller.abort(reason ?? null)
  }
}

/** Settles as `answer` does, or rejects once the server has had `ms` for it. */
export function within<T> (ms: number, answer: Promise<T>, timedOut?: () => Error): Promise<T> {
  const limit = new TimeLimit(ms, timedOut)
  return unlessAborted(answer, limit.signal).finally(() => limit.end())
}
