import type { Argument, Call } from './call.js'
import type { Tag } from './keyspace.js'
import type { Script } from './script.js'

/** What lua/batch.lua is told about a batch as a whole. */
export interface Header {
  /** Rises with each batch of an instance. It is '0' for an idempotent batch, which has no receipt. */
  number: string
  /** In Redis's time. From then on the batch does not run. */
  deadline: number
  receiptLife: number
  /** What the names of channels start with. */
  channels: string
  /** The ID of the instance that sends it. */
  instance: string
}

/** The reply of lua/batch.lua. It has only the time if the batch did not run. */
export type BatchReply = [time: number, messages?: [topic: string, message?: unknown][] | false, ...results: unknown[]]

/** Calls of one script that go to Redis together, in the form that lua/batch.lua reads. */
export class Batch {
  readonly script: Script
  /** On a Cluster, the tag of all its calls. Otherwise it only says where the receipt is kept. */
  readonly tag: Tag
  readonly idempotent: boolean
  readonly calls: Call[] = []
  /** The most that one of its calls asks for. */
  minReceiptLife = 0
  readonly #keys: string[] = []
  readonly #fenceCounters: string[] = []
  /** The first six places are the header's. */
  readonly #body: Argument[] = ['', 0, '', '', '', 0]
  /** The latest run of calls of one operation, and the place of its count in the body. */
  #run = { name: '', keys: 0, args: 0, count: 0, place: 0 }

  constructor (script: Script, tag: Tag, idempotent: boolean) {
    this.script = script
    this.tag = tag
    this.idempotent = idempotent
  }

  add (call: Call, args: readonly Argument[]): void {
    const { operation: { name, fenced }, tag, keys } = call
    if (fenced === true && !this.#fenceCounters.includes(tag.fenceCounter)) this.#fenceCounters.push(tag.fenceCounter)
    if (name !== this.#run.name || keys.length !== this.#run.keys || args.length !== this.#run.args) {
      const place = this.#body.push(name, keys.length, args.length, 0) - 1
      this.#run = { name, keys: keys.length, args: args.length, count: 0, place }
    }
    this.#body[this.#run.place] = ++this.#run.count
    this.calls.push(call)
    this.minReceiptLife = Math.max(this.minReceiptLife, call.minReceiptLife)
    for (const key of keys) this.#keys.push(key)
    for (const argument of args) this.#body.push(argument)
  }

  /** The script's `KEYS`. */
  keys (receipt: string | undefined): string[] {
    return (receipt === undefined ? [] : [receipt]).concat(this.#keys, this.#fenceCounters)
  }

  /** The script's one argument. */
  encode (header: Header): string {
    const body = this.#body
    body[0] = header.number
    body[1] = header.deadline
    body[2] = String(header.receiptLife)
    body[3] = header.channels
    body[4] = header.instance
    body[5] = this.#fenceCounters.length
    return JSON.stringify(body)
  }
}
