import { type Argument, Batch, Call } from './batch.js'
import type { Connection } from './connection.js'
import { Courier, type Sender } from './courier.js'
import { keyIn, Keyspace, type Tag } from './keyspace.js'
import type { Operation } from './script.js'

/** Small enough that Redis runs one batch while Node fills the next. */
const BATCH_SIZE = 32

export interface EngineSettings {
  namespace: string
  storeTimeout: number
  replicas: number
  /** What the keys of the fence counters end with. Default: `'fence'`. */
  counter?: string
}

/** Runs features' Lua operations on Redis, gathering those of one event-loop turn into one script call. */
export class RedisEngine {
  readonly keyspace: Keyspace
  readonly connection: Connection
  /** With replicas, a grant that came by message must be confirmed by a `durable` operation before it is relied on. */
  readonly replicated: boolean
  /** What channel names start with. Channels ignore the database number, so it is put in. */
  readonly channels: string
  readonly #courier: Courier
  #open: Batch[] = []
  #scheduled = false

  constructor (connection: Connection, sender: Sender, settings: EngineSettings) {
    this.connection = connection
    this.keyspace = new Keyspace(settings.namespace, connection.keyPrefix, settings.counter ?? 'fence')
    this.replicated = settings.replicas > 0
    this.channels = `${this.keyspace.root}${connection.database}:`
    this.#courier = new Courier(connection, sender, this.channels, settings)
  }

  /**
   * Runs `operation` exactly once, or rejects with `STORE_UNAVAILABLE` within `storeTimeout`, after which it cannot start.
   * All `keys` must start with `tag.prefix`. `undo` is called if it turns out that an operation which was reported as
   * failed did run: its reply came late, or too few replicas confirmed it.
   */
  call<Reply> (operation: Operation<Reply>, tag: Tag, keys: readonly string[], args: readonly Argument[], undo?: (reply: Reply) => void): Promise<Reply> {
    const call = new Call(operation, undo)
    const batch = this.#batchFor(operation, tag)
    batch.add(call, tag, keys, args)
    if (batch.calls.length === BATCH_SIZE) this.#send(batch)
    else this.#schedule()
    return call.promise
  }

  /** As `call`, for an operation on the one key that `space` has for a user's `key`. */
  callOn<Reply> (operation: Operation<Reply>, space: string, key: string, args: readonly Argument[], undo?: (reply: Reply) => void): Promise<Reply> {
    const tag = this.keyspace.tagOf(key)
    return this.call(operation, tag, [keyIn(tag, space, key)], args, undo)
  }

  /** Sets the one listener that hears of each batch which may have run, and whose reply did not come in time. */
  onReplyLost (listener: (tag: Tag) => void): void {
    this.#courier.onReplyLost = listener
  }

  /** Resolves once the calls made so far that may change something have been answered or have failed. */
  settled (): Promise<unknown> {
    this.#flush()
    return this.#courier.settled()
  }

  /** Fails what is unanswered and ends the connections that the suite opened. */
  close (): void {
    this.#flush()
    this.#courier.close()
    this.connection.close()
  }

  #batchFor ({ script, idempotent = false }: Operation<unknown>, tag: Tag): Batch {
    const { isCluster } = this.connection
    for (const batch of this.#open) {
      if (batch.script === script && batch.idempotent === idempotent && (!isCluster || batch.tag === tag)) return batch
    }
    const batch = new Batch(script, isCluster ? tag : this.keyspace.tagOf(''), idempotent)
    this.#open.push(batch)
    return batch
  }

  /** A lone caller gets its batch sent at once. With others about, it pays to gather the rest of the turn's I/O first. */
  #schedule (): void {
    if (this.#scheduled) return
    this.#scheduled = true
    if (this.#courier.quiet) process.nextTick(this.#flush)
    else setImmediate(this.#flush)
  }

  #send (batch: Batch): void {
    this.#open.splice(this.#open.indexOf(batch), 1)
    if (batch.idempotent) this.#flush()
    this.#courier.send(batch)
  }

  /** Writes go first, so that a read sees every write that was asked for before it. */
  readonly #flush = (): void => {
    const batches = this.#open
    this.#open = []
    this.#scheduled = false
    for (const batch of batches) if (!batch.idempotent) this.#courier.send(batch)
    for (const batch of batches) if (batch.idempotent) this.#courier.send(batch)
  }
}
