import type { FastifyReply, FastifyRequest } from 'fastify'
import { LONGEST_TIMER } from '../../core/common/durations.js'
import type { CoordinationError } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import { type Duties, DutyRunner } from './duties.js'
import { ReplyWatch } from './reply.js'
import type { RecordedResponse, Recording } from './response.js'
import { Sender } from './sender.js'
import { WorkWatch } from './work.js'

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
 * which runs the guards' duties: a response that has passed its hooks, the end of a relayed stream, a hang-up inside a
 * guard, or a connection that closed with no response to come.
 */
export class GuardedRequest {
  /** The `onSend` hooks hand the response to this. */
  readonly sender: Sender
  readonly #reply: FastifyReply
  readonly #watch: ReplyWatch
  readonly #work: WorkWatch
  readonly #duties: DutyRunner
  /** The guards that the request has reached. */
  readonly #guards: object[] = []
  readonly #trackers: WorkTracker[] = []
  #inGuard = false
  #finished = false
  /** Ends the wait for a handler that a time-out has overtaken. */
  #patienceTimer: NodeJS.Timeout | undefined
  /** Set if a streamed body failed. Fastify then closes the connection, which must not be taken for a hang-up. */
  #streamBroke: { afterHangUp: boolean } | undefined
  /** Set while a guard that has asked for `signal` runs. */
  #hangUp: AbortController | undefined

  constructor (reply: FastifyReply) {
    this.#reply = reply
    this.#watch = new ReplyWatch(reply, {
      onAwait: () => this.#work.noteReplyAwaited(),
      onLateSend: () => this.#work.check()
    })
    this.#work = new WorkWatch(reply, this.#watch, () => this.#finishIfNoResponseWillCome())
    this.#duties = new DutyRunner(reply, this.#work, () => this.#endWork())
    this.sender = new Sender(reply, this.#watch, this.#work, this.#duties, {
      onFinal: (recording, flush) => this.#finish(recording, flush),
      onBroken: () => this.#onStreamBroken()
    })
    this.#watch.onClose(() => this.#onClose())
  }

  /**
   * A guard that waits uses this signal. It aborts if the client hangs up meanwhile, and the handler then never runs.
   */
  get signal (): AbortSignal {
    this.#hangUp ??= new AbortController()
    if (this.#watch.gone) this.#hangUp.abort()
    return this.#hangUp.signal
  }

  /** Whether the handler was started. */
  get handlerRan (): boolean {
    return this.#work.started
  }

  /** Whether the handler or a hook is at work right now, as it can be after the response. */
  get handlerRunning (): boolean {
    return this.#work.running
  }

  /** Whether the handler returned nothing after its client had left. */
  get returnedNothingAfterHangUp (): boolean {
    return this.#work.returnedNothingAfterHangUp
  }

  /** Whether the response was made from an error, whatever status the error handler gave it. */
  get threw (): boolean {
    return this.#watch.threw
  }

  /** The error that the response was made from. */
  get error (): unknown {
    return this.#watch.error
  }

  /** Whether the client hung up before it had the whole response. */
  get clientLeft (): boolean {
    return this.#streamBroke?.afterHangUp ?? (this.#watch.gone && !this.#reply.raw.writableEnded)
  }

  /** Registers what a guard does at the end. Call it as soon as there is something to give back. */
  add (duties: Duties): void {
    this.#watch.notesHeaders ||= duties.recordUpTo !== undefined
    if (!this.#watch.decided) this.#duties.add(duties)
    // Something else, such as a handler time-out, answered while the guard was at the store.
    else this.#duties.finishLate(duties)
  }

  /** Answers with `response` in the handler's place. Hooks that have shaped it once do not do so again. */
  replay (response: RecordedResponse): void {
    if (!this.#watch.sendCalled) this.sender.replay(response)
  }

  /** `createGuard` calls this before a guard. It gives `false` if the guard has nothing to do. */
  enterGuard (guard: object, tracker: WorkTracker): boolean {
    if (this.#watch.decided) return false
    // `reply.callNotFound()` runs the instance's hooks once more, and a request must not wait for itself.
    if (this.#guards.includes(guard) && this.#reply.request.is404) return false
    this.#guards.push(guard)
    this.#inGuard = true
    if (!this.#trackers.includes(tracker)) {
      this.#trackers.push(tracker)
      tracker.beginWork(this)
    }
    return true
  }

  /**
   * `createGuard` calls this after a guard. It gives `false` if Fastify must not go on, because the request has been
   * answered or its client left while the guard waited.
   */
  leaveGuard (): boolean {
    const { sendCalled, decided } = this.#watch
    const left = this.#hangUp?.signal.aborted === true
    this.#inGuard = false
    this.#hangUp = undefined
    if (left && !sendCalled && !decided) this.#finish('broken', ignore)
    return !left && !sendCalled
  }

  /** The handler's wrapper calls this. */
  runHandler (handler: () => unknown): unknown {
    if (!this.#work.started && !this.#work.tooLate) this.#duties.start()
    return this.#work.runHandler(handler)
  }

  /** The `preSerialization` hook calls this. */
  noteHeaders (): void {
    this.#watch.noteHeaders()
  }

  /** The lifecycle calls this at `closeTimeout`. */
  interrupt (reason: CoordinationError): void {
    this.#duties.interrupt(reason)
    if (this.#watch.closed) return
    const cutOff = setTimeout(() => this.#reply.raw.destroy(), INTERRUPT_GRACE_MS)
    this.#watch.onClose(() => clearTimeout(cutOff))
  }

  /** Fastify now either sends an error response, which then counts, or closes the connection. */
  #onStreamBroken (): void {
    this.#watch.decided = false
    this.#streamBroke = { afterHangUp: this.#watch.gone }
    this.#finishIfNoResponseWillCome()
  }

  #onClose (): void {
    if (this.#inGuard) this.#hangUp?.abort()
    this.sender.onClose()
    if (this.#finished && this.#work.running) this.#watch.declareSent()
    this.#finishIfNoResponseWillCome()
    if (!this.#watch.decided) this.#watch.onBypass(() => this.#finishIfNoResponseWillCome())
  }

  /** Nothing reaches `onSend` if the connection has closed on a broken stream, or on a response that bypassed it. */
  #finishIfNoResponseWillCome (): void {
    if (!this.#watch.closed || this.#watch.decided) return
    if (this.#streamBroke !== undefined) this.#finish('broken', ignore)
    else if (this.#watch.begun) this.#finish('bypassed', ignore)
  }

  /** `flush` lets the rest of the response go. */
  #finish (recording: Recording, flush: () => void): void {
    this.#watch.decided = true
    this.#finished = true
    this.sender.stopUnsent()
    if (this.#work.running) this.#outlastResponse()
    this.#duties.finish(recording, flush)
  }

  /** Sees to it that work which is still running can end, and that a `send` which never comes is not waited for. */
  #outlastResponse (): void {
    if (this.#duties.awaitsWork || this.#watch.closed) this.#watch.declareSent()
    if (!this.#watch.timedOut) return
    const patience = Math.min(this.#duties.patience, LONGEST_TIMER)
    this.#patienceTimer = setTimeout(() => this.#work.giveUp(), patience).unref()
  }

  #endWork (): void {
    if (this.#patienceTimer !== undefined) clearTimeout(this.#patienceTimer)
    for (const tracker of this.#trackers) tracker.endWork(this)
  }
}
