import { type Call, isLargeValue } from '../call.js'
import type { SendWindow } from '../flow/send-window.js'
import type { Tag } from '../keyspace.js'
import type { Argument, Script } from '../script.js'
import type { Receipt } from './receipts.js'

/** A batch of this many calls is small enough that Redis runs one while Node fills the next. */
export const BATCH_SIZE = 32

/** This is half of the lowest limit that Redis can be given for an argument, which leaves room for escapes. */
const BATCH_BYTES = 512 * 1024

/** What lua/batch.lua is told about a batch as a whole. A script's shortcut gets the same fields, in this order. */
export interface Header {
  /** The number rises with each batch of an instance. It is '0' for an idempotent batch, which has no receipt. */
  number: string
  /** From this moment of Redis's time on, the batch does not run. */
  deadline: number
  /** How long the receipt lives, in milliseconds. Lua passes a string on to Redis faster than a number. */
  receiptLife: string
  /** What lua/messages.lua builds the names of the channels from. */
  channels: string
  /** The ID of the instance that sends it. */
  sender: string
  /** The batch must act as on a full Redis. No shortcut takes such a batch. */
  full?: true | undefined
}

/** The reply of lua/batch.lua. It has only the time if the batch did not run. */
export type BatchReply = [time: number, messages?: [topic: string, message?: unknown][] | false, ...results: unknown[]]

/** Calls of one script that go to Redis together, in the form that lua/batch.lua reads. */
export class Batch {
  readonly script: Script
  /** With `oneTagPerScript`, the tag of all its calls. Otherwise it only says where the receipt is kept. */
  readonly tag: Tag
  readonly idempotent: boolean
  /** The receipt that all the batch's calls undo, if they are undo calls. */
  readonly undoes: Receipt | undefined
  readonly calls: Call[] = []
  /** The longest receipt life that one of the calls asks for. */
  minReceiptLife = 0
  /** The sum of its calls' sizes. */
  size = 0
  /** The earliest of its calls' deadlines. */
  deadline = Infinity
  /** The send window that counts the batch's calls, until the batch leaves it. */
  window: SendWindow | undefined
  readonly #keys: string[] = []
  readonly #fenceCounters: string[] = []
  /**
   * The calls, as one flat list of runs of the same operation. With a Lua table for each call, 64 callers get a third
   * fewer lock pairs a second (the benchmark's `pairs` row).
   */
  readonly #runs: Argument[] = []
  /** Long strings go as arguments of their own, where they need no escaping. Each has its place in the runs, from 1. */
  readonly #longValues: string[] = []
  readonly #longPlaces: number[] = []
  /** The latest run, and the place of its count in the list. */
  #lastRun = { name: '', keys: 0, args: 0, count: 0, place: 0 }

  /** An empty batch for calls of the same kind as `model`. */
  constructor (model: Call, tag: Tag, window?: SendWindow) {
    this.script = model.operation.script
    this.tag = tag
    this.idempotent = model.operation.idempotent === true
    this.undoes = model.undoes
    this.window = window
  }

  get isFull (): boolean {
    return this.calls.length === BATCH_SIZE
  }

  isOfKind ({ operation: { script, idempotent = false }, undoes }: Call): boolean {
    return script === this.script && idempotent === this.idempotent && undoes === this.undoes
  }

  /** Whether `call` is small enough, and its deadline within `slack` of the batch's. */
  hasRoomFor ({ size, deadline }: Call, slack: number): boolean {
    return this.size + size <= BATCH_BYTES && (deadline === this.deadline || Math.abs(deadline - this.deadline) < slack)
  }

  /** Takes the batch out of its send window, which makes room for other calls. It may be called again. */
  leaveWindow (): void {
    for (const call of this.calls) this.window?.remove(call)
    this.window = undefined
  }

  add (call: Call): void {
    const { operation: { name, fenced }, tag, keys, args } = call
    if (fenced === true && !this.#fenceCounters.includes(tag.fenceCounter)) this.#fenceCounters.push(tag.fenceCounter)
    const last = this.#lastRun
    if (name !== last.name || keys.length !== last.keys || args.length !== last.args) {
      const place = this.#runs.push(name, keys.length, args.length, 0) - 1
      this.#lastRun = { name, keys: keys.length, args: args.length, count: 0, place }
    }
    this.#runs[this.#lastRun.place] = ++this.#lastRun.count
    this.calls.push(call)
    this.minReceiptLife = Math.max(this.minReceiptLife, call.minReceiptLife)
    this.size += call.size
    this.deadline = Math.min(this.deadline, call.deadline)
    for (const key of keys) this.#keys.push(key)
    for (const argument of args) {
      if (isLargeValue(argument)) {
        this.#longValues.push(argument)
        this.#longPlaces.push(this.#runs.push(false))
      } else {
        this.#runs.push(argument)
      }
    }
  }

  /** The script's `KEYS`. */
  keys (receipt: string | undefined): string[] {
    const receipts = receipt === undefined ? [] : [receipt]
    if (this.undoes !== undefined) receipts.push(this.undoes.key)
    return [...receipts, ...this.#keys, ...this.#fenceCounters]
  }

  /** The script's `ARGV`: as lua/batch.lua reads it, or else as the script's shortcut does. */
  encode ({ number, deadline, receiptLife, channels, sender, full }: Header): string[] {
    const only = this.calls.length === 1 && this.undoes === undefined && !full ? this.calls[0] : undefined
    const shortcut = only?.operation.shortcut?.(only.args)
    if (only !== undefined && shortcut !== undefined) {
      return [only.operation.name, number, String(deadline), receiptLife, channels, sender, ...shortcut]
    }
    const json = JSON.stringify({
      number,
      deadline,
      receiptLife,
      channels,
      sender,
      full,
      fenceCounters: this.#fenceCounters.length,
      undoes: this.undoes?.number,
      long: this.#longPlaces.length > 0 ? this.#longPlaces : undefined,
      runs: this.#runs
    })
    return [json, ...this.#longValues]
  }
}
