import type { FastifyInstance, FastifyReply, FastifyRequest, RouteHandlerMethod } from 'fastify'
import type { CoordinationError } from './errors.js'
import { Relay } from './guard-relay.js'
import { headersOf, isWebResponse, type RecordedResponse, type Recording, restoreHead } from './guard-response.js'
import { type GuardSteps, type Step, unwind } from './guard-steps.js'
import { isRecord } from './options.js'
import { ignore } from './promises.js'

export const kGuarded = Symbol('fastify-coordination.guarded')
/** In the config of a route whose handler is wrapped. */
export const kWatched = Symbol('fastify-coordination.watched')

export type GuardedCarrier = FastifyRequest & { [kGuarded]?: GuardedRequest }

/** The part of the store's lifecycle that makes `app.close()` wait for a request. */
export interface WorkTracker {
  beginWork (work: GuardedRequest): void
  endWork (work: GuardedRequest): void
}

type SendDone = (error: null, payload: unknown) => void

/** How long an interrupted handler has to answer before its connection is cut. */
const LAST_WORD_MS = 250

/**
 * Follows one request from its first guard until its handler has ended and its response is decided, and then runs the
 * guards' steps, the last guard's first.
 */
export class GuardedRequest {
  readonly #reply: FastifyReply
  readonly #send: FastifyReply['send']
  readonly #then: FastifyReply['then']
  readonly #steps: GuardSteps[] = []
  readonly #trackers: WorkTracker[] = []
  /** A `replying` handler has returned or awaits `reply`, and so ends when it sends. */
  #handler: 'pending' | 'running' | 'replying' | 'ended' = 'pending'
  #phase: 'open' | 'streaming' | 'finishing' | 'answered' | 'over' = 'open'
  #inGuard = false
  #turnedAway = false
  #sendCalled = false
  #threw = false
  #closed = false
  #streamBroke = false
  #hangUp: AbortController | undefined
  #relay: Relay | undefined
  #replayed: RecordedResponse | undefined
  #onHandlerEnd: (() => void) | undefined
  /** Set while the response is held back: what waits for it to go on. */
  #held: (() => void)[] | undefined

  static of (reply: FastifyReply): GuardedRequest {
    const request: GuardedCarrier = reply.request
    return request[kGuarded] ??= new GuardedRequest(reply)
  }

