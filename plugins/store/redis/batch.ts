import type { Tag } from './keyspace.js'
import type { Operation, Script } from './script.js'

/** What can be passed to Lua. Strings must be well-formed Unicode, and numbers finite. */
export type Argument = string | number | boolean | readonly Argument[]

/** One caller's part of a batch. */
export interface Call<Reply = unknown> {
  readonly operation: Operation<Reply>
  resolve (reply: Reply): void
  reject (error: Error): void
  undo? (reply: Reply): void
}

/** Operations of one script that go to Redis together, in the form that lua/batch.lua reads. */
export class Batch {
  readonly calls: Call[] = []
  /** The first place is the receipt's. */
  readonly keys: string[]
  /** The first four places are the header's. */
  readonly body: Argument[] = ['', 0, '', '']
  readonly #places = new Map<string, number>()

  constructor (readonly script: Script, readonly tag: Tag, readonly readOnly: boolean) {
    this.keys = readOnly ? [] : ['']
  }

  add (call: Call, keys: readonly string[], args: readonly Argument[]): void {
    this.calls.push(call)
    this.body.push(call.operation.name, keys.length, args.length)
    for (const key of keys) {
      let place = this.#places.get(key)
      if (place === undefined) this.#places.set(key, place = this.keys.push(key))
      this.body.push(place)
    }
    for (const argument of args) this.body.push(argument)
  }
}
