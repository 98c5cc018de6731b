import type { FastifyReply, FastifyRequest } from 'fastify'
import type { CoordinationError } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import { HandlerWatch, isWatched, warnUnwatched } from './handler.js'
import { ResponseRecorder } from './recorder.js'
import { ReplyWatch, type SendDone } from './reply.js'
import type { RecordedResponse, Recording } from './response.js'
import { type GuardSteps, StepRunner } from './steps.js'

export const kGuarded = Symbol('fastify-coordination.guarded')

export type GuardedCarrier = FastifyRequest & { [kGuarded]?: GuardedRequest }

/** The part of the store's lifecycle that makes `app.close()` wait for a request. */
export interface WorkTracker {
  beginWork (work: GuardedRequest): void
  endWork (work: GuardedRequest): void
}

/** How long an interrupted handler has to answer before its connection is cut. */
const INTERRUPT_GRACE_MS = 250

/**
 * Follows one request from its first guard until its response is decided. Every way to get there leads to `#finish`,
 * which runs the guards' steps: a response in `onSend`, the end of a relayed stream, a hang-up inside a guard, or a
 * connection that closed with no response to come.
 */
export class GuardedRequest {
  readonly #reply: FastifyReply
  readonly #response: ReplyWatch
  readonly #handler: HandlerWatch
  readonly #steps: StepRunner
  readonly #recorder: ResponseRecorder
  readonly #trackers: WorkTracker[] = []
  #inGuard = false
  /** Whether a guard refused or answered the request, or its client left while a guard waited. */
  #stoppedByGuard = false
  /** Set if a streamed body failed. Fastify then closes the connection, which must not be taken for a hang-up. */
  #streamBroke: { afterHangUp: boolean } | undefined
  /** Set while a guard that has asked for `signal` runs. */
  #hangUp: AbortController | undefined

  static of (reply: FastifyReply): GuardedRequest {
    const request: GuardedCarrier = reply.request
    return request[kGuarded] ??= new GuardedRequest(reply)
  }

  private constructor (reply: FastifyReply) {
    this.#reply = reply
    this.#response = new ReplyWatch(reply, () => this.#handler.noteReplyAwaited())
    this.#handler = new HandlerWatch(reply, this.#response, () => this.#finishIfNoResponseWillCome())
    this.#steps = new StepRunner(reply, this.#handler, () => this.#endWork())
    this.#recorder = new ResponseRecorder(reply, this.#response, this.#steps)
    this.#response.onClose(() => this.#onClose())
  }

