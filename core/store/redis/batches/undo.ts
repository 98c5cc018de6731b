import { ignore } from '../../../common/promises.js'
import type { Runtime } from '../../../runtime/runtime.js'
import { now } from '../../../runtime/time.js'
import { Call, type UndoCall } from '../call.js'
import { LONGEST_RECEIPT_MS, type Receipt } from './receipts.js'

/** The batch that a failed call went in. */
interface Origin {
  readonly receipt: Receipt | undefined
  readonly receiptLife: number
}

type Enqueue = (call: Call) => void

/** Gives back what failed calls took, in the way that each call's `undo` says, and retries while Redis is away. */
export class Undoer {
  readonly #runtime: Runtime
  readonly #replicas: { readonly inUse: boolean }
  readonly #enqueue: Enqueue

  constructor (runtime: Runtime, replicas: { readonly inUse: boolean }, enqueue: Enqueue) {
    this.#runtime = runtime
    this.#replicas = replicas
    this.#enqueue = enqueue
  }

  /** The caller is being told that `call` failed. It may have run or not. */
  onFailure (call: Call): void {
    const undoCall = call.undo?.(undefined)
    if (undoCall === undefined) return
    call.undo = undefined
    this.#retry(() => this.#send(call, undoCall, 0).promise, undoCall.forMs)
  }

  /** A call that was reported as failed did run. */
  onLateReply (call: Call, reply: unknown, origin: Origin): void {
    const undoCall = call.undo?.(reply)
    call.undo = undefined
    call.effect = 'ran'
    if (undoCall !== undefined) this.#runOnce(call, undoCall, origin)
  }

  /**
   * A second refund would take away somebody else's use, so a try is repeated only if it is known not to have run.
   * So would the refund of a use that a failover has lost. With replicas, which promise to outlast a failover, the undo
   * call therefore runs only on a server that has the failed call's receipt, and only for as long as that lives.
   */
  #runOnce (failed: Call, undoCall: UndoCall, origin: Origin): void {
    const { inUse } = this.#replicas
    const undoes = inUse ? origin.receipt : undefined
    const forMs = Math.min(undoCall.forMs, inUse ? origin.receiptLife : LONGEST_RECEIPT_MS)
    const receiptMayExpireAt = now() + forMs
    let lastTry: Call | undefined
    this.#retry(async () => {
      if (lastTry?.effect === 'ran' || (lastTry !== undefined && now() >= receiptMayExpireAt)) return
      if (lastTry?.effect === 'unknown') throw new Error('The receipt of the last try has not been read yet')
      lastTry = this.#send(failed, undoCall, forMs, undoes)
      await lastTry.promise
    }, forMs)
  }

  #retry (attempt: () => Promise<unknown>, forMs: number): void {
    if (!this.#runtime.lifecycle.closed) void this.#runtime.retryInBackground(attempt, forMs)
  }

  #send (failed: Call, undoCall: UndoCall, minReceiptLife: number, undoes?: Receipt): Call {
    const { operation, keys = failed.keys, args, onReply } = undoCall
    // A call's receipt is read only if it has an `undo`. This one has nothing to give back, and passes the reply on.
    const onLateReply = (reply: unknown): undefined => {
      if (reply !== undefined) onReply?.(reply, true)
    }
    const needsReceipt = minReceiptLife > 0 || onReply !== undefined
    const call = new Call(operation, failed.tag, keys, args, needsReceipt ? onLateReply : undefined)
    call.minReceiptLife = minReceiptLife
    call.undoes = undoes
    call.promise.then((reply) => onReply?.(reply, false)).catch(ignore)
    this.#enqueue(call)
    return call
  }
}
