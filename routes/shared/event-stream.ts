import { Readable } from 'node:stream'
import type { FastifyReply } from 'fastify'
import { ignore } from '../../core/common/promises.js'
import { now } from '../../core/runtime/time.js'
import type { Store } from '../../core/store/store.js'
import { isGone, onClose } from '../../plugins/guard/connection.js'
import { LONGEST_RESPONSE_MS, preventIdleTimeout } from './time-limits.js'

/** Route options for an event stream. @fastify/compress would hold its events back until it had a block of them. */
export const EVENT_STREAM_ROUTE = { exposeHeadRoute: false, compress: false } as const

export interface EventStreamOptions<Data> {
  store: Store
  /** The time between two comment lines on an idle stream, in milliseconds. */
  heartbeat: number
  /** Gives the value that is sent, as JSON, for an event. */
  toPayload: (data: Data) => unknown
}

/**
 * Answers with server-sent events. The first event is awaited before the headers go out, so that an early failure is
 * an ordinary error response. `events` must end when the client hangs up and when the app closes.
 */
export async function eventStream<Data> (
  reply: FastifyReply, events: AsyncIterable<Data>, options: EventStreamOptions<Data>
): Promise<Readable> {
  preventIdleTimeout(reply, options.store.clock)
  const source = events[Symbol.asyncIterator]()
  const stream = new EventStream(reply, source, await source.next(), options)
  reply.type('text/event-stream; charset=utf-8').header('x-accel-buffering', 'no')
  // A connection that went idle after closing began would hold up `app.close()` until its keep-alive ran out.
  if (reply.request.raw.httpVersionMajor === 1) reply.header('connection', 'close')
  return stream
}

/** Takes an event only when the socket has room for it, so nothing piles up behind a slow client. */
class EventStream<Data> extends Readable {
  readonly #reply: FastifyReply
  readonly #source: AsyncIterator<Data>
  readonly #toPayload: (data: Data) => unknown
  readonly #cleanUp: () => void
  #first: IteratorResult<Data> | undefined
  #awaitingEvent = false
  #blockedAtLastHeartbeat = false

  constructor (
    reply: FastifyReply,
    source: AsyncIterator<Data>,
    first: IteratorResult<Data>,
    { store, heartbeat, toPayload }: EventStreamOptions<Data>
  ) {
    super({ highWaterMark: 0 })
    this.#reply = reply
    this.#source = source
    this.#first = first
    this.#toPayload = toPayload

    const heartbeatAlarm = store.clock.alarm(() => {
      heartbeatAlarm.set(now() + heartbeat)
      this.#sendHeartbeat()
    }).set(now() + heartbeat)
    const ageLimit = store.clock.alarm(() => this.destroy()).set(now() + LONGEST_RESPONSE_MS)
    // A client that does not read would never receive the end of the stream, and so would hold up the shutdown.
    const closing = { interrupt: () => this.#blocked && this.destroy() }
    store.lifecycle.waits.add(closing)
    this.#cleanUp = () => {
      heartbeatAlarm.clear()
      ageLimit.clear()
      store.lifecycle.waits.delete(closing)
    }
    // One of the app's hooks may send something else, and then nobody reads or destroys this stream.
    onClose(reply, () => this.destroy())
  }

  /** Whether the socket is full, because the client is not reading. */
  get #blocked (): boolean {
    return this.isPaused()
  }

  override _read (): void {
    this.#blockedAtLastHeartbeat = false
    // A heartbeat makes the stream ask again while an event is still awaited.
    if (this.#awaitingEvent) return
    this.#awaitingEvent = true
    const next = this.#first === undefined ? this.#source.next() : Promise.resolve(this.#first)
    this.#first = undefined
    next.then(({ done, value }) => {
      this.#awaitingEvent = false
      this.push(done === true ? null : `data: ${JSON.stringify(this.#toPayload(value))}\n\n`)
    }).catch((error: Error) => this.destroy(isGone(this.#reply) ? undefined : error))
  }

  override _destroy (error: Error | null, done: (error: Error | null) => void): void {
    this.#cleanUp()
    this.#source.return?.().catch(ignore)
    done(error)
  }

  /**
   * Drops a client that has read nothing for a whole heartbeat, and otherwise writes a comment line. Writing is also
   * what makes the operating system notice a peer that has vanished.
   */
  #sendHeartbeat (): void {
    if (this.#blocked && this.#blockedAtLastHeartbeat) return void this.destroy()
    this.#blockedAtLastHeartbeat = this.#blocked
    if (this.#awaitingEvent && !this.#blocked) this.push(':\n\n')
  }
}
