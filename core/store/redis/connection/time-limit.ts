import { performance } from 'node:perf_hooks'
import { clearInterval, setInterval } from 'node:timers'
import { nextPass, unlessAborted } from '../../../common/promises.js'

const TICK_MS = 50

/** A tick that is later than this was held up by this process, which is not Redis's fault. */
const LONGEST_TICK_MS = 250

/**
 * Limits how long Redis may take over something. A plain timer would blame Redis when this process has stood still.
 * This one leaves out such time. Before it runs out, it also lets Node read what Redis has sent meanwhile.
 */
export class TimeLimit {
  readonly #controller = new AbortController()
  /** Aborts when the time has run out, or at `end`. */
  readonly signal: AbortSignal = this.#controller.signal
  readonly #ticks: NodeJS.Timeout

  constructor (ms: number) {
    let left = ms
    let last = performance.now()
    this.#ticks = setInterval(() => {
      const time = performance.now()
      left -= Math.min(time - last, LONGEST_TICK_MS)
      last = time
      if (left <= 0) void nextPass().then(() => this.end(new Error(`no answer within ${ms} ms`)))
    }, TICK_MS).unref()
  }

  end (reason?: Error): void {
    clearInterval(this.#ticks)
    this.#controller.abort(reason ?? null)
  }
}

/** Settles as `answer` does, or rejects once Redis has had `ms` for it. */
export function within<T> (ms: number, answer: Promise<T>): Promise<T> {
  const limit = new TimeLimit(ms)
  return unlessAborted(answer, limit.signal).finally(() => limit.end())
}
