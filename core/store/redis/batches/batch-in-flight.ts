import { copyError, Full } from '../../../common/errors.js'
import { isRecord } from '../../../common/options.js'
import type { Alarm } from '../../../runtime/clock.js'
import { now } from '../../../runtime/time.js'
import type { Call } from '../call.js'
import { unavailable } from '../errors.js'
import type { Batch } from './batch.js'
import type { Receipt } from './receipts.js'
import type { Undoer } from './undo.js'

/**
 * What a batch's callers have been told.
 * - `sending`: nothing yet. The batch is on the wire, or waits to be written.
 * - `confirming`: Redis has run it, and those with a durable result wait for the replicas.
 * - `done`: all have their results, or have gone on to other batches.
 * - `failed`: those who had no result got an error. The batch may still be written, but only to read its receipt.
 */
export type BatchState = 'sending' | 'confirming' | 'done' | 'failed'

/**
 * What Redis may have seen of a batch.
 * - `not-run`: it has not been written, or Redis has turned away each write.
 * - `written`: Redis has run the last write, or is still to answer it.
 * - `interrupted`: nobody knows what became of a write, so the answer to a later one does not prove that it never ran.
 */
export type Delivery = 'not-run' | 'written' | 'interrupted'

/** A result that waits for the replicas, and the time until which it can wait. */
interface Unconfirmed {
  result: unknown
  patientUntil: number
}

/** Which results wait for the replicas: none, all durable ones for as long as it takes, or as `'auto'` has it. */
export type Confirmation = 'none' | 'strict' | 'auto'

/** A batch that has been handed to the sender: its state, and what each change of state means for its callers. */
export class BatchInFlight {
  readonly batch: Batch
  /** An idempotent batch has no receipt. */
  readonly receipt: Receipt | undefined
  readonly receiptLife: number
  /** When the batch's `storeTimeout` began. All times are on the scale of `now()`. */
  readonly since: number
  /** When the callers are told that the batch has failed. */
  answerBy: number
  delivery: Delivery = 'not-run'
  /** How often the batch was put off for a later try, and how often its socket was closed under it. */
  retries = 0
  cutOffs = 0
  lastWrittenAt = 0
  /** What keeps the callers waiting, if that is known. */
  obstacle: Error | undefined
  readonly #timeout: Alarm
  readonly #madeAt: number
  readonly #halfTime: number
  readonly #undoer: Undoer
  #inSecondHalf = false
  #state: BatchState = 'sending'
  /** The results that the replicas have yet to confirm. */
  #unconfirmed: Map<Call, Unconfirmed> | undefined

  /** Sets the alarm `timeout` for half of the batch's time, and clears it once no caller waits. */
  constructor (batch: Batch, receipt: Receipt | undefined, storeTimeout: number, timeout: Alarm, undoer: Undoer) {
    this.batch = batch
    this.receipt = receipt
    // The receipt outlives the deadline, so that a late repeat still tells what has to be undone.
    this.receiptLife = Math.max(2 * storeTimeout, Math.ceil(batch.minReceiptLife))
    const time = this.#madeAt = now()
    this.answerBy = Math.min(time + storeTimeout, batch.deadline)
    this.since = this.answerBy - storeTimeout
    this.#halfTime = (this.answerBy - time) / 2
    this.#timeout = timeout.set(time + this.#halfTime)
    this.#undoer = undoer
  }

  get state (): BatchState {
    return this.#state
  }

  /**
   * From this time on the batch must not start. Even after a stall, that is before the receipt of an earlier write can
   * expire.
   */
  get deadline (): number {
    return Math.min(this.answerBy, this.since + 0.75 * this.receiptLife)
  }

