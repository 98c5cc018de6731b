import { Bag } from '../../../common/bag.js'
import { TooLarge } from '../../../common/errors.js'
import { ignore, nextPass } from '../../../common/promises.js'
import { closingError } from '../../../runtime/lifecycle.js'
import type { Runtime } from '../../../runtime/runtime.js'
import { now } from '../../../runtime/time.js'
import type { Call } from '../call.js'
import type { Connection } from '../connection/connection.js'
import type { Watchdog } from '../connection/watchdog.js'
import type { Eviction } from '../durability/eviction.js'
import type { Primaries } from '../durability/primaries.js'
import type { Replicas } from '../durability/replicas.js'
import { classify, noAnswer, unavailable, withoutSecrets } from '../errors.js'
import type { Tag } from '../keyspace.js'
import type { Channels } from '../messages/channels.js'
import { BatchInFlight, type Confirmation } from './batch-in-flight.js'
import { Batch, type BatchReply } from './batch.js'
import { Receipts } from './receipts.js'
import { RetryQueue } from './retry-queue.js'
import { ScriptCall } from './script-call.js'
import type { Undoer } from './undo.js'

/** Redis can be set to close the connection on a request of this size, but not on a smaller one. */
const SUSPECT_SIZE = 1024 * 1024
/** A batch of that size is taken to be the cause once it has lost this many connections. */
const MOST_CUT_OFFS = 3

/** With less time left than this, a batch would reach Redis after its deadline. */
const LEAST_TIME_LEFT_MS = 2

export interface SenderSettings {
  storeTimeout: number
  channels: Channels
  primaries: Primaries
  replicas: Replicas
  eviction: Eviction
}

/** Writes each batch to Redis, and writes it again until it is answered or its `storeTimeout` has passed. */
export class BatchSender {
  /** Gets the tag of each batch that may have run, and failed without a reply. */
  onReplyLost: (tag: Tag) => void = ignore
  /** The sender calls this when there may be room for more batches. */
  onRoom: () => void = ignore
  readonly #connection: Connection
  readonly #runtime: Runtime
  readonly #undoer: Undoer
  readonly #settings: SenderSettings
  readonly #watchdog: Watchdog
  readonly #receipts = new Receipts()
  /** The batches whose callers wait. */
  readonly #inFlight = new Bag<BatchInFlight>()
  readonly #retries: RetryQueue
  /** For each tag, a lower bound of Redis's time minus `now()`. A lower bound makes a deadline pass in Redis first. */
  readonly #clockOffsets = new Map<Tag, number>()
  #lastWasAlone = true
  #closed = false

