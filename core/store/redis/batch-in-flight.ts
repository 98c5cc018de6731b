import { copyError } from '../../common/copy-error.js'
import { Closing } from '../../common/errors.js'
import { isRecord } from '../../common/options.js'
import { deferred, type Deferred } from '../../common/promises.js'
import { telemetry } from '../../common/telemetry.js'
import type { Alarm } from '../../runtime/clock.js'
import { now } from '../../runtime/time.js'
import type { Batch } from './batch.js'
import type { Call } from './call.js'
import { unavailable } from './errors.js'
import type { Receipt } from './receipts.js'
import type { Undoer } from './undo.js'

/**
 * What a batch's callers have been told.
 * - `sending`: nothing yet. The batch is on the wire, or waits to be written.
 * - `confirming`: Redis has run it, and those with a durable result wait for the replicas.
 * - `answered`: all have their results.
 * - `failed`: those who had no result got an error. The batch may still be written, but only to read its receipt.
 */
export type BatchState = 'sending' | 'confirming' | 'answered' | 'failed'

/**
 * What Redis may have seen of a batch.
 * - `unwritten`: nothing, so it has not run.
 * - `written`: Redis has answered each write so far, or is still to answer the last.
 * - `interrupted`: a write lost its connection, so an error in answer to a later one does not prove that it never ran.
 */
export type Delivery = 'unwritten' | 'written' | 'interrupted'

/** A batch that has been handed to the sender: its state, and what each change of state means for its callers. */
export class BatchInFlight {
  readonly batch: Batch
  /** An idempotent batch has none. */
  readonly receipt: Receipt | undefined
  readonly receiptLife: number
  /** When the callers are told that it failed, on the scale of `now()`. */
  readonly deadline: number
  delivery: Delivery = 'unwritten'
  lastWrittenAt = 0
  /** What keeps the callers waiting, if that is known. */
  obstacle: Error | undefined
  readonly #timeout: Alarm
  readonly #undoer: Undoer
  #state: BatchState = 'sending'
  /** The results that the replicas have yet to confirm. */
  #unconfirmed: Map<Call, unknown> | undefined
  #ended: Deferred<void> | undefined

  /** Sets `timeout` for the deadline, and clears it once no caller waits. */
  constructor (batch: Batch, receipt: Receipt | undefined, storeTimeout: number, timeout: Alarm, undoer: Undoer) {
    this.batch = batch
    this.receipt = receipt
    // The receipt outlives the deadline, so that a late repeat still tells what has to be undone.
    this.receiptLife = Math.max(2 * storeTimeout, Math.ceil(batch.minReceiptLife))
    this.deadline = now() + storeTimeout
    this.#timeout = timeout.set(this.deadline)
    this.#undoer = undoer
  }

  get state (): BatchState {
    return this.#state
  }

  /** Whether it has failed, and only its receipt can tell what there is to undo. */
  get needsReceipt (): boolean {
    return this.#state === 'failed'
      && this.delivery !== 'unwritten'
      && now() < this.deadline + this.receiptLife
      && this.batch.calls.some((call) => call.undo !== undefined && call.effect === 'unknown')
  }

  /** Resolves once no caller waits. Only for a batch that is `sending` or `confirming`. */
  ended (): Promise<void> {
    return (this.#ended ??= deferred()).promise
  }

  /** Redis has run it. With `replicated`, durable results are held back until `confirm`. */
  answer (results: readonly unknown[], replicated: boolean): void {
    if (this.#state === 'failed') return this.#answerLate(results)
    this.batch.calls.forEach((call, index) => {
      const result = results[index]
      if (isError(result)) {
        call.effect = 'none'
        this.#reject(call, unavailable(new Error(result.failed)))
      } else if (replicated && call.operation.durable?.(result) === true) {
        (this.#unconfirmed ??= new Map()).set(call, result)
      } else {
        call.resolve(result)
      }
    })
    if (this.#unconfirmed === undefined) return this.#end('answered')
    this.#state = 'confirming'
  }

  /** The replicas have it. */
  confirm (): void {
    for (const [call, result] of this.#unconfirmed ?? []) call.resolve(result)
    this.#end('answered')
  }

  /** Gives each caller who still waits a copy of `error`. */
  fail (error: Error): void {
    this.#end('failed')
    for (const call of this.#unconfirmed?.keys() ?? this.batch.calls) this.#reject(call, copyError(error))
    for (const [call, result] of this.#unconfirmed ?? []) this.#undoer.onLateReply(call, result, this)
    if (this.delivery === 'unwritten') this.neverRan()
  }

  /** Notes that it did not run and never will, so that there is no receipt to read. */
  neverRan (): void {
    for (const call of this.batch.calls) call.effect = 'none'
  }

  #answerLate (results: readonly unknown[]): void {
    this.batch.calls.forEach((call, index) => {
      if (isError(results[index])) call.effect = 'none'
      else this.#undoer.onLateReply(call, results[index], this)
    })
  }

  #reject (call: Call, error: Error): void {
    if (!(error instanceof Closing)) telemetry?.storeFailed()
    call.reject(error)
    this.#undoer.onFailure(call)
  }

  #end (state: 'answered' | 'failed'): void {
    this.#state = state
    this.#timeout.clear()
    this.#ended?.resolve()
  }
}

/** Whether an operation raised an error in Lua. */
function isError (result: unknown): result is { failed: string } {
  return isRecord(result) && typeof result.failed === 'string'
}
