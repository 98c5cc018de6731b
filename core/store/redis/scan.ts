import type { Redis } from 'ioredis'
import { StoreUnavailable } from '../../common/errors.js'
import { now } from '../../runtime/time.js'
import { within } from '../../runtime/time-limit.js'
import { badCursor, fromCursor, matcherOf, type Page, type Search, toCursor } from '../pages.js'
import { RedactedCommand } from './batches/script-call.js'
import type { Connection } from './connection/connection.js'
import { unavailable, withoutSecrets } from './errors.js'
import type { Keyspace } from './keyspace.js'

/** The most keys that one SCAN looks at. The script that then reads them all holds Redis for a millisecond or two. */
const LARGEST_STEP = 250
/** A page begins no further step after this long. */
const PAGE_MS = 80

/** How far a listing has got. */
interface Place {
  /** The number of a primary, in the order of their addresses, and SCAN's cursor on it. */
  node: number
  at: string
  /** For a step that has more items than a page: the last key that was given, and where that step ended. */
  after: string
  endsAt: string
  /** How many keys have been looked at, of about how many. */
  searched: number
  total: number
}

const START: Place = { node: 0, at: '0', after: '', endsAt: '', searched: 0, total: 0 }

const literal = (text: string): string => text.replace(/[*?[\]\\]/g, '\\$&')

/** A pattern works on bytes, so it gets only the longest stretch of ASCII in `search`, in either letter case. */
function containing (search: string): string {
  const [longest] = (search.normalize('NFC').match(/[ -~]+/g) ?? []).sort((a, b) => b.length - a.length)
  if (longest === undefined) return '*'
  return `*${literal(longest).replace(/[a-z]/gi, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`)}*`
}

const addressOf = ({ options }: Redis): string => `${options.host}:${options.port}`

/**
 * Lists keys with SCAN. That is sent as a command and not from a script, since a cluster behind one address would run
 * the script on one shard only.
 */
export class Scanner {
  readonly #connection: Connection
  readonly #root: string
  readonly #storeTimeout: number

  constructor (connection: Connection, { root }: Keyspace, storeTimeout: number) {
    this.#connection = connection
    this.#root = root
    this.#storeTimeout = storeTimeout
  }

  /** The names of further `spaces` must start with that of the first. */
  async page<Item> (spaces: [string, ...string[]], search: Search<Item>): Promise<Page<Item>> {
    const { limit } = search
    let place = fromCursor(search.cursor, START)
    const nodes = this.#primaries()
    const until = now() + PAGE_MS
    if (search.cursor === undefined) place = { ...place, total: await this.#countKeys(nodes) }

    const items: Item[] = []
    let step = place.after === '' ? Math.min(limit, LARGEST_STEP) : 1
    for (let node = nodes[place.node]; node !== undefined; node = nodes[place.node]) {
      const { next, found } = await this.#step(node, place.at, step, spaces, search)
      const unseen = found.filter(({ key }) => next !== place.endsAt || key > place.after)
      const room = limit - items.length
      if (unseen.length <= room) {
        items.push(...unseen.map(({ item }) => item))
        const { node: number, searched, total } = place
        place = { ...START, node: next === '0' ? number + 1 : number, at: next, searched: searched + step, total }
        if (items.length === limit || now() > until) break
        if (unseen.length < room / 4) step = Math.min(2 * step, LARGEST_STEP)
      } else if (items.length > 0) {
        break
      } else if (step > 1) {
        step = Math.ceil(step * limit / unseen.length / 2)
      } else {
        const first = unseen.sort((a, b) => a.key < b.key ? -1 : 1).slice(0, limit)
        items.push(...first.map(({ item }) => item))
        place = { ...place, after: first.at(-1)?.key ?? '', endsAt: next }
        break
      }
    }
    if (place.node >= nodes.length) return { items, cursor: null, progress: 1 }
    return { items, cursor: toCursor(place), progress: Math.min(0.99, place.searched / Math.max(1, place.total)) }
  }

  async #step<Item> (
    node: Redis, at: string, count: number, spaces: [string, ...string[]], search: Search<Item>
  ): Promise<{ next: string, found: { key: string, item: Item }[] }> {
    const matches = matcherOf(search)
    const kind = spaces.length === 1 ? spaces[0] : `${spaces[0]}*`
    // The text that is searched for may overlap the prefix, so a pattern can have only one of them.
    const rest = search.search === '' ? `${literal(search.prefix)}*` : containing(search.search)
    const pattern = `${literal(this.#root)}{??}:${kind}:${rest}`
    const command = new RedactedCommand('scan', [], [at, 'MATCH', pattern, 'COUNT', String(count)])
    const reply = command.reply((raw) => raw as [Buffer, Buffer[]])
    node.sendCommand(command)
    const [next, keys] = await this.#answer(reply, search.cursor)

    const found = await Promise.all([...new Set(keys.map(String))].map(async (key) => {
      const [, space = '', name = ''] = /^\{..\}:([^:]*):(.*)$/s.exec(key.slice(this.#root.length)) ?? []
      const item = spaces.includes(space) && matches(name) ? await search.describe(name) : undefined
      return item === undefined ? [] : [{ key, item }]
    }))
    return { next: String(next), found: found.flat() }
  }

  #primaries (): Redis[] {
    const connection = this.#connection
    if (connection.client.status !== 'ready') throw unavailable(connection.whyNotReady)
    return connection.primaries().sort((a, b) => addressOf(a) < addressOf(b) ? -1 : 1)
  }

  /** Only the listing's progress depends on this count, so a server that does not give it counts as empty. */
  async #countKeys (nodes: Redis[]): Promise<number> {
    const line = new RegExp(`^db${this.#connection.database}:keys=(\\d+)`, 'm')
    const texts = await this.#answer(Promise.all(nodes.map((node) => node.info('keyspace').catch(() => ''))))
    return texts.reduce((sum, text) => sum + Number(line.exec(text)?.[1] ?? 0), 0)
  }

  #answer<Reply> (reply: Promise<Reply>, cursor?: string): Promise<Reply> {
    return within(this.#storeTimeout, reply).catch((error: unknown) => {
      const cause = withoutSecrets(error)
      if (cause.message.startsWith('ERR invalid cursor')) badCursor(cursor)
      if (!/^(NOPERM|ERR unknown command)/.test(cause.message)) throw unavailable(cause)
      const message = 'A listing needs the command SCAN, which Redis refuses. Add +scan to the ACL.'
      throw new StoreUnavailable(message, { cause })
    })
  }
}
