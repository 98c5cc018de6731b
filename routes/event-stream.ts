import { Readable } from 'node:stream'
import type { FastifyReply } from 'fastify'
import { ignore } from '../core/common/promises.js'
import { isGone, onClose } from '../plugins/guard/connection.js'
import { now } from '../core/runtime/time.js'
import type { Store } from '../core/store/store.js'
import { LONGEST_RESPONSE_MS, preventIdleTimeout } from './time-limits.js'

/** Route options for an event stream. @fastify/compress would hold its events back until it had a block of them. */
export const EVENT_STREAM_ROUTE = { exposeHeadRoute: false, compress: false } as const

export interface EventStreamOptions<Data> {
  store: Store
  heartbeat: number
  /** Gives the JSON value of an event. */
  show: (data: Data) => unknown
}

/**
 * Answers with server-sent events. The first is awaited before the headers go out, so that a refusal is an ordinary one.
 * `events` must end when the client hangs up and when the app closes.
 */
export async function eventStream<Data> (reply: FastifyReply, events: AsyncIterable<Data>, options: EventStreamOptions<Data>): Promise<Readable> {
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
  readonly #show: (data: Data) => unknown
  readonly #stop: () => void
  #first: IteratorResult<Data> | undefined
  #awaiting = false
  #wasStuck = false

  constructor (reply: FastifyReply, source: AsyncIterator<Data>, first: IteratorResult<Data>, { store, heartbeat, show }: EventStreamOptions<Data>) {
    super({ highWaterMark: 0 })
    this.#reply = reply
    this.#source = source
    this.#first = first
    this.#show = show

    const alarm = store.clock.alarm(() => {
      alarm.set(now() + heartbeat)
      this.#beat()
    }).set(now() + heartbeat)
    const tooOld = store.clock.alarm(() => this.destroy()).set(now() + LONGEST_RESPONSE_MS)
    // A client that does not read would never take the end of the stream.
    const closing = { interrupt: () => this.#stuck && this.destroy() }
    store.lifecycle.waits.add(closing)
    this.#stop = () => {
      alarm.clear()
      tooOld.clear()
      store.lifecycle.waits.delete(closing)
    }
    // One of the app's hooks may send something else, and then nobody reads or destroys this stream.
    onClose(reply, () => this.destroy())
  }

  get #stuck (): boolean {
    return this.isPaused()
  }

  override _read (): void {
    this.#wasStuck = false
    // A heartbeat makes the stream ask again while an event is still awaited.
    if (this.#awaiting) return
    this.#awaiting = true
    const next = this.#first === undefined ? this.#source.next() : Promise.resolve(this.#first)
    this.#first = undefined
    next.then(({ done, value }) => {
      this.#awaiting = false
      this.push(done === true ? null : `data: ${JSON.stringify(this.#show(value))}\n\n`)
    }).catch((error: Error) => this.destroy(isGone(this.#reply) ? undefined : error))
  }

  override _destroy (error: Error | null, done: (error: Error | null) => void): void {
    this.#stop()
    this.#source.return?.().catch(ignore)
    done(error)
  }

  /** Writing is also what makes the system notice a peer that has vanished. */
  #beat (): void {
    if (this.#stuck && this.#wasStuck) return void this.destroy()
    this.#wasStuck = this.#stuck
    if (this.#awaiting && !this.#stuck) this.push(':\n\n')
  }
}
