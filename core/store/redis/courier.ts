import { Bag } from '../../common/bag.js'
import { copyError } from '../../common/copy-error.js'
import { retryAfter, StoreUnavailable } from '../../common/errors.js'
import { isRecord } from '../../common/options.js'
import { deferred, type Deferred, ignore } from '../../common/promises.js'
import { telemetry } from '../../common/telemetry.js'
import type { Alarm, Clock } from '../../runtime/clock.js'
import { now } from '../../runtime/time.js'
import { closingError } from '../../runtime/lifecycle.js'
import type { Wakeups } from '../../runtime/wakeups.js'
import type { Batch, Call } from './batch.js'
import { type Connection, withoutSecrets } from './connection.js'
import type { Tag } from './keyspace.js'
import { Receipts } from './receipts.js'
import { Replicas } from './replicas.js'
import { ScriptCall } from './script-call.js'

const RETRY_MS = 20

/** What Redis says while it starts, fails over or moves a slot. */
const PASSING = /\b(LOADING|READONLY|TRYAGAIN|CLUSTERDOWN|MASTERDOWN|BUSY|MOVED|ASK|NOREPLICAS)\b/

/** The instance that sends the batches. */
export interface Sender {
  readonly instance: string
  readonly clock: Clock
  readonly wakeups: Wakeups
}

/** The reply of lua/batch.lua. */
type BatchReply = [time: number, mail?: [topic: string, message?: unknown][] | false, ...results: unknown[]]

/** A batch on its way. */
interface Flight {
  readonly batch: Batch
  /** '0' for a batch of reads, which has no receipt. */
  readonly number: string
  readonly timeout: Alarm
  readonly deadline: number
  /** The callers who are still waiting. */
  unanswered: readonly Call[]
  /** What has kept them waiting. */
  obstacle: Error | undefined
  /** Whether Redis may have run it. */
  written: boolean
  /** Whether its reply has come, though its callers may still wait for the replicas. */
  answered: boolean
  /** Whether an attempt was cut off, so that a refusal of the next does not prove that it never ran. */
  cutOff: boolean
  ended?: Deferred<void>
}

/** The cause goes to the log with the error, and stays out of the message, which HTTP clients get to see. */
function unavailable (cause: Error): Error {
  return retryAfter(1000, new StoreUnavailable('The coordination store is unavailable', { cause }))
}

/** Gets each batch run exactly once and answered before `storeTimeout`, whatever happens to the connection. */
export class Courier {
  /** Gets the tag of each batch that may have run, and failed without a reply. */
  onReplyLost: (tag: Tag) => void = ignore
  readonly #connection: Connection
  readonly #sender: Sender
  readonly #channels: string
  readonly #storeTimeout: number
  readonly #receiptLife: string
  readonly #replicas: Replicas | undefined
  readonly #receipts = new Receipts()
  readonly #flights = new Bag<Flight>()
  /** For each tag, a lower bound of Redis's time less `now()`, so that a deadline passes in Redis first. */
  readonly #offsets = new Map<Tag, number>()
  readonly #stalled: Flight[] = []
  readonly #retry: Alarm
  #sent = 0
  #heardAt = 0
  #lastWasAlone = true
  #closed = false

