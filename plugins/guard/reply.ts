import type { FastifyReply } from 'fastify'
import { ignore } from '../../core/common/promises.js'
import { isGone, onClose } from './connection.js'
import type { HookDone } from './internals.js'
import { type ResponseHeaders, saveHead } from './response.js'

const kWatch = Symbol('fastify-coordination.watch')

type WatchedReply = FastifyReply & { [kWatch]: ReplyWatch }

export interface ReplyListener {
  /** Something awaits the reply, or has returned it from an async function. */
  onAwait (): void
  /** The app has called `send` after Fastify's `handlerTimeout` had answered for it. */
  onLateSend (): void
}

function isHandlerTimeout (payload: unknown): boolean {
  return payload instanceof Error && 'code' in payload && payload.code === 'FST_ERR_HANDLER_TIMEOUT'
}

/** Sees what is done with a reply, and can hold its response back without hooks or handler noticing. */
export class ReplyWatch {
  /** Whether `send` was called. `reply.sent` only tells once the response is out. */
  sendCalled = false
  /** Whether `send` was called by something other than Fastify's `handlerTimeout` and the error handler after it. */
  sentByApp = false
  /** Whether Fastify's `handlerTimeout` has fired. */
  timedOut = false
  /** Whether the response was made from an error. */
  threw = false
  /** The error that the response was made from. */
  error: unknown
  /** The headers as the `onSend` hooks found them. Noted only while `notesHeaders` is set. */
  headersBeforeHooks: ResponseHeaders | undefined
  notesHeaders = false
  /** Set once it is known which response counts, or that there will be none. */
  decided = false
  /** Whether the response has ended or its connection has. */
  closed = false
  readonly #reply: FastifyReply
  readonly #send: FastifyReply['send']
  readonly #then: FastifyReply['then']
  readonly #listener: ReplyListener
  /** Set from a time-out until its response reaches the `onSend` hooks. */
  #answeringTimeout = false
  /** Each of these functions resumes something that awaits the reply. */
  #awaiters: (() => void)[] | undefined
  /** Set once the app has been told that the response is out. */
  #declaredSent = false
  /** Set while the response is held back. It lists the callbacks that wait for it to go on. */
  #held: (() => void)[] | undefined

  constructor (reply: FastifyReply, listener: ReplyListener) {
    this.#reply = reply
    this.#send = reply.send
    this.#then = reply.then
    this.#listener = listener
    const watched = reply as WatchedReply
    watched[kWatch] = this
    reply.send = ReplyWatch.#watchedSend
    reply.then = ReplyWatch.#watchedThen
  }

  /** Whether nothing more can reach the client. It is true a little sooner than `closed`. */
  get gone (): boolean {
    return this.closed || isGone(this.#reply)
  }

  /** Whether a response was begun. If none is `decided`, it has bypassed Fastify's hooks. */
  get begun (): boolean {
    return this.#reply.sent || this.#reply.raw.headersSent
  }

  noteError (error: unknown): void {
    this.error = this.threw ? this.error : error
    this.threw = true
  }

  noteHeaders (): void {
    if (this.notesHeaders && !this.decided) this.headersBeforeHooks = this.#reply.getHeaders()
  }

  noteHookReached (): void {
    this.#answeringTimeout = false
  }

  /**
   * Tells the app that the response is out, although its end is held back or will never be written. A handler that
   * awaits the reply then goes on, and only that shows whether it has more to do.
   */
  declareSent (): void {
    if (this.#declaredSent) return
    this.#declaredSent = true
    this.#overrideSent()
    if (this.#awaiters !== undefined) for (const resume of this.#awaiters.splice(0)) resume()
  }

  /** Calls `listener` when `closed` becomes true, which may be at once. */
  onClose (listener: () => void): void {
    if (this.closed) return listener()
    onClose(this.#reply, () => {
      this.closed = true
      listener()
    })
  }

  /** Calls `listener` after a response has gone past Fastify. Once the reply is `closed`, no event tells of that. */
  onBypass (listener: () => void): void {
    afterCall(this.#reply, 'hijack', listener)
    afterCall(this.#reply.raw, 'end', listener)
  }

  /**
   * Keeps `payload` in the `onSend` hook until `work` calls back. Without a guard the response would be out by then, so
   * meanwhile `reply.sent` says that it is, Fastify runs no further hook or `send`, and changes to the head are lost.
   */
  holdDuring (work: (flush: () => void) => void, payload: unknown, done: HookDone): void {
    let flushed = false
    let undoChanges = ignore
    work(() => {
      const held = this.#held
      flushed = true
      this.#held = undefined
      if (held === undefined && !this.#declaredSent) return done(null, payload)
      undoChanges()
      this.#letGo(payload, done)
      if (held !== undefined) for (const resume of held) resume()
    })
    if (flushed) return
    this.#held = []
    undoChanges = saveHead(this.#reply)
    if (!this.#declaredSent) this.#overrideSent()
  }

  #letGo (payload: unknown, done: HookDone): void {
    const declaredSent = this.#declaredSent
    // Fastify drops the answer to a time-out if the reply seems to be sent.
    this.#declaredSent = false
    try {
      done(null, payload)
      this.#declaredSent ||= declaredSent
    } catch (error) {
      // Fastify would have caught this, had it come up inside `send`.
      this.#reply.send(error)
    }
  }

  #overrideSent (): void {
    Object.defineProperty(this.#reply, 'sent', ReplyWatch.#sentWhileHeld)
  }

  static #watchedSend (this: WatchedReply, payload?: unknown): FastifyReply {
    const watch = this[kWatch]
    if (!watch.decided && payload instanceof Error) watch.noteError(payload)
    watch.noteHeaders()
    watch.sendCalled = true
    if (!watch.timedOut && isHandlerTimeout(payload)) watch.timedOut = watch.#answeringTimeout = true
    watch.sentByApp ||= !watch.#answeringTimeout
    if (watch.timedOut && watch.sentByApp) watch.#listener.onLateSend()
    return watch.#send.call(this, payload)
  }

  static #watchedThen (this: WatchedReply, fulfilled: () => void, rejected: (error: Error) => void): void {
    const watch = this[kWatch]
    watch.#listener.onAwait()
    if (watch.#declaredSent) return fulfilled()
    let waiting = true
    const resume = (): void => {
      if (!waiting) return
      waiting = false
      fulfilled()
    }
    ;(watch.#awaiters ??= []).push(resume)
    // Before 5.12.9 Fastify fulfils on a hang-up too, while the handler is still on its way to `send`.
    const wait = (): void => watch.#then.call(this, () => {
      if (this.sent || watch.sendCalled) resume()
    }, rejected)
    if (watch.#held === undefined) wait()
    else watch.#held.push(wait)
  }

  static readonly #sentWhileHeld: PropertyDescriptor = {
    configurable: true,
    get (this: WatchedReply): boolean {
      const watch = this[kWatch]
      return watch.#held !== undefined || watch.#declaredSent || Reflect.get(Object.getPrototypeOf(this), 'sent', this)
    }
  }
}

/** Makes each call of the method `name` be followed by one of `listener`. */
function afterCall<Name extends string> (
  target: Record<Name, (...args: never[]) => unknown>, name: Name, listener: () => void
): void {
  const original = target[name]
  target[name] = (...args) => {
    queueMicrotask(listener)
    return original.apply(target, args)
  }
}
