import type { FastifyBaseLogger, FastifyReply } from 'fastify'
import type { CoordinationError } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import type { Recording } from './response.js'
import type { WorkWatch } from './work.js'

/**
 * What one guard does at the end of a request. Each step is called once. The response's last byte waits for a step
 * that returns a promise, and for no other. A step that fails is logged.
 */
export interface GuardSteps {
  /** Every hook has let the request pass, and the handler is about to start. It must not throw. */
  onStart? (): void
  /** A streamed body has outgrown `recordUpTo`. `onResponse` follows when it ends. It must not throw. */
  onTooLarge? (): void
  /** The response is final, or there will be none. Store outcomes here. The work may still go on. */
  onResponse? (recording: Recording): Promise<unknown> | void
  /** Follows `onResponse`, once the work has ended too. Release and bill here. */
  onEnd? (): Promise<unknown> | void
  /** `closeTimeout` has passed, so abort the request's signals. The other steps still follow if the request ends. */
  interrupt? (reason: CoordinationError): void
  /** How many bytes of a streamed body `onResponse` wants. While unset or 0, nothing is recorded. */
  readonly recordUpTo?: number
  /** For how many milliseconds `onEnd` waits for the `send` of a handler that a time-out has overtaken. Default: 0. */
  readonly patience?: number
}

type Step = () => Promise<unknown> | void

/** Runs the steps of one request's guards. At the end of the request, the last guard's go first. */
export class StepRunner {
  readonly #guards: GuardSteps[] = []
  readonly #reply: FastifyReply
  readonly #work: WorkWatch
  readonly #onFinished: () => void

  /** `onFinished` is called after the last step. */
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

  add (guard: GuardSteps): void {
    this.#guards.push(guard)
  }

  /** Runs at once the steps of a guard that came too late for `finish`. */
  finishLate (guard: GuardSteps): void {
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
    if (!work.running || !this.awaitsWork) return this.#runSteps(recording, flush)
    // Most handlers that send are about to return, so they get until the next turn of the event loop.
    const goOn = (): void => {
      clearImmediate(nextTurn)
      work.onEnd = undefined
      this.#runSteps(recording, flush)
    }
    const nextTurn = setImmediate(goOn)
    work.onEnd = goOn
  }

  #runSteps (recording: Recording, flush: () => void): void {
    const workEnded = !this.#work.running
    const steps: Step[] = []
    for (const guard of this.#guards) {
      if (workEnded && guard.onEnd !== undefined) steps.push(() => guard.onEnd?.())
      if (guard.onResponse !== undefined) steps.push(() => guard.onResponse?.(recording))
    }
    runInReverse(steps, this.#reply.log, () => {
      if (workEnded) return this.#end(flush)
      if (!this.#work.running) return this.#runEndSteps(flush)
      this.#work.onEnd = () => this.#runEndSteps(ignore)
      flush()
    })
  }

  #runEndSteps (flush: () => void): void {
    runInReverse(this.#guards.map((guard) => () => guard.onEnd?.()), this.#reply.log, () => this.#end(flush))
  }

  #end (flush: () => void): void {
    this.#onFinished()
    flush()
  }
}

function hasOnEnd (guard: GuardSteps): boolean {
  return guard.onEnd !== undefined
}

/**
 * Runs `steps` from last to first, each after the one before has settled, and then calls `done`. It stays synchronous
 * for as long as the steps are.
 */
function runInReverse (steps: Step[], log: FastifyBaseLogger, done: () => void): void {
  const report = (err: unknown): void => log.error({ err }, 'fastify-coordination: a guard could not finish')
  for (let step = steps.pop(); step !== undefined; step = steps.pop()) {
    try {
      const result = step()
      if (!(result instanceof Promise)) continue
      result.then(() => runInReverse(steps, log, done), (error) => {
        report(error)
        runInReverse(steps, log, done)
      }).catch(report)
      return
    } catch (error) {
      report(error)
    }
  }
  done()
}