  constructor (connection: Connection, sender: Sender, channels: string, { storeTimeout, replicas }: { storeTimeout: number, replicas: number }) {
    this.#connection = connection
    this.#sender = sender
    this.#channels = channels
    this.#storeTimeout = storeTimeout
    // Past the deadline as well, so that a late repeat still tells what has to be undone.
    this.#receiptLife = String(2 * storeTimeout)
    this.#replicas = replicas > 0 ? new Replicas(connection, sender.clock, replicas, storeTimeout) : undefined
    this.#retry = sender.clock.alarm(() => {
      for (const flight of this.#stalled.splice(0)) this.#attempt(flight)
    })
  }

  /** Nothing is on its way, and the last call had no company. */
  get quiet (): boolean {
    return this.#flights.size === 0 && this.#lastWasAlone
  }

  send (batch: Batch): void {
    const deadline = now() + this.#storeTimeout
    const flight: Flight = {
      batch,
      number: batch.idempotent ? '0' : String(++this.#sent),
      timeout: this.#sender.clock.alarm(() => this.#timeOut(flight)).set(deadline),
      deadline,
      unanswered: batch.calls,
      obstacle: undefined,
      written: false,
      answered: false,
      cutOff: false
    }
    if (!batch.idempotent) batch.keys[0] = this.#receipts.take(batch.tag)
    this.#lastWasAlone = this.#flights.size === 0 && batch.calls.length === 1
    this.#flights.add(flight)
    // Behind any that waits to be sent again, or a release could overtake what it is meant to take back.
    const obstacle = this.#stalled.find((earlier) => earlier.batch.tag === batch.tag)?.obstacle
    if (this.#closed) this.#fail(flight, closingError())
    // A batch serves many callers, so it must not show in the trace of the one who happened to open or fill it.
    else if (obstacle === undefined) this.#sender.clock.background.run(() => this.#attempt(flight))
    else this.#stall(flight, obstacle)
  }

  /** Resolves once each batch that is on its way now, and may change something, has been answered or has failed. */
  settled (): Promise<unknown> {
    const changing = this.#flights.list().filter(({ batch }) => {
      return !batch.idempotent && batch.calls.some(({ operation }) => operation.probe !== true)
    })
    return Promise.all(changing.map((flight) => (flight.ended ??= deferred()).promise))
  }

  close (): void {
    this.#closed = true
    for (const flight of this.#flights.list()) this.#fail(flight, closingError())
    this.#replicas?.close()
  }

  #attempt (flight: Flight, bySource = false): void {
    if (!this.#flights.has(flight) && !this.#mayNeedUndoing(flight)) return
    const { client } = this.#connection
    if (client.status === 'end') return this.#fail(flight, unavailable(this.#connection.trouble))
    if (client.status !== 'ready') return this.#stall(flight, this.#connection.trouble)

    const { script, keys, fenced, body, tag } = flight.batch
    body[0] = flight.number
    // With no offset yet the batch comes too late on purpose, and the reply tells the time.
    // So does one whose callers were told of a failure, which is sent only to read its receipt.
    const offset = this.#flights.has(flight) ? this.#offsets.get(tag) : undefined
    body[1] = offset === undefined ? 0 : Math.floor(flight.deadline + offset)
    body[2] = this.#receiptLife
    body[3] = this.#channels
    body[4] = this.#sender.instance
    flight.obstacle = undefined
    flight.written = true
    const allKeys = [...keys, ...fenced.map((tag) => tag.fenceCounter)]
    this.#connection.evaluate(new ScriptCall(script, bySource, allKeys, JSON.stringify(body)))
      .then((reply) => this.#onReply(flight, JSON.parse(reply)))
      .catch((error: unknown) => this.#onError(flight, error))
  }

  /** A failed batch is still sent while its receipt may exist. It can no longer run, but the reply tells if it did. */
  #mayNeedUndoing ({ written, deadline, batch }: Flight): boolean {
    return written && !this.#closed && now() < deadline + 2 * this.#storeTimeout && batch.calls.some((call) => call.undo !== undefined)
  }

  #onError (flight: Flight, error: unknown): void {
    const cause = withoutSecrets(error)
    if (cause.message.startsWith('NOSCRIPT')) return this.#attempt(flight, true)
    const fromRedis = error instanceof Error && error.name === 'ReplyError'
    const refused = fromRedis && !PASSING.test(cause.message)
    flight.cutOff ||= !fromRedis
    if (refused) this.#fail(flight, unavailable(cause))
    if (!refused || flight.cutOff) this.#stall(flight, cause)
  }

  #stall (flight: Flight, obstacle: Error): void {
    flight.obstacle = obstacle
    if (this.#stalled.push(flight) === 1) this.#retry.set(now() + RETRY_MS)
  }

  #onReply (flight: Flight, [time, mail, ...replies]: BatchReply): void {
    const { calls, tag } = flight.batch
    this.#heardAt = now()
    this.#offsets.set(tag, time - this.#heardAt)
    const late = !this.#flights.has(flight)
    if (mail === undefined) return !late && this.#heardAt < flight.deadline - 2 ? this.#attempt(flight) : undefined
    flight.answered = true
    if (mail !== false) for (const [topic, message] of mail) this.#sender.wakeups.deliver(topic, message)

    const unconfirmed = new Map<Call, unknown>()
    calls.forEach((call, index) => {
      const reply = replies[index]
      if (isRecord(reply) && typeof reply.failed === 'string') this.#reject(call, unavailable(new Error(reply.failed)))
      else if (late) call.undo?.(reply)
      else if (this.#replicas !== undefined && call.operation.durable?.(reply) === true) unconfirmed.set(call, reply)
      else call.resolve(reply)
    })
    if (unconfirmed.size === 0) this.#land(flight)
    else void this.#confirm(flight, unconfirmed)
  }

  async #confirm (flight: Flight, replies: Map<Call, unknown>): Promise<void> {
    flight.unanswered = [...replies.keys()]
    flight.obstacle = new Error('too few replicas confirmed the write')
    const confirmed = await this.#replicas?.confirm(flight.batch.keys[0] ?? '', flight.number, flight.deadline)
    if (confirmed === true && this.#flights.has(flight)) {
      for (const [call, reply] of replies) call.resolve(reply)
      return this.#land(flight)
    }
    for (const [call, reply] of replies) call.undo?.(reply)
    this.#fail(flight, unavailable(flight.obstacle))
  }

  #land (flight: Flight): void {
    const { idempotent, tag, keys } = flight.batch
    flight.timeout.clear()
    flight.ended?.resolve()
    this.#flights.delete(flight)
    if (!idempotent) this.#receipts.giveBack(tag, keys[0] ?? '')
  }

  #timeOut (flight: Flight): void {
    this.#fail(flight, unavailable(flight.obstacle ?? new Error(`Redis did not answer within ${this.#storeTimeout} ms`)))
    if (this.#heardAt < flight.deadline - this.#storeTimeout) {
      // Counts as news, so that the next connection gets a whole time-out to prove itself.
      this.#heardAt = now()
      // After this turn's I/O, in case it was this process that stood still.
      const heardAt = this.#heardAt
      setImmediate(() => {
        if (this.#heardAt === heardAt && !this.#closed) this.#connection.distrust()
      })
    }
  }

  /** The receipt is not given back: a copy of the batch may still be on its way. */
  #fail (flight: Flight, error: Error): void {
    flight.timeout.clear()
    flight.ended?.resolve()
    if (!this.#flights.delete(flight)) return
    for (const call of flight.unanswered) this.#reject(call, copyError(error))
    const { idempotent, tag } = flight.batch
    if (flight.written && !flight.answered && !idempotent && !this.#closed) this.onReplyLost(tag)
  }

  #reject (call: Call, error: Error): void {
    if (!this.#closed) telemetry?.storeFailed()
    call.reject(error)
  }
}
