import { Readable } from 'node:stream'
import type { FastifyReply, FastifyRequest } from 'fastify'
import type { CoordinationError } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import { HandlerWatch, isWatched, warnUnwatched } from './handler.js'
import { Relay } from './relay.js'
import { ReplyWatch, type SendDone } from './reply.js'
import { hasNoBody, isWebResponse, type RecordedResponse, type Recording } from './response.js'
import { finishReplay, type RecordedHead, recordHead, startReplay } from './replay.js'
import { type GuardSteps, type Step, unwind } from './steps.js'

export const kGuarded = Symbol('fastify-coordination.guarded')

export type GuardedCarrier = FastifyRequest & { [kGuarded]?: GuardedRequest }

/** The part of the store's lifecycle that makes `app.close()` wait for a request. */
export interface WorkTracker {
  beginWork (work: GuardedRequest): void
  endWork (work: GuardedRequest): void
}

/** How long an interrupted handler has to answer before its connection is cut. */
const LAST_WORD_MS = 250

/**
 * Follows one request from its first guard until its handler has ended and its response is decided, and then runs the
 * guards' steps, the last guard's first. Every way to end leads to `#finish`: a response in `onSend`, the end of a
 * relayed stream, a hang-up inside a guard, or a connection that closed with no response to come.
 */
export class GuardedRequest {
  readonly #reply: FastifyReply
  readonly #response: ReplyWatch
  readonly #handler: HandlerWatch
  readonly #steps: GuardSteps[] = []
  readonly #trackers: WorkTracker[] = []
  #inGuard = false
  #turnedAway = false
  /** Set if a streamed body failed. Fastify then closes the connection, which is no hang-up of the client's. */
  #streamBroke: { afterHangUp: boolean } | undefined
  #hangUp: AbortController | undefined
  #relay: Relay | undefined
  #replayed: RecordedResponse | undefined

  static of (reply: FastifyReply): GuardedRequest {
    const request: GuardedCarrier = reply.request
    return request[kGuarded] ??= new GuardedRequest(reply)
  }

  private constructor (reply: FastifyReply) {
    this.#reply = reply
    this.#response = new ReplyWatch(reply, () => this.#handler.noteReplyAwaited())
    this.#handler = new HandlerWatch(reply, this.#response, () => this.#noticeSilentEnd())
    this.#response.onClose(() => this.#onClose())
  }