  private constructor (reply: FastifyReply) {
    this.#reply = reply
    this.#send = reply.send
    this.#then = reply.then
    reply.send = GuardedRequest.#watchedSend
    reply.then = GuardedRequest.#watchedThen
    if (this.#gone) this.#onClose()
    else reply.raw.on('close', () => this.#onClose())
  }

  /** For a guard that waits: aborts if the client hangs up meanwhile, and the handler then never runs. Made on first use. */
  get signal (): AbortSignal {
    this.#hangUp ??= new AbortController()
    if (this.#gone) this.#hangUp.abort()
    return this.#hangUp.signal
  }

  /** Whether the handler was started. Where it cannot be watched, it is taken to have run unless a guard stood in its way. */
  get handlerRan (): boolean {
    return this.#handler !== 'pending' || (!this.#turnedAway && !this.#inGuard && !(kWatched in this.#reply.request.routeOptions.config))
  }

  /** Whether the response was made from an error, whatever status the error handler gave it. */
  get threw (): boolean {
    return this.#threw
  }

  /** Whether the handler is at work right now, as it can be after it has replied. */
  get handlerRunning (): boolean {
    return this.#handler === 'running' || (this.#handler === 'replying' && !this.#sendCalled && this.#phase === 'open')
  }

  /** Registers what a guard does at the end. Call it as soon as there is something to give back. */
  add (steps: GuardSteps): void {
    if (this.#phase === 'open') this.#steps.push(steps)
    // Something else, such as a handler time-out, answered while the guard was at the store.
    else unwind([() => steps.onEnd?.(), () => steps.onResponse?.('broken')], this.#reply.log, ignore)
  }

  /** Answers with `response` in the handler's place. Hooks that have shaped it once do not do so again. */
  replay (response: RecordedResponse): void {
    if (this.#sendCalled) return
    this.#turnedAway = true
    this.#replayed = response
    restoreHead(this.#reply, response)
    this.#reply.send(response.body)
  }

  /** For `createGuard`. False if it is too late for a guard. */
  enterGuard (tracker: WorkTracker): boolean {
    if (this.#handler !== 'pending' || this.#phase !== 'open') return false
    this.#inGuard = true
    if (!this.#trackers.includes(tracker)) {
      this.#trackers.push(tracker)
      tracker.beginWork(this)
    }
    return true
  }

  /** For `createGuard`. False if Fastify must not go on, since the request is answered or its client left while it waited. */
  leaveGuard (admitted: boolean): boolean {
    const left = this.#hangUp?.signal.aborted === true
    this.#inGuard = false
    this.#hangUp = undefined
    this.#turnedAway ||= !admitted || left || this.#sendCalled
    if (left && !this.#sendCalled && this.#phase === 'open') this.#finish('broken', ignore)
    return !left && !this.#sendCalled
  }

  /** For the handler's wrapper. */
  runHandler (handler: RouteHandlerMethod, app: FastifyInstance): unknown {
    const reply = this.#reply
    if (this.#handler !== 'pending') return handler.call(app, reply.request, reply)
    // A hook has answered, and Fastify has not noticed because the response is still on its way.
    if (this.#sendCalled) return undefined

    this.#handler = 'running'
    let result: unknown
    try {
      result = handler.call(app, reply.request, reply)
    } catch (error) {
      this.#rethrow(error)
    }
    if (result === reply || !isRecord(result) || typeof result.then !== 'function') {
      this.#setHandler('replying')
      return result
    }
    return Promise.resolve(result).then((value: unknown) => {
      this.#setHandler('ended')
      // Handing Fastify the reply keeps it from sending a second time.
      if (this.#sendCalled) return value === undefined || !reply.sent ? reply : value
      // Fastify sends no empty response to a client that has left, and no hook would tell of the end.
      if (value === undefined && this.#gone && !this.#bypassed) return reply.send()
      return value
    }, (error: unknown) => this.#rethrow(error))
  }

  /** For the `onSend` hook. */
  onSend (sent: unknown, done: SendDone): void {
    if (this.#phase !== 'open') return done(null, sent)
    const reply = this.#reply
    let payload = sent
    if (this.#replayed !== undefined) {
      restoreHead(reply, this.#replayed)
      payload = this.#replayed.body ?? sent
    }

    if (typeof payload === 'object' && payload !== null && !Buffer.isBuffer(payload) && this.#steps.length > 0) {
      if (isWebResponse(payload)) reply.code(payload.status)
      const relay = this.#startRelay(payload)
      if (relay !== undefined) return done(null, relay.payload)
    }

    const body = typeof payload === 'string' || Buffer.isBuffer(payload) ? payload : undefined
    const recording = this.#recordUpTo() > 0 ? { statusCode: reply.statusCode, headers: headersOf(reply, payload), body } : 'unrecorded'
    let flushed = false
    this.#finish(recording, () => {
      const held = this.#held
      flushed = true
      this.#held = undefined
      if (held === undefined) return done(null, payload)
      try {
        done(null, payload)
      } catch (error) {
        // Fastify would have caught this, had it come up inside `send`.
        reply.send(error)
      }
      for (const resume of held) resume()
    })
    if (!flushed) this.#hold()
  }

  /** For the lifecycle, at `closeTimeout`. */
  interrupt (reason: CoordinationError): void {
    for (const steps of this.#steps) steps.interrupt?.(reason)
    if (this.#closed) return
    const { raw } = this.#reply
    const cutOff = setTimeout(() => raw.destroy(), LAST_WORD_MS)
    raw.once('close', () => clearTimeout(cutOff))
  }

  get #gone (): boolean {
    return this.#closed || this.#reply.raw.destroyed === true || this.#reply.request.socket?.destroyed === true
  }

  get #bypassed (): boolean {
    return this.#reply.sent || this.#reply.raw.headersSent
  }

  #recordUpTo (): number {
    let limit = 0
    for (const steps of this.#steps) limit = Math.max(limit, steps.recordUpTo ?? 0)
    return limit
  }

  #startRelay (payload: object): Relay | undefined {
    const { statusCode } = this.#reply
    const headers = headersOf(this.#reply, payload)
    this.#relay = Relay.for(payload, Number(headers['content-length']), {
      recordUpTo: () => this.#recordUpTo(),
      onComplete: (body, flush) => {
        // Fastify answers a hang-up before the first byte with a 500, which is not what the handler said.
        if (this.#closed) this.#reply.code(statusCode)
        this.#finish(body === undefined ? 'unrecorded' : { statusCode, headers, body }, flush)
      },
      // Fastify now either sends an error response, which then counts, or closes the connection.
      onBroken: () => {
        this.#phase = 'open'
        this.#streamBroke = true
        this.#noticeSilentEnd()
      }
    })
    if (this.#relay === undefined) return undefined
    this.#phase = 'streaming'
    if (this.#closed) this.#relay.abandon()
    return this.#relay
  }

  /** Without a guard the response would be out by now, so `reply.sent` says so: Fastify then runs no further hook or `send`. */
  #hold (): void {
    this.#held = []
    Object.defineProperty(this.#reply, 'sent', GuardedRequest.#sentWhileHeld)
  }

  #setHandler (state: 'replying' | 'ended'): void {
    this.#handler = state
    this.#noticeSilentEnd()
    const onHandlerEnd = this.#onHandlerEnd
    this.#onHandlerEnd = undefined
    onHandlerEnd?.()
  }

  #rethrow (error: unknown): never {
    this.#threw ||= !this.#sendCalled
    this.#setHandler('ended')
    throw error
  }

  #onClose (): void {
    this.#closed = true
    if (this.#inGuard) this.#hangUp?.abort()
    this.#relay?.abandon()
    this.#noticeSilentEnd()
    if (this.#phase !== 'open') return
    // From here on, no event tells of a response that goes past Fastify.
    const notice = (): void => queueMicrotask(() => this.#noticeSilentEnd())
    afterCall(this.#reply, 'hijack', notice)
    afterCall(this.#reply.raw, 'end', notice)
  }

  /** Ends a request whose response will not come through `onSend`. */
  #noticeSilentEnd (): void {
    if (!this.#closed || this.#phase !== 'open') return
    if (this.#streamBroke) this.#finish('broken', ignore)
    else if (this.#bypassed) this.#finish('bypassed', ignore)
  }

  #finish (recording: Recording, flush: () => void): void {
    this.#phase = 'finishing'
    if (!this.handlerRunning || !this.#steps.some((steps) => steps.onEnd !== undefined)) return this.#runSteps(recording, flush)
    // Most handlers that send are about to return. One that has not by the next turn is working on.
    const patience = setImmediate(() => {
      this.#onHandlerEnd = undefined
      this.#runSteps(recording, flush)
    })
    this.#onHandlerEnd = () => {
      clearImmediate(patience)
      this.#runSteps(recording, flush)
    }
  }

  #runSteps (recording: Recording, flush: () => void): void {
    const ended = !this.handlerRunning
    const queue: Step[] = []
    for (const steps of this.#steps) {
      if (ended && steps.onEnd !== undefined) queue.push(() => steps.onEnd?.())
      if (steps.onResponse !== undefined) queue.push(() => steps.onResponse?.(recording))
    }
    unwind(queue, this.#reply.log, () => {
      if (ended) return this.#end(flush)
      if (!this.handlerRunning) return this.#release(flush)
      this.#phase = 'answered'
      this.#onHandlerEnd = () => this.#release(ignore)
      flush()
    })
  }

  #release (flush: () => void): void {
    unwind(this.#steps.map((steps) => () => steps.onEnd?.()), this.#reply.log, () => this.#end(flush))
  }

  #end (flush: () => void): void {
    this.#phase = 'over'
    for (const tracker of this.#trackers) tracker.endWork(this)
    flush()
  }

  static #watchedSend (this: FastifyReply, payload?: unknown): FastifyReply {
    const guarded = GuardedRequest.of(this)
    if (guarded.#phase === 'open' && payload instanceof Error) guarded.#threw = true
    guarded.#sendCalled = true
    return guarded.#send.call(this, payload)
  }

  static #watchedThen (this: FastifyReply, fulfilled: () => void, rejected: (error: Error) => void): void {
    const guarded = GuardedRequest.of(this)
    if (guarded.#handler === 'running') guarded.#setHandler('replying')
    const wait = (): void => guarded.#then.call(this, fulfilled, rejected)
    if (guarded.#held === undefined) wait()
    else guarded.#held.push(wait)
  }

  static readonly #sentWhileHeld: PropertyDescriptor = {
    configurable: true,
    get (this: FastifyReply): boolean {
      return GuardedRequest.of(this).#held !== undefined || Reflect.get(Object.getPrototypeOf(this), 'sent', this)
    }
  }
}

function afterCall<Name extends string> (target: Record<Name, (...args: never[]) => unknown>, name: Name, listener: () => void): void {
  const original = target[name]
  target[name] = (...args) => {
    listener()
    return original.apply(target, args)
  }
}
