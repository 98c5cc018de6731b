import { ignore } from '../../../common/promises.js'
import type { Tag } from '../keyspace.js'

/** What the name of the channel that every instance listens on ends with. */
const EVERYONE = 'all'

/** Names the channels on which scripts send wake-ups. Channels ignore the database number, so it is in their names. */
export class Channels {
  /** Whether each tag has channels of its own, in its slot. Only a server that allows nothing else gets those. */
  perTag = false
  /** Is called when the app has moved its client to another database, which gives the channels other names. */
  onRename: () => void = ignore
  readonly #root: string
  readonly #databaseNow: () => number
  #database: number

  constructor (root: string, databaseNow: () => number) {
    this.#root = root
    this.#databaseNow = databaseNow
    this.#database = databaseNow()
  }

  /** What the names of the tag's channels start with. Each batch tells lua/messages.lua this. */
  prefixOf (tag: Tag): string {
    if (this.#database !== this.#databaseNow()) {
      this.#database = this.#databaseNow()
      this.onRename()
    }
    return `${this.perTag ? tag.prefix : this.#root}${this.#database}:`
  }

  /** The channels that `instance` listens on, in groups that can each be subscribed to with one command. */
  of (instance: string, tags: readonly Tag[]): string[][] {
    const prefixes = new Set(tags.map((tag) => this.prefixOf(tag)))
    return Array.from(prefixes, (prefix) => [prefix + instance, prefix + EVERYONE])
  }

  isForEveryone (channel: string): boolean {
    return channel.endsWith(`:${EVERYONE}`)
  }
}