  /** For a guard that waits. It aborts if the client hangs up meanwhile, and the handler then never runs. */
  get signal (): AbortSignal {
    this.#hangUp ??= new AbortController()
    if (this.#response.gone) this.#hangUp.abort()
    return this.#hangUp.signal
  }

  /** Whether the handler was started. One that cannot be watched is taken to have run, unless a guard stopped it. */
  get handlerRan (): boolean {
    return this.#handler.started || (!this.#stoppedByGuard && !this.#inGuard && !isWatched(this.#reply.request))
  }

  /** Whether the handler is at work right now, as it can be after it has replied. */
  get handlerRunning (): boolean {
    return this.#handler.running
  }

  /** Whether the handler returned nothing after its client had left. */
  get returnedNothingAfterHangUp (): boolean {
    return this.#handler.returnedNothingAfterHangUp
  }

  /** Whether the response was made from an error, whatever status the error handler gave it. */
  get threw (): boolean {
    return this.#response.threw
  }

  /** The error that the response was made from. */
  get error (): unknown {
    return this.#response.error
  }

  /** Whether the client hung up before it had the whole response. */
  get clientLeft (): boolean {
    return this.#streamBroke?.afterHangUp ?? (this.#response.gone && !this.#reply.raw.writableEnded)
  }

  /** Registers what a guard does at the end. Call it as soon as there is something to give back. */
  add (steps: GuardSteps): void {
    this.#response.notesHeaders ||= steps.recordUpTo !== undefined
    if (!this.#response.decided) this.#steps.add(steps)
    // Something else, such as a handler time-out, answered while the guard was at the store.
    else this.#steps.finishLate(steps)
  }

  /** Answers with `response` in the handler's place. Hooks that have shaped it once do not do so again. */
  replay (response: RecordedResponse): void {
    if (this.#response.sendCalled) return
    this.#stoppedByGuard = true
    this.#recorder.replay(response)
  }

  /** Called by `createGuard` before a guard. Gives false if it is too late for one. */
  enterGuard (tracker: WorkTracker): boolean {
    if (this.#handler.started || this.#response.decided) return false
    this.#inGuard = true
    if (!this.#trackers.includes(tracker)) {
      this.#trackers.push(tracker)
      tracker.beginWork(this)
    }
    return true
  }

  /**
   * Called by `createGuard` after a guard. Gives false if Fastify must not go on, because the request has been answered
   * or its client left while the guard waited.
   */
  leaveGuard (admitted: boolean): boolean {
    const { sendCalled, decided } = this.#response
    const left = this.#hangUp?.signal.aborted === true
    this.#inGuard = false
    this.#hangUp = undefined
    this.#stoppedByGuard ||= !admitted || left || sendCalled
    if (left && !sendCalled && !decided) this.#finish('broken', ignore)
    return !left && !sendCalled
  }

  /** Called by the handler's wrapper. */
  runHandler (handler: () => unknown): unknown {
    if (!this.#handler.started && !this.#handler.tooLate) this.#steps.start()
    return this.#handler.run(handler)
  }

  /** Called by the `preSerialization` hook. */
  noteHeaders (): void {
    this.#response.noteHeaders()
  }

  /** Called by the `onSend` hook. Holds back the response, or the end of a stream, until the steps have run. */
  onSend (sent: unknown, done: SendDone): void {
    if (this.#response.decided) return done(null, sent)
    const payload = this.#recorder.prepare(sent)
    const relayed = this.#recorder.needsRelay(payload) ? this.#startRelay(payload) : undefined
    if (relayed !== undefined) return done(null, relayed)
    const recording = this.#recorder.record(payload)
    this.#response.holdDuring((flush) => this.#finish(recording, flush), payload, done)
  }

  /** Called by the lifecycle at `closeTimeout`. */
  interrupt (reason: CoordinationError): void {
    this.#steps.interrupt(reason)
    if (this.#response.closed) return
    const cutOff = setTimeout(() => this.#reply.raw.destroy(), INTERRUPT_GRACE_MS)
    this.#response.onClose(() => clearTimeout(cutOff))
  }

  /** Gives the payload to send in place of the stream, or nothing if the stream cannot be relayed. */
  #startRelay (payload: unknown): unknown {
    const relayed = this.#recorder.startRelay(payload, {
      onComplete: (recording, flush) => this.#finish(recording, flush),
      onBroken: () => this.#onStreamBroken()
    })
    if (relayed === undefined) return undefined
    this.#response.decided = true
    if (this.#response.closed) this.#recorder.abandonRelay()
    return relayed
  }

  /** Fastify now either sends an error response, which then counts, or closes the connection. */
  #onStreamBroken (): void {
    this.#response.decided = false
    this.#streamBroke = { afterHangUp: this.#response.gone }
    this.#finishIfNoResponseWillCome()
  }

  #onClose (): void {
    if (this.#inGuard) this.#hangUp?.abort()
    this.#recorder.abandonRelay()
    this.#finishIfNoResponseWillCome()
    if (!this.#response.decided) this.#response.onBypass(() => this.#finishIfNoResponseWillCome())
  }

  /** Nothing reaches `onSend` if the connection has closed on a broken stream, or on a response that bypassed it. */
  #finishIfNoResponseWillCome (): void {
    if (!this.#response.closed || this.#response.decided) return
    if (this.#streamBroke !== undefined) this.#finish('broken', ignore)
    else if (this.#response.begun) this.#finish('bypassed', ignore)
  }

  /** `flush` lets the rest of the response go. */
  #finish (recording: Recording, flush: () => void): void {
    this.#response.decided = true
    if (!this.#handler.started && this.handlerRan) warnUnwatched(this.#reply.request)
    this.#steps.finish(recording, flush)
  }

  #endWork (): void {
    for (const tracker of this.#trackers) tracker.endWork(this)
  }
}