  /** When the first of its unconfirmed calls can wait no longer. */
  get patientUntil (): number {
    return Math.min(...Array.from(this.#unconfirmed?.values() ?? [], ({ patientUntil }) => patientUntil))
  }

  /** Whether the batch has failed, and only its receipt can tell what there is to undo. */
  get needsReceipt (): boolean {
    return this.#state === 'failed'
      && this.delivery !== 'not-run'
      && now() < this.deadline + this.receiptLife
      && this.batch.calls.some((call) => call.undo !== undefined && call.effect === 'unknown')
  }

  /**
   * Gives whether time is up. Call this when `timeout` rings. The second half of the time starts only when the first
   * has been seen to end, so that a stall of this process does not use it all.
   */
  isTimeUp (): boolean {
    if (this.#inSecondHalf) return true
    this.#inSecondHalf = true
    this.answerBy = Math.max(this.answerBy, now() + this.#halfTime)
    this.#timeout.set(this.answerBy)
    return false
  }

  /** Ends a batch that has not run, because its calls go on in other batches. */
  dissolve (): void {
    this.#end('done')
  }

  /** Redis has run the calls that have `results`. Those that need a `confirmation` are held back until `confirm`. */
  answer (results: readonly unknown[], confirmation: Confirmation): void {
    if (this.#state === 'failed') return this.#answerLate(results)
    results.forEach((result, index) => {
      const call = this.batch.calls[index] as Call
      if (isError(result)) {
        call.effect = 'none'
        // A full Redis refuses an operation before it has changed anything. Any other error may come halfway.
        const cause = result.failed.startsWith('OOM') ? new Full(result.failed) : new Error(result.failed)
        this.#reject(call, unavailable(cause), !(cause instanceof Full))
      } else if (confirmation !== 'none' && needsReplicas(call, result, confirmation)) {
        const patientUntil = confirmation === 'strict' ? Infinity : this.#halfwayToEnd(call, result)
        this.#unconfirmed ??= new Map()
        this.#unconfirmed.set(call, { result, patientUntil })
      } else {
        call.resolve(result)
      }
    })
    if (this.#unconfirmed === undefined) return this.#end('done')
    this.#state = 'confirming'
  }

  /** Gives the calls that can wait only until `time` their results. With `Infinity`, that is all of them. */
  confirm (time: number): void {
    if (this.#state !== 'confirming' || this.#unconfirmed === undefined) return
    for (const [call, { result, patientUntil }] of this.#unconfirmed) {
      if (patientUntil > time) continue
      this.#unconfirmed.delete(call)
      call.resolve(result)
    }
    if (this.#unconfirmed.size === 0) this.#end('done')
  }

  /** Gives each caller who still waits a copy of `error`. */
  fail (error: Error): void {
    this.#end('failed')
    const mayHaveRun = this.delivery !== 'not-run'
    for (const call of this.#unconfirmed?.keys() ?? this.batch.calls) this.#reject(call, copyError(error), mayHaveRun)
    for (const [call, { result }] of this.#unconfirmed ?? []) this.#undoer.onLateReply(call, result, this)
  }

  /** Notes that a write has ended without a result. Unless Redis `turnedItAway`, it may have run. */
  onUnanswered (turnedItAway: boolean): void {
    if (!turnedItAway) this.delivery = 'interrupted'
    else if (this.delivery === 'written') this.delivery = 'not-run'
    if (this.#state === 'failed' && this.delivery === 'not-run') this.neverRan()
  }

  /** Notes that the batch did not run and never will, so that there is no receipt to read. */
  neverRan (): void {
    for (const call of this.batch.calls) call.effect = 'none'
  }

  /**
   * A call waits for a replica for half of the time that it has left. The other half is for asking the primary again,
   * and for the caller to use its result.
   */
  #halfwayToEnd ({ timeLeft }: Call, result: unknown): number {
    const end = Math.min(this.answerBy, this.#madeAt + (typeof timeLeft === 'number' ? timeLeft : timeLeft(result)))
    return (now() + end) / 2
  }

  #answerLate (results: readonly unknown[]): void {
    this.batch.calls.forEach((call, index) => {
      if (index >= results.length || isError(results[index])) call.effect = 'none'
      else this.#undoer.onLateReply(call, results[index], this)
    })
  }

  #reject (call: Call, error: Error, mayHaveRun: boolean): void {
    if (!mayHaveRun) return call.failWithoutEffect(error)
    call.fail(error)
    this.#undoer.onFailure(call)
  }

  #end (state: 'done' | 'failed'): void {
    this.#state = state
    this.#timeout.clear()
  }
}

function needsReplicas ({ operation }: Call, result: unknown, confirmation: Confirmation): boolean {
  return (confirmation === 'strict' || operation.expendable !== true) && operation.durable?.(result) === true
}

/** Whether an operation raised an error in Lua. */
function isError (result: unknown): result is { failed: string } {
  return isRecord(result) && typeof result.failed === 'string'
}
