import type { FastifyBaseLogger, FastifyReply } from 'fastify'
import type { CoordinationError } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import type { HandlerWatch } from './handler.js'
import type { Recording } from './response.js'

/**
 * What one guard does at the end of a request. Each step is called once. The response's last byte waits for a step
 * that returns a promise, and for no other. A step that fails is logged.
 */
export interface GuardSteps {
  /** Every hook has let the request pass, and the handler is about to start. It must not throw. */
  onStart? (): void
  /** A streamed body has outgrown `recordUpTo`. `onResponse` follows when it ends. It must not throw. */
  onTooLarge? (): void
  /** The response is decided, or there will be none. Store outcomes and refund here. The handler may still run. */
  onResponse? (recording: Recording): Promise<unknown> | void
  /** Follows `onResponse`, once the handler has ended too. Release here. */
  onEnd? (): Promise<unknown> | void
  /** `closeTimeout` has passed, so abort the request's signals. The other steps still follow if the request ends. */
  interrupt? (reason: CoordinationError): void
  /** How many bytes of a streamed body `onResponse` wants. While unset or 0, nothing is recorded. */
  readonly recordUpTo?: number
}

type Step = () => Promise<unknown> | void

/** Runs the steps of one request's guards. At the end of the request, the last guard's go first. */
export class StepRunner {
  readonly #guards: GuardSteps[] = []
  readonly #reply: FastifyReply
  readonly #handler: HandlerWatch
  readonly #onFinished: () => void

  /** `onFinished` is called after the last step. */
  constructor (reply: FastifyReply, handler: HandlerWatch, onFinished: () => void) {
    this.#reply = reply
    this.#handler = handler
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
   * Runs `onResponse` and `onEnd`, and then calls `flush` to let the rest of the response go. If the handler works on
   * after its response, `flush` comes after `onResponse`, and `onEnd` waits for the handler.
   */
  finish (recording: Recording, flush: () => void): void {
    const handler = this.#handler
    if (!handler.running || !this.#guards.some(hasOnEnd)) return this.#runSteps(recording, flush)
    // Most handlers that send are about to return, so they get until the next turn of the event loop.
    const goOn = (): void => {
      clearImmediate(nextTurn)
      handler.onEnd = undefined
      this.#runSteps(recording, flush)
    }
    const nextTurn = setImmediate(goOn)
    handler.onEnd = goOn
  }

  #runSteps (recording: Recording, flush: () => void): void {
    const handlerEnded = !this.#handler.running
    const steps: Step[] = []
    for (const guard of this.#guards) {
      if (handlerEnded && guard.onEnd !== undefined) steps.push(() => guard.onEnd?.())
      if (guard.onResponse !== undefined) steps.push(() => guard.onResponse?.(recording))
    }
    runInReverse(steps, this.#reply.log, () => {
      if (handlerEnded) return this.#end(flush)
      if (!this.#handler.running) return this.#runEndSteps(flush)
      this.#handler.onEnd = () => this.#runEndSteps(ignore)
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
