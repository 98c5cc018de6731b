import type { FastifyReply } from 'fastify'
import { ignore } from '../../core/common/promises.js'
import { isGone, onClose } from './connection.js'
import { type ResponseHeaders, saveHead } from './response.js'

const kWatch = Symbol('fastify-coordination.watch')

type WatchedReply = FastifyReply & { [kWatch]: ReplyWatch }

export type SendDone = (error: null, payload: unknown) => void

/** Sees what is done with a reply, and can hold its response back without hooks or handler noticing. */
export class ReplyWatch {
  /** Whether `send` was called. `reply.sent` only tells once the response is out. */
  sendCalled = false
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
  readonly #onAwait: () => void
  /** Set while the response is held back. It lists the callbacks that wait for it to go on. */
  #held: (() => void)[] | undefined

  /** `onAwait` is called when something awaits the reply, or returns it from an async function. */
  constructor (reply: FastifyReply, onAwait: () => void) {
    this.#reply = reply
    this.#send = reply.send
    this.#then = reply.then
    this.#onAwait = onAwait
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
  holdDuring (work: (flush: () => void) => void, payload: unknown, done: SendDone): void {
    let flushed = false
    let undoChanges = ignore
    work(() => {
      const held = this.#held
      flushed = true
      this.#held = undefined
      if (held === undefined) return done(null, payload)
      undoChanges()
      try {
        done(null, payload)
      } catch (error) {
        // Fastify would have caught this, had it come up inside `send`.
        this.#reply.send(error)
      }
      for (const resume of held) resume()
    })
    if (flushed) return
    this.#held = []
    undoChanges = saveHead(this.#reply)
    Object.defineProperty(this.#reply, 'sent', ReplyWatch.#sentWhileHeld)
  }

  static #watchedSend (this: WatchedReply, payload?: unknown): FastifyReply {
    const watch = this[kWatch]
    if (!watch.decided && payload instanceof Error) watch.noteError(payload)
    watch.noteHeaders()
    watch.sendCalled = true
    return watch.#send.call(this, payload)
  }

  static #watchedThen (this: WatchedReply, fulfilled: () => void, rejected: (error: Error) => void): void {
    const watch = this[kWatch]
    watch.#onAwait()
    // Before 5.12.9 Fastify fulfils on a hang-up too, while the handler is still on its way to `send`.
    const wait = (): void => watch.#then.call(this, () => {
      if (this.sent || watch.sendCalled) fulfilled()
    }, rejected)
    if (watch.#held === undefined) wait()
    else watch.#held.push(wait)
  }

  static readonly #sentWhileHeld: PropertyDescriptor = {
    configurable: true,
    get (this: WatchedReply): boolean {
      return this[kWatch].#held !== undefined || Reflect.get(Object.getPrototypeOf(this), 'sent', this)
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
