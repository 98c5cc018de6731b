import type { Call } from '../call.js'
import type { SendWindow } from '../flow/send-window.js'
import type { Tag } from '../keyspace.js'
import type { BatchSender } from './batch-sender.js'
import { Batch } from './batch.js'

/** Gathers calls into batches, and hands each to the sender when it is full or this pass of the event loop ends. */
export class Batcher {
  readonly #sender: BatchSender
  /** A batch has the earliest deadline of its calls, so their deadlines may differ by this much at most. */
  readonly #deadlineSlack: number
  /** The batches that still take calls. */
  #open: Batch[] = []

  constructor (sender: BatchSender, storeTimeout: number) {
    this.#sender = sender
    this.#deadlineSlack = storeTimeout / 20
  }

  /** Adds a call, which `window` counts already. */
  add (call: Call, tag: Tag, window: SendWindow): void {
    let batch = this.#open.find((open) => open.tag === tag && open.isOfKind(call))
    if (batch !== undefined && (batch.window !== window || !batch.hasRoomFor(call, this.#deadlineSlack))) {
      this.#send(batch)
      batch = undefined
    }
    if (batch === undefined) this.#open.push(batch = new Batch(call, tag, window))
    batch.add(call)
    if (batch.isFull) this.#send(batch)
  }

  /** Writes go first, so that a read sees every write that was asked for before it. */
  flush (): void {
    const batches = this.#open
    this.#open = []
    for (const batch of batches) if (!batch.idempotent) this.#sender.send(batch)
    for (const batch of batches) if (batch.idempotent) this.#sender.send(batch)
  }

  #send (batch: Batch): void {
    this.#open.splice(this.#open.indexOf(batch), 1)
    if (batch.idempotent) this.flush()
    this.#sender.send(batch)
  }
}
