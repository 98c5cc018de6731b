import type { FastifyReply, FastifyRequest } from 'fastify'
import { isRecord } from '../../core/common/options.js'
import type { ReplyWatch } from './reply.js'

/** Marks the config of a route whose handler is wrapped. */
export const kWatched = Symbol('fastify-coordination.watched')

const warnedServers = new WeakSet<object>()

export function isWatched (request: FastifyRequest): boolean {
  return kWatched in request.routeOptions.config
}

/** Tells each app once that it guards a route whose handler is not wrapped. */
export function warnUnwatched ({ is404, log, method, routeOptions, server }: FastifyRequest): void {
  if (is404 || warnedServers.has(server.server)) return
  warnedServers.add(server.server)
  log.warn(`fastify-coordination: ${method} ${routeOptions.url} was declared before the plugin had loaded, `
    + 'or outside its scope, so guards cannot see its handler end. '
    + 'Put `await app.register(coordination)` before the routes.')
}

/** A `replying` handler has returned no promise or awaits `reply`, and so ends when it sends. */
type HandlerState = 'pending' | 'running' | 'replying' | 'ended'

/**
 * Runs a request's handler, and knows whether it is still at work. Where other plugins have wrapped the handler, it
 * sees each layer, and the work lasts as long as any of them.
 */
export class HandlerWatch {
  /** Called once, when a handler that was `running` after its response was decided has ended. */
  onEnd: (() => void) | undefined
  /** The handler returned nothing after its client had left, so its empty response may mean that it gave up. */
  returnedNothingAfterHangUp = false
  #state: HandlerState = 'pending'
  /** Inner layers whose promise has not settled. */
  #innerLayers = 0
  #replyAwaited = false
  readonly #reply: FastifyReply
  readonly #watch: ReplyWatch
  readonly #onChange: () => void

  constructor (reply: FastifyReply, watch: ReplyWatch, onChange: () => void) {
    this.#reply = reply
    this.#watch = watch
    this.#onChange = onChange
  }

  get started (): boolean {
    return this.#state !== 'pending'
  }

  /** Whether a hook has answered without Fastify noticing. The guards are then ending, so the handler must not run. */
  get tooLate (): boolean {
    return this.#watch.sendCalled || this.#watch.decided
  }

  get running (): boolean {
    if (this.#state === 'running' || (this.#innerLayers > 0 && !this.#replyAwaited)) return true
    return this.#state === 'replying' && !this.#watch.sendCalled && !this.#watch.decided
  }

  /** Calls `handler`, and gives what Fastify is to take for its result. */
  run (handler: () => unknown): unknown {
    if (this.started) return this.#runInner(handler)
    if (this.tooLate) return undefined

    this.#state = 'running'
    let result: unknown
    try {
      result = handler()
    } catch (error) {
      this.#rethrow(error)
    }
    if (result !== this.#reply && isRecord(result) && typeof result.then === 'function') {
      return Promise.resolve(result).then((value) => this.#resolved(value), (error) => this.#rethrow(error))
    }
    this.#setState('replying')
    return result
  }

  /** A handler that waits for its reply has nothing left to do but send. */
  noteReplyAwaited (): void {
    if (!this.started) return
    this.#replyAwaited = true
    this.#setState(this.#state === 'running' ? 'replying' : this.#state)
  }

  #runInner (handler: () => unknown): unknown {
    const result = handler()
    if (!(result instanceof Promise)) return result
    this.#innerLayers++
    return result.finally(() => {
      this.#innerLayers--
      this.#setState(this.#state)
    })
  }

  #resolved (value: unknown): unknown {
    const reply = this.#reply
    this.#setState('ended')
    // Handing Fastify the reply keeps it from sending a second time.
    if (this.#watch.sendCalled) return value === undefined || !reply.sent ? reply : value
    // Fastify sends no empty response to a client that has left, and no hook would tell of the end.
    this.returnedNothingAfterHangUp = value === undefined && this.#watch.gone && !this.#watch.begun
    return this.returnedNothingAfterHangUp ? reply.send() : value
  }

  #rethrow (error: unknown): never {
    if (!this.#watch.sendCalled) this.#watch.noteError(error)
    this.#setState('ended')
    throw error
  }

  #setState (state: HandlerState): void {
    this.#state = state
    this.#onChange()
    const { onEnd } = this
    if (this.running) return
    this.onEnd = undefined
    onEnd?.()
  }
}