  constructor (connection: Connection, runtime: Runtime, undoer: Undoer, watchdog: Watchdog, settings: SenderSettings) {
    this.#connection = connection
    this.#runtime = runtime
    this.#undoer = undoer
    this.#settings = settings
    this.#watchdog = watchdog
    this.#retries = new RetryQueue(runtime.clock, (flights) => {
      for (const flight of flights) this.#write(flight)
      this.onRoom()
    })
  }

  /** Whether the instance is quiet: nothing is in flight, and the last batch held one call and was sent alone. */
  get idle (): boolean {
    return this.#inFlight.size === 0 && this.#lastWasAlone
  }

  /** Whether a batch for `tag` would be written at once, or fail at once. */
  takes (tag: Tag): boolean {
    const { client: { status }, heldBackBy } = this.#connection
    if (heldBackBy !== undefined) return false
    return status === 'end' || (status === 'ready' && this.#retries.firstFor(tag) === undefined)
  }

  /** What keeps batches for `tag` from being written, if that is known. */
  obstacleFor (tag: Tag): Error | undefined {
    const connection = this.#connection
    if (connection.heldBackBy !== undefined) return connection.heldBackBy
    return connection.client.status === 'ready' ? this.#retries.firstFor(tag)?.obstacle : connection.whyNotReady
  }

  send (batch: Batch): void {
    const { clock, background } = this.#runtime
    const receipt = batch.idempotent ? undefined : this.#receipts.take(batch.tag, batch.minReceiptLife)
    const timeout = clock.alarm(() => void this.#onTimeout(flight))
    const flight: BatchInFlight = new BatchInFlight(batch, receipt, this.#settings.storeTimeout, timeout, this.#undoer)
    this.#lastWasAlone = this.#inFlight.size === 0 && batch.calls.length === 1
    this.#inFlight.add(flight)
    if (this.#closed) return this.#fail(flight, closingError())

    // The batch queues behind any that waits to be written again. Otherwise a release could overtake what it is meant
    // to take back.
    const earlier = this.#retries.firstFor(batch.tag)
    if (earlier !== undefined) return this.#retryLater(flight, earlier.obstacle)
    // A batch serves many callers, so it must not show in the trace of the one who happened to open or fill it.
    background.run(() => this.#write(flight))
  }

  /** The calls of the batches for which callers wait. */
  unansweredCalls (): Call[] {
    return this.#inFlight.list().flatMap(({ batch }) => batch.calls)
  }

  close (): void {
    this.#closed = true
    for (const flight of this.#inFlight.list()) this.#fail(flight, closingError())
  }

  #write (flight: BatchInFlight, withSource = false): void {
    if (!this.#isWanted(flight)) return this.#leaveWindow(flight)
    const connection = this.#connection
    const { status } = connection.client
    if (status === 'end') this.#fail(flight, unavailable(connection.whyNotReady))
    if (status !== 'ready') return this.#retryLater(flight, connection.whyNotReady)

    const { batch, receipt, receiptLife } = flight
    const { channels, primaries, eviction } = this.#settings
    const primary = primaries.of(batch.tag)
    primary?.refresh()
    const args = batch.encode({
      number: receipt?.number ?? '0',
      deadline: this.#deadlineInRedis(flight),
      receiptLife: String(receiptLife),
      channels: channels.prefixOf(batch.tag),
      sender: this.#runtime.instance,
      full: (primary !== undefined && eviction.countsAsFull(primary)) || undefined
    })
    if (flight.delivery === 'not-run') flight.delivery = 'written'
    flight.lastWrittenAt = now()
    flight.obstacle = undefined
    if (batch.size < SUSPECT_SIZE) this.#watchdog.onWrite(batch.tag, flight.lastWrittenAt)
    const call = new ScriptCall(batch.script, withSource, batch.keys(receipt?.key), args)
    connection.evaluate(call)
      .then((reply) => this.#onReply(flight, call, JSON.parse(reply)))
      .catch((error: unknown) => this.#onError(flight, call, error))
  }

  /**
   * A deadline of 0 keeps the batch from running. That is for one that has failed and is written only to read its
   * receipt, and for the first of a tag, whose reply tells Redis's time.
   */
  #deadlineInRedis ({ state, batch, deadline }: BatchInFlight): number {
    const offset = this.#clockOffsets.get(batch.tag)
    return state === 'failed' || offset === undefined ? 0 : Math.floor(deadline + offset)
  }

  #onReply (flight: BatchInFlight, call: ScriptCall, [time, messages, ...results]: BatchReply): void {
    const receivedAt = now()
    this.#watchdog.onReply(flight.batch.tag, receivedAt)
    flight.batch.window?.onAnswer(flight.lastWrittenAt, receivedAt)
    this.#clockOffsets.set(flight.batch.tag, time - receivedAt)
    if (messages === undefined) return this.#onNotRun(flight, call)

    this.#leaveWindow(flight)
    if (messages !== false) for (const [topic, message] of messages) this.#runtime.wakeups.deliver(topic, message)
    const left = flight.state === 'sending' ? flight.batch.calls.slice(results.length) : []
    flight.answer(results, this.#confirmationFor(flight.batch))
    this.#sendAgain(left, flight)
    if (flight.state === 'done') this.#onAnswered(flight)
    else if (flight.state === 'confirming') void this.#confirm(flight)
  }

  /** Redis found the batch past the deadline that it was written with, and has no receipt for it. */
  #onNotRun (flight: BatchInFlight, call: ScriptCall): void {
    flight.onUnanswered(call.writes <= 1)
    if (flight.state === 'sending' && now() < flight.deadline - LEAST_TIME_LEFT_MS) return this.#write(flight)
    flight.obstacle = new Error('the call reached Redis after its deadline')
    // Until the real deadline, a copy from a broken connection can still arrive and run.
    const copyMayRun = flight.delivery === 'interrupted' && flight.lastWrittenAt < flight.deadline
    if (copyMayRun) return this.#retryLater(flight, flight.obstacle)
    flight.neverRan()
    this.#leaveWindow(flight)
  }

  #confirmationFor ({ tag, idempotent }: Batch): Confirmation {
    const { replicas } = this.#settings
    if (idempotent || !replicas.mustConfirm(tag)) return 'none'
    return replicas.strict ? 'strict' : 'auto'
  }

  async #confirm (flight: BatchInFlight): Promise<void> {
    const obstacle = flight.obstacle = new Error('too few replicas confirmed the write')
    if (flight.receipt !== undefined) await this.#settings.replicas.confirm(flight, flight.receipt)
    if (flight.state === 'done') this.#onAnswered(flight)
    else this.#fail(flight, unavailable(obstacle))
  }

  #onAnswered (flight: BatchInFlight): void {
    this.#inFlight.delete(flight)
    const { batch, receipt } = flight
    if (receipt !== undefined) this.#receipts.giveBack(batch.tag, receipt, batch.minReceiptLife)
  }

  #onError (flight: BatchInFlight, call: ScriptCall, error: unknown): void {
    const failure = classify(error)
    const cause = withoutSecrets(error)
    // An error answers only the last of the writes that the client made by itself.
    if (failure === 'interrupted' || call.writes > 1) flight.onUnanswered(false)
    else if (failure !== 'broken-off') flight.onUnanswered(true)

    switch (failure) {
      case 'unknown-script':
        return this.#write(flight, true)
      case 'temporary':
        return this.#retryLater(flight, cause)
      case 'interrupted':
        if (call.wasCutOff && flight.batch.size >= SUSPECT_SIZE) flight.cutOffs++
        if (flight.cutOffs < MOST_CUT_OFFS) return this.#retryLater(flight, cause)
        return this.#onRefused(flight, new TooLarge('Redis keeps closing the connection on a value of this size'))
      case 'too-large':
        return this.#onRefusedForOneCall(flight, new TooLarge(cause.message))
      case 'bad-key':
        return this.#onRefusedForOneCall(flight, cause)
      case 'refused':
      case 'broken-off':
        return this.#onRefused(flight, cause)
    }
  }

  /** Each call is sent again by itself, so that the one which is to blame fails alone. */
  #onRefusedForOneCall (flight: BatchInFlight, cause: Error): void {
    const { batch, state, delivery } = flight
    if (batch.calls.length === 1 || state !== 'sending' || delivery !== 'not-run') return this.#onRefused(flight, cause)
    flight.dissolve()
    this.#leaveWindow(flight)
    this.#inFlight.delete(flight)
    for (const call of batch.calls) this.#sendAgain([call], flight)
  }

  /** Sends calls of `flight` that did not run in a batch of their own, within the time that they have left. */
  #sendAgain (calls: Call[], flight: BatchInFlight): void {
    if (calls[0] === undefined) return
    const batch = new Batch(calls[0], flight.batch.tag)
    for (const call of calls) batch.add(call)
    batch.deadline = flight.answerBy
    this.send(batch)
  }

  #onRefused (flight: BatchInFlight, cause: Error): void {
    this.#fail(flight, unavailable(cause))
    this.#leaveWindow(flight)
    // An earlier write may have run, which only the receipt can tell.
    if (flight.delivery === 'interrupted') this.#retryLater(flight, cause)
    else flight.neverRan()
  }

  #isWanted (flight: BatchInFlight): boolean {
    return !this.#closed && (flight.state === 'sending' || flight.needsReceipt)
  }

  #retryLater (flight: BatchInFlight, obstacle: Error | undefined): void {
    if (!this.#isWanted(flight)) return this.#leaveWindow(flight)
    flight.obstacle = obstacle
    this.#retries.add(flight)
  }

  async #onTimeout (flight: BatchInFlight): Promise<void> {
    if (!flight.isTimeUp()) return
    // The answer may have come while this process was busy, so pending I/O is read first.
    await nextPass()
    if (!this.#inFlight.has(flight)) return
    this.#fail(flight, unavailable(flight.obstacle ?? noAnswer(this.#settings.storeTimeout)))
    this.#watchdog.onTimeout(flight.batch.tag, flight.since)
  }

  /** Does nothing if no caller waits any more. */
  #fail (flight: BatchInFlight, error: Error): void {
    if (!this.#inFlight.delete(flight)) return
    const { state, delivery, batch } = flight
    flight.fail(error)
    if (delivery === 'not-run') this.#leaveWindow(flight)
    else if (state === 'sending' && !batch.idempotent && !this.#closed) this.onReplyLost(batch.tag)
  }

  #leaveWindow ({ batch }: BatchInFlight): void {
    batch.leaveWindow()
    this.onRoom()
  }
}
