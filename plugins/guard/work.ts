import type { FastifyReply } from 'fastify'
import { isRecord } from '../../core/common/options.js'
import type { ReplyWatch } from './reply.js'

/** Whether a handler or hook has returned a promise. A reply has a `then` too, but stands for no work. */
export function isPromised (result: unknown, reply: FastifyReply): result is PromiseLike<unknown> {
  return result !== reply && isRecord(result) && typeof result.then === 'function'
}

/**
 * Runs a request's handler, and knows whether any of the request's work is still going on. That work is the handler
 * with each layer that other plugins have put around it, the `onSend` hooks, and streams that are being shut down.
 */
export class WorkWatch {
  /** Called once, when work that was `running` after the response was decided has ended. */
  onEnd: (() => void) | undefined
  /** Whether the handler was called. */
  started = false
  /** The handler returned nothing after its client had left, so its empty response may mean that it gave up. */
  returnedNothingAfterHangUp = false
  /** The handler's layers whose promise has not settled. */
  #layers = 0
  /** The other pieces of work that are sure to tell of their end. */
  #pieces = 0
  /** The hooks that have yet to call back. One that sends another response instead never does. */
  #callbacks = 0
  /** The handler has returned no promise or waits for its reply, so it may be at work until it calls `send`. */
  #sendsLater = false
  #overdue = false
  readonly #reply: FastifyReply
  readonly #watch: ReplyWatch
  readonly #onHandlerReturn: () => void

  /** `onHandlerReturn` is called when a layer of the handler has returned, or its promise has settled. */
  constructor (reply: FastifyReply, watch: ReplyWatch, onHandlerReturn: () => void) {
    this.#reply = reply
    this.#watch = watch
    this.#onHandlerReturn = onHandlerReturn
  }

  /** Whether a hook has answered without Fastify noticing. The guards are then ending, so the handler must not run. */
  get tooLate (): boolean {
    return this.#watch.sendCalled || this.#watch.decided
  }

  get running (): boolean {
    if (this.#layers > 0 || this.#pieces > 0) return true
    const watch = this.#watch
    if (!watch.timedOut) return this.#sendsLater && !watch.sendCalled && !watch.decided
    // The answer to a time-out says nothing about the work that it overtook.
    return !this.#overdue && (this.#callbacks > 0 || (this.#sendsLater && !watch.sentByApp))
  }

  /** Calls `handler`, and gives what Fastify is to take for its result. */
  runHandler (handler: () => unknown): unknown {
    if (this.started) return this.#runInner(handler)
    if (this.tooLate) return undefined

    this.started = true
    this.#layers++
    let result: unknown
    try {
      result = handler()
    } catch (error) {
      this.#rethrow(error)
    }
    if (isPromised(result, this.#reply)) {
      return Promise.resolve(result).then((value) => this.#resolved(value), (error) => this.#rethrow(error))
    }
    this.#sendsLater = true
    this.#endLayer()
    return result
  }

  /** Counts as work whatever goes on until `ended` has settled. */
  include (ended: Promise<unknown>): void {
    const end = (): void => {
      this.#pieces--
      this.check()
    }
    this.#pieces++
    ended.then(end, end)
  }

  beginCallback (): void {
    this.#callbacks++
  }

  endCallback (): void {
    this.#callbacks--
    this.check()
  }

  /** Stops waiting for a `send` or a callback that a time-out has overtaken. */
  giveUp (): void {
    this.#overdue = true
    this.check()
  }

  noteReplyAwaited (): void {
    if (this.#layers > 0) this.#sendsLater = true
  }

  /** Calls `onEnd` if the work has ended. */
  check (): void {
    const { onEnd } = this
    if (onEnd === undefined || this.running) return
    this.onEnd = undefined
    onEnd()
  }

  #runInner (handler: () => unknown): unknown {
    let result: unknown
    this.#layers++
    try {
      result = handler()
      return result instanceof Promise ? result.finally(() => this.#endLayer()) : result
    } finally {
      if (!(result instanceof Promise)) this.#endLayer()
    }
  }

  #resolved (value: unknown): unknown {
    const reply = this.#reply
    this.#endLayer()
    // Handing Fastify the reply keeps it from sending a second time.
    if (this.#watch.sendCalled) return value === undefined || !reply.sent ? reply : value
    // Fastify sends no empty response to a client that has left, and no hook would tell of the end.
    this.returnedNothingAfterHangUp = value === undefined && this.#watch.gone && !this.#watch.begun
    return this.returnedNothingAfterHangUp ? reply.send() : value
  }

  #rethrow (error: unknown): never {
    if (!this.#watch.sendCalled) this.#watch.noteError(error)
    this.#endLayer()
    throw error
  }

  #endLayer (): void {
    this.#layers--
    this.#onHandlerReturn()
    this.check()
  }
}
