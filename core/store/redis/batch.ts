import type { Tag } from './keyspace.js'
import type { Operation, Script } from './script.js'

/** What can be passed to Lua. Strings must be well-formed Unicode, and numbers finite. */
export type Argument = string | number | boolean | readonly Argument[]

/**
 * One caller's part of a batch. It is a class because V8 learns to put an object literal's instances in old space if they
 * tend to outlive a collection, as calls in flight do, and each dead one would then keep its caller's objects alive.
 */
export class Call<Reply = unknown> {
  readonly promise: Promise<Reply>
  readonly operation: Operation<Reply>
  resolve!: (reply: Reply) => void
  reject!: (error: Error) => void
  readonly undo: ((reply: Reply) => void) | undefined

  constructor (operation: Operation<Reply>, undo: ((reply: Reply) => void) | undefined) {
    this.operation = operation
    this.undo = undo
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve
      this.reject = reject
    })
  }
}

/** Operations of one script that go to Redis together, in the form that lua/batch.lua reads. */
export class Batch {
  readonly calls: Call[] = []
  /** The first place is the receipt's. */
  readonly keys: string[]
  /** The tags whose fence counters it needs. */
  readonly fenced: Tag[] = []
  /** The first six places are the header's. */
  readonly body: Argument[] = ['', 0, '', '', '', 0]
  /** The latest run of calls of one operation, and the place of its count in `body`. */
  #run = { name: '', keys: 0, args: 0, count: 0, place: 0 }

  constructor (readonly script: Script, readonly tag: Tag, readonly idempotent: boolean) {
    this.keys = idempotent ? [] : ['']
  }

  add<Reply> (call: Call<Reply>, tag: Tag, keys: readonly string[], args: readonly Argument[]): void {
    const { name, fenced } = call.operation
    if (fenced === true && !this.fenced.includes(tag)) this.body[5] = this.fenced.push(tag)
    if (name !== this.#run.name || keys.length !== this.#run.keys || args.length !== this.#run.args) {
      this.#run = { name, keys: keys.length, args: args.length, count: 0, place: this.body.push(name, keys.length, args.length, 0) - 1 }
    }
    this.body[this.#run.place] = ++this.#run.count
    this.calls.push(call as Call)
    for (const key of keys) this.keys.push(key)
    for (const argument of args) this.body.push(argument)
  }
}
