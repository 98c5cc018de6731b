import { copyError, withoutEffect } from '../../common/errors.js'
import { closingError } from '../../runtime/lifecycle.js'
import type { Runtime } from '../../runtime/runtime.js'
import { now } from '../../runtime/time.js'
import { BatchSender } from './batches/batch-sender.js'
import { Batcher } from './batches/batcher.js'
import { LONGEST_RECEIPT_MS } from './batches/receipts.js'
import { Undoer } from './batches/undo.js'
import { Call, type TimeLeft, type Undo } from './call.js'
import type { Connection } from './connection/connection.js'
import { Watchdog } from './connection/watchdog.js'
import { DataLoss } from './durability/data-loss.js'
import { Eviction } from './durability/eviction.js'
import { Primaries } from './durability/primaries.js'
import { Replicas, type ReplicasSetting } from './durability/replicas.js'
import { FlowControl } from './flow/flow-control.js'
import { keyIn, Keyspace, type Tag } from './keyspace.js'
import { Channels } from './messages/channels.js'
import { Scanner } from './scan.js'
import type { Argument, Operation } from './script.js'

/** How often a call that has failed is looked at, to see whether its receipt has been read. */
const LOOK_AGAIN_MS = 100

export interface EngineSettings {
  namespace: string
  storeTimeout: number
  replicas: ReplicasSetting
  allowEviction: boolean
  /** What the keys of the fence counters end with. Default: `'fence'`. */
  counter?: string
}

/**
 * Runs features' Lua operations on Redis. A call goes through flow control, which may hold it back or refuse it, then
 * into a batch with the others that were made with it, and with that to the sender.
 */
export class RedisEngine {
  readonly keyspace: Keyspace
  readonly connection: Connection
  readonly primaries: Primaries
  readonly replicas: Replicas
  readonly eviction: Eviction
  readonly dataLoss: DataLoss
  readonly channels: Channels
  readonly scanner: Scanner
  readonly #flow: FlowControl
  readonly #batcher: Batcher
  readonly #sender: BatchSender
  readonly #watchdog: Watchdog
  readonly #runtime: Runtime
  /** The tag of every batch on a server where a script may have keys of any tags. */
  readonly #anyTag: Tag
  #closed = false

  constructor (connection: Connection, runtime: Runtime, settings: EngineSettings) {
    this.connection = connection
    this.#runtime = runtime
    this.keyspace = new Keyspace(settings.namespace, connection.keyPrefix, settings.counter ?? 'fence')
    const { storeTimeout } = settings
    const channels = this.channels = new Channels(this.keyspace.root, () => connection.database)
    const primaries = this.primaries = new Primaries(connection)
    const replicas = this.replicas = new Replicas(connection, primaries, runtime, settings.replicas, storeTimeout)
    const eviction = this.eviction = new Eviction(primaries, runtime, settings.allowEviction)
    this.dataLoss = new DataLoss(runtime.log, connection.address)
    const undoer = new Undoer(runtime, replicas, (call) => this.#enqueue(call))
    this.scanner = new Scanner(connection, this.keyspace, storeTimeout)
    const watchdog = this.#watchdog = new Watchdog(connection, runtime.clock, storeTimeout)
    const sender = new BatchSender(connection, runtime, undoer, watchdog, {
      storeTimeout, channels, primaries, replicas, eviction
    })
    const batcher = this.#batcher = new Batcher(sender, storeTimeout)
    this.#sender = sender
    this.#flow = new FlowControl({ connection, batcher, sender, watchdog, clock: runtime.clock, storeTimeout })
    this.#anyTag = this.keyspace.tagOf('')
  }

  /**
   * Runs `operation` exactly once, or rejects with `STORE_UNAVAILABLE` within `storeTimeout`, after which it cannot
   * start. That time leaves out a stall of this process, and the wait for room on the link for a large value.
   * All `keys` must start with `tag.prefix`. A call that takes something says in `undo` how that is given back.
   */
  call<Reply> (
    operation: Operation<Reply>, tag: Tag, keys: readonly string[], args: readonly Argument[], undo?: Undo<Reply>,
    timeLeft: TimeLeft<Reply> = Infinity, party?: string
  ): Promise<Reply> {
    const call = new Call(operation, tag, keys, args, undo)
    call.timeLeft = timeLeft
    call.party = party
    this.#enqueue(call as Call)
    return call.promise
  }

  /**
   * As `call`, for a caller who needs to know whether the operation ran more than it needs an answer in time. After a
   * failure it waits until Redis can tell, for ten minutes at most. It then gives the reply, or an error that
   * `hadNoEffect`. It stops waiting when closing begins.
   */
  async callAndFindOut<Reply> (
    operation: Operation<Reply>, tag: Tag, keys: readonly string[], args: readonly Argument[]
  ): Promise<Reply> {
    let lateReply: Reply | undefined
    const call = new Call(operation, tag, keys, args, (reply) => void (lateReply = reply))
    const giveUpAt = now() + (call.minReceiptLife = LONGEST_RECEIPT_MS)
    this.#enqueue(call as Call)
    return call.promise.catch(async (error: Error) => {
      const { clock, lifecycle } = this.#runtime
      const wasInDoubt = call.effect === 'unknown'
      while (call.effect === 'unknown' && now() < giveUpAt && !lifecycle.closing) {
        await new Promise<void>((resolve) => clock.alarm(resolve).set(now() + LOOK_AGAIN_MS))
      }
      if (lateReply !== undefined) return lateReply
      throw wasInDoubt && call.effect === 'none' && now() < giveUpAt ? withoutEffect(error) : error
    })
  }

  /** Runs an operation on the one key that `space` has for a user's `key`. Otherwise it is like `call`. */
  callOn<Reply> (
    operation: Operation<Reply>, space: string, key: string, args: readonly Argument[], undo?: Undo<Reply>,
    timeLeft?: TimeLeft<Reply>
  ): Promise<Reply> {
    const tag = this.keyspace.tagOf(key)
    return this.call(operation, tag, [keyIn(tag, space, key)], args, undo, timeLeft)
  }

  /** Sentences for `health()`. */
  problems (): string[] {
    if (!this.#flow.overloaded) return []
    return ['The store is overloaded: this instance has more calls than Redis can answer in time, and refuses some.']
  }

  /**
   * Sets the one listener that hears of each tag whose server has gone silent, or has not answered a batch that may
   * have run.
   */
  onContactLost (listener: (tag: Tag) => void): void {
    this.#sender.onReplyLost = this.#watchdog.onSilence = listener
  }

  /** Resolves once the calls made so far that may change something have been answered or have failed. */
  settled (): Promise<unknown> {
    this.#batcher.flush()
    const calls = [...this.#flow.waitingCalls(), ...this.#sender.unansweredCalls()]
    const changing = calls.filter(({ operation }) => operation.idempotent !== true && operation.probe !== true)
    return Promise.allSettled(changing.map((call) => call.promise))
  }

  /** Fails what is unanswered and ends the connections that the suite opened. */
  close (): void {
    this.#closed = true
    this.#batcher.flush()
    this.#sender.close()
    this.replicas.close()
    const error = closingError()
    for (const call of this.#flow.clear()) call.failWithoutEffect(copyError(error))
    this.connection.close()
  }

  #enqueue (call: Call): void {
    if (this.#closed) call.failWithoutEffect(closingError())
    else this.#flow.add(call, this.connection.oneTagPerScript ? call.tag : this.#anyTag)
  }
}
