import { Closing, withoutEffect } from '../../common/errors.js'
import { telemetry } from '../../common/telemetry.js'
import type { Receipt } from './batches/receipts.js'
import type { Tag } from './keyspace.js'
import type { Argument, Operation } from './script.js'

/** A call counts as this many bytes beyond its text, since even the smallest takes Redis some time. */
const BASE_SIZE = 512

/** From this many characters on, an argument or a reply is a large value. */
const LARGE = 16 * 1024

/**
 * Says how to give back what a call took, should its caller be told that it failed. The store does not ask if it knows
 * that the call never ran. Otherwise it asks up to twice:
 * 1. Without a reply, as soon as the call has failed. A backend that can name what it took, as by a ticket, answers
 *    now. Its undo call must be harmless if the call never ran, and harmless to repeat.
 * 2. If that gave nothing: with the reply, should the call turn out to have run. This undo call takes effect once.
 */
export type Undo<Reply> = (reply: Reply | undefined) => UndoCall | undefined

/**
 * How many milliseconds the thing that a call takes or keeps alive will last without the call's answer. Under
 * `replicas: 'auto'`, the call waits for a replica for half of that at most.
 */
export type TimeLeft<Reply> = number | ((reply: Reply) => number)

/** The call that gives back what a failed call took. It goes to the same tag. */
export interface UndoCall<Reply = unknown> {
  operation: Operation<Reply>
  /** The keys of the undo call. Default: the keys of the failed call. */
  keys?: readonly string[]
  args: readonly Argument[]
  /** For how long there can be something to give back. The store keeps trying for that long. */
  forMs: number
  /** Gets the reply, which is `late` if it came after a time-out or too few replicas confirmed it. Default: none. */
  onReply? (reply: Reply, late: boolean): void
}

/**
 * One caller's part of a batch. It is a class because V8 learns to put an object literal's instances in old space if
 * they tend to outlive a collection, as calls in flight do. Each dead one would then keep its caller's objects alive.
 */
export class Call<Reply = unknown> {
  readonly operation: Operation<Reply>
  readonly tag: Tag
  readonly keys: readonly string[]
  readonly args: readonly Argument[]
  /** About how many bytes the call puts on the wire, in both directions. */
  readonly size: number
  /** Whether the call stores or fetches a large value. New work does not count, since it must stay open to refusal. */
  readonly isLarge: boolean
  /** When the call's `storeTimeout` ends, on the scale of `now()`, if that began before it was sent. */
  deadline = Infinity
  readonly promise: Promise<Reply>
  resolve!: (reply: Reply) => void
  #reject!: (error: Error) => void
  /** This is unset if the call takes nothing, or once it has given its undo call. */
  undo: Undo<Reply> | undefined
  timeLeft: TimeLeft<Reply> = Infinity
  /** Who the call is for, if that is someone with many subjects. Under overload each party gets an equal share. */
  party: string | undefined
  /** What has been found out about the call since it failed. */
  effect: 'unknown' | 'ran' | 'none' = 'unknown'
  /**
   * For how long it must be possible to find out whether the call ran, if that is longer than a receipt usually lives.
   */
  minReceiptLife = 0
  /** Set for an undo call that may run only on a server that has this receipt. */
  undoes: Receipt | undefined

  constructor (
    operation: Operation<Reply>, tag: Tag, keys: readonly string[], args: readonly Argument[], undo?: Undo<Reply>
  ) {
    this.operation = operation
    this.tag = tag
    this.keys = keys
    this.args = args
    const replySize = operation.replySize?.(args) ?? 0
    this.size = BASE_SIZE + sizeOf(keys) + sizeOf(args) + replySize
    this.isLarge = this.size > LARGE && operation.priority !== 'new'
      && (replySize >= LARGE || args.some(isLargeValue))
    this.undo = undo
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve
      this.#reject = reject
    })
  }

  /** Calls with the same subject reach Redis in the order in which they were made. */
  get subject (): string | undefined {
    const { subject } = this.operation
    return subject === undefined ? this.keys[0] : subject(this.keys, this.args)
  }

  fail (error: Error): void {
    if (!(error instanceof Closing)) telemetry?.storeFailed()
    this.#reject(error)
  }

  /** Fails a call that did not run and never will. */
  failWithoutEffect (error: Error): void {
    this.effect = 'none'
    this.fail(withoutEffect(error))
  }
}

export function isLargeValue (argument: Argument): argument is string {
  return typeof argument === 'string' && argument.length >= LARGE
}

function sizeOf (values: readonly Argument[]): number {
  let size = 0
  for (const value of values) {
    size += typeof value === 'string' ? value.length : typeof value === 'object' ? sizeOf(value) : 8
  }
  return size
}
