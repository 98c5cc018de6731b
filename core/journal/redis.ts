import type { RedisEngine } from '../store/redis/engine.js'
import { Script } from '../store/redis/script.js'
import type { Journal, JournalEntry } from './journal.js'
import lua from './lua.generated.js'

const script = new Script([lua.journal])
const add = script.operation<true>('add')
const read = script.operation<[false, ...string[]]>('read', { priority: 'new', idempotent: true })

export class RedisJournal implements Journal {
  readonly #redis: RedisEngine

  constructor (redis: RedisEngine) {
    this.#redis = redis
  }

  add (text: string): Promise<unknown> {
    return this.#redis.callOn(add, 'journal', 'operators', [text])
  }

  async read (before: number, limit: number): Promise<JournalEntry[]> {
    const [, ...flat] = await this.#redis.callOn(read, 'journal', 'operators', [`(${before}`, limit])
    return flat.flatMap((text, i) => i % 2 === 0 ? [{ number: Number(flat[i + 1]), text }] : [])
  }
}