  /** For a guard that waits: aborts if the client hangs up meanwhile, and the handler then never runs. Made on first use. */
  get signal (): AbortSignal {
    this.#hangUp ??= new AbortController()
    if (this.#response.gone) this.#hangUp.abort()
    return this.#hangUp.signal
  }

  /** Whether the handler was started. Where it cannot be watched, it is taken to have run unless a guard stood in its way. */
  get handlerRan (): boolean {
    return this.#handler.started || (!this.#turnedAway && !this.#inGuard && !isWatched(this.#reply.request))
  }

  /** Whether the handler is at work right now, as it can be after it has replied. */
  get handlerRunning (): boolean {
    return this.#handler.running
  }

  /** Whether the handler returned nothing after its client had left. */
  get returnedInSilence (): boolean {
    return this.#handler.returnedInSilence
  }

  /** Whether the response was made from an error, whatever status the error handler gave it. */
  get threw (): boolean {
    return this.#response.threw
  }

  /** That error. */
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
    if (!this.#response.decided) this.#steps.push(steps)
    // Something else, such as a handler time-out, answered while the guard was at the store.
    else unwind([() => steps.onEnd?.(), () => steps.onResponse?.('broken')], this.#reply.log, ignore)
  }

  /** Answers with `response` in the handler's place. Hooks that have shaped it once do not do so again. */
  replay (response: RecordedResponse): void {
    if (this.#response.sendCalled) return
    this.#turnedAway = true
    this.#replayed = response
    this.#response.notesHeaders = true
    startReplay(this.#reply, response)
  }

  /** For `createGuard`. False if it is too late for a guard. */
  enterGuard (tracker: WorkTracker): boolean {
    if (this.#handler.started || this.#response.decided) return false
    this.#inGuard = true
    if (!this.#trackers.includes(tracker)) {
      this.#trackers.push(tracker)
      tracker.beginWork(this)
    }
    return true
  }

  /** For `createGuard`. False if Fastify must not go on, since the request is answered or its client left while it waited. */
  leaveGuard (admitted: boolean): boolean {
    const { sendCalled, decided } = this.#response
    const left = this.#hangUp?.signal.aborted === true
    this.#inGuard = false
    this.#hangUp = undefined
    this.#turnedAway ||= !admitted || left || sendCalled
    if (left && !sendCalled && !decided) this.#finish('broken', ignore)
    return !left && !sendCalled
  }

  /** For the handler's wrapper. */
  runHandler (handler: () => unknown): unknown {
    if (!this.#handler.started && !this.#handler.tooLate) for (const steps of this.#steps) steps.onStart?.()
    return this.#handler.run(handler)
  }

  /** For the `preSerialization` hook. */
  noteHeaders (): void {
    this.#response.noteHeaders()
  }

  /** For the `onSend` hook. */
  onSend (sent: unknown, done: SendDone): void {
    if (this.#response.decided) return done(null, sent)
    const reply = this.#reply
    const payload = this.#replayed === undefined
      ? sent
      : finishReplay(reply, this.#replayed, sent, this.#response.headersBeforeHooks ?? {})

    let body: RecordedResponse['body']
    if (typeof payload === 'string' || Buffer.isBuffer(payload)) {
      body = payload
    } else if (typeof payload === 'object' && payload !== null && this.#steps.length > 0) {
      if (isWebResponse(payload)) reply.code(payload.status)
      if (hasNoBody(reply)) {
        // The head is the whole response, so that is what waits. The stream may fail before Fastify listens to it.
        if (payload instanceof Readable) payload.on('error', ignore)
        body = null
      } else {
        const relay = this.#startRelay(payload)
        if (relay !== undefined) return done(null, relay.payload)
      }
    }

    const recording = this.#recordUpTo() > 0 ? { ...this.#head(payload), body } : 'unrecorded'
    this.#response.holdDuring((flush) => this.#finish(recording, flush), payload, done)
  }

  /** For the lifecycle, at `closeTimeout`. */
  interrupt (reason: CoordinationError): void {
    for (const steps of this.#steps) steps.interrupt?.(reason)
    if (this.#response.closed) return
    const cutOff = setTimeout(() => this.#reply.raw.destroy(), LAST_WORD_MS)
    this.#response.onClose(() => clearTimeout(cutOff))
  }

  #head (payload: unknown): RecordedHead {
    return recordHead(this.#reply, payload, this.#response.headersBeforeHooks)
  }

  #recordUpTo (): number {
    let limit = 0
    for (const steps of this.#steps) limit = Math.max(limit, steps.recordUpTo ?? 0)
    return limit
  }

  #startRelay (payload: object): Relay | undefined {
    const response = this.#response
    const head = this.#head(payload)
    this.#relay = Relay.for(payload, Number(head.headers['content-length']), {
      recordUpTo: () => this.#recordUpTo(),
      onProgress: (bytes) => {
        for (const steps of this.#steps) if (steps.recordUpTo && bytes > steps.recordUpTo) steps.onTooLarge?.()
      },
      onComplete: (body, flush) => {
        // Fastify answers a hang-up before the first byte with a 500, which is not what the handler said.
        if (response.closed) this.#reply.code(head.statusCode)
        this.#finish(body === undefined ? 'unrecorded' : { ...head, body }, flush)
      },
      // Fastify now either sends an error response, which then counts, or closes the connection.
      onBroken: () => {
        response.decided = false
        this.#streamBroke = { afterHangUp: response.gone }
        this.#noticeSilentEnd()
      }
    })
    if (this.#relay === undefined) return undefined
    response.decided = true
    if (response.closed) this.#relay.abandon()
    return this.#relay
  }

  #onClose (): void {
    if (this.#inGuard) this.#hangUp?.abort()
    this.#relay?.abandon()
    this.#noticeSilentEnd()
    if (!this.#response.decided) this.#response.onBypass(() => this.#noticeSilentEnd())
  }

  /** Ends a request whose response will not come through `onSend`. */
  #noticeSilentEnd (): void {
    if (!this.#response.closed || this.#response.decided) return
    if (this.#streamBroke !== undefined) this.#finish('broken', ignore)
    else if (this.#response.begun) this.#finish('bypassed', ignore)
  }

  /** Runs the steps. `flush` lets the rest of the response go. */
  #finish (recording: Recording, flush: () => void): void {
    const handler = this.#handler
    this.#response.decided = true
    if (!handler.started && this.handlerRan) warnUnwatched(this.#reply.request)
    if (!handler.running || !this.#steps.some((steps) => steps.onEnd !== undefined)) return this.#runSteps(recording, flush)
    // Most handlers that send are about to return. One that has not by the next turn is working on.
    const goOn = (): void => {
      clearImmediate(patience)
      handler.onEnd = undefined
      this.#runSteps(recording, flush)
    }
    const patience = setImmediate(goOn)
    handler.onEnd = goOn
  }

  #runSteps (recording: Recording, flush: () => void): void {
    const ended = !this.#handler.running
    const queue: Step[] = []
    for (const steps of this.#steps) {
      if (ended && steps.onEnd !== undefined) queue.push(() => steps.onEnd?.())
      if (steps.onResponse !== undefined) queue.push(() => steps.onResponse?.(recording))
    }
    unwind(queue, this.#reply.log, () => {
      if (ended) return this.#end(flush)
      if (!this.#handler.running) return this.#release(flush)
      this.#handler.onEnd = () => this.#release(ignore)
      flush()
    })
  }

  #release (flush: () => void): void {
    unwind(this.#steps.map((steps) => () => steps.onEnd?.()), this.#reply.log, () => this.#end(flush))
  }

  #end (flush: () => void): void {
    for (const tracker of this.#trackers) tracker.endWork(this)
    flush()
  }
}
