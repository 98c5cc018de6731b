import type { FastifyBaseLogger, FastifyReply } from 'fastify'
import type { CoordinationError } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import type { Recording } from './response.js'
import type { WorkWatch } from './work.js'

/**
 * What one guard does at the end of a request. Each duty is called once. The response's last byte waits for a duty
 * that returns a promise, and for no other. A duty that fails is logged.
 *
 * A response gets here from the last `onSend` hook in hooks.ts, through `Sender.finish` and `GuardedRequest.#finish`.
 */
export interface Duties {
  /** Every hook has let the request pass, and the handler is about to start. It must not throw. */
  onStart?: (() => void) | undefined
  /** A streamed body has outgrown `recordUpTo`. `onResponse` follows when it ends. It must not throw. */
  onTooLarge? (): void
  /** The response is final, or there will be none. Store outcomes here. The work may still go on. */
  onResponse? (recording: Recording): Promise<unknown> | void
  /** This follows `onResponse`, once the work has ended too. Release and bill here. */
  onEnd? (): Promise<unknown> | void
  /** `closeTimeout` has passed, so abort the request's signals. The other duties still follow if the request ends. */
  interrupt? (reason: CoordinationError): void
  /** How many bytes of a streamed body `onResponse` wants. While unset or 0, nothing is recorded. */
  readonly recordUpTo?: number
  /** For how many milliseconds `onEnd` waits for the `send` of a handler that a time-out has overtaken. Default: 0. */
  readonly patience?: number
}

type Duty = () => Promise<unknown> | void

/** Runs the duties of one request's guards. At the end of the request, the last guard's go first. */
export class DutyRunner {
  readonly #guards: Duties[] = []
  readonly #reply: FastifyReply
  readonly #work: WorkWatch
  readonly #onFinished: () => void

  /** `onFinished` is called after the last duty. */
  constructor (reply: FastifyReply, work: WorkWatch, onFinished: () => void) {
    this.#reply = reply
    this.#work = work
    this.#onFinished = onFinished
  }

  get isEmpty (): boolean {
    return this.#guards.length === 0
  }

  /** The most bytes of a body that any guard wants now. */
  get recordUpTo (): number {
    let limit = 0
    for (const guard of this.#guards) limit = Math.max(limit, guard.recordUpTo ?? 0)
    return limit
  }

  /** Whether any guard has something to do when the work ends. */
  get awaitsWork (): boolean {
    return this.#guards.some(hasOnEnd)
  }

  get patience (): number {
    return Math.max(0, ...this.#guards.map((guard) => guard.patience ?? 0))
  }

  add (guard: Duties): void {
    this.#guards.push(guard)
  }

  /** Runs at once the duties of a guard that came too late for `finish`. */
  finishLate (guard: Duties): void {
    runInReverse([() => guard.onEnd?.(), () => guard.onResponse?.('broken')], this.#reply.log, ignore)
  }

  start (): void {
    for (const guard of this.#guards) guard.onStart?.()
  }

  /** Tells each guard whose limit a streamed body has outgrown. */
  noteBodySize (bytes: number): void {
    for (const guard of this.#guards) if (guard.recordUpTo && bytes > guard.recordUpTo) guard.onTooLarge?.()
  }

  interrupt (reason: CoordinationError): void {
    for (const guard of this.#guards) guard.interrupt?.(reason)
  }

  /**
   * Runs `onResponse` and `onEnd`, and then calls `flush` to let the rest of the response go. If the work goes on
   * after its response, `flush` comes after `onResponse`, and `onEnd` waits for the work.
   */
  finish (recording: Recording, flush: () => void): void {
    const work = this.#work
    if (!work.running || !this.awaitsWork) return this.#runDuties(recording, flush)
    // Most handlers that send are about to return, so they get until the next pass of the event loop.
    const goOn = (): void => {
      clearImmediate(nextPass)
      work.onEnd = undefined
      this.#runDuties(recording, flush)
    }
    const nextPass = setImmediate(goOn)
    work.onEnd = goOn
  }

  #runDuties (recording: Recording, flush: () => void): void {
    const workEnded = !this.#work.running
    const duties: Duty[] = []
    for (const guard of this.#guards) {
      if (workEnded && guard.onEnd !== undefined) duties.push(() => guard.onEnd?.())
      if (guard.onResponse !== undefined) duties.push(() => guard.onResponse?.(recording))
    }
    runInReverse(duties, this.#reply.log, () => {
      if (workEnded) return this.#end(flush)
      if (!this.#work.running) return this.#runEndDuties(flush)
      this.#work.onEnd = () => this.#runEndDuties(ignore)
      flush()
    })
  }

  #runEndDuties (flush: () => void): void {
    runInReverse(this.#guards.map((guard) => () => guard.onEnd?.()), this.#reply.log, () => this.#end(flush))
  }

  #end (flush: () => void): void {
    this.#onFinished()
    flush()
  }
}

function hasOnEnd (guard: Duties): boolean {
  return guard.onEnd !== undefined
}

/**
 * Runs `duties` from last to first, each after the one before has settled, and then calls `done`. It stays synchronous
 * for as long as the duties are.
 */
function runInReverse (duties: Duty[], log: FastifyBaseLogger, done: () => void): void {
  const report = (err: unknown): void => log.error({ err }, 'fastify-coordination: a guard could not finish')
  for (let duty = duties.pop(); duty !== undefined; duty = duties.pop()) {
    try {
      const result = duty()
      if (!(result instanceof Promise)) continue
      result.then(() => runInReverse(duties, log, done), (error) => {
        report(error)
        runInReverse(duties, log, done)
      }).catch(report)
      return
    } catch (error) {
      report(error)
    }
  }
  done()
}
