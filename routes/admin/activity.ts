import type { Static } from '@sinclair/typebox'
import { randomToken } from '../../core/common/tokens.js'
import type { Journal } from '../../core/journal/journal.js'
import { matcherOf } from '../../core/store/pages.js'
import type { Store } from '../../core/store/store.js'
import type { AdminActionsQuerySchema, AdminActionsResponseSchema } from './api/action-schemas.js'

export type Action = Static<typeof AdminActionsResponseSchema>['actions'][number]

/** An entry that the store does not take at once is tried again for this long. */
const RETRY_MS = 600_000
const ENTRIES_PER_READ = 100
/** A title can have 1,000 units, and the record of a change names only this many. */
const LONGEST_LIST = 100

const shortened = (_name: string, value: unknown): unknown =>
  Array.isArray(value) ? value.slice(0, LONGEST_LIST) : value

/** Who changed what. All the operators' routes on a store write to one journal, and each reads what it `shows`. */
export class Activity {
  readonly #store: Store
  readonly #journal: Journal
  readonly #shows: (action: Action) => boolean

  constructor (store: Store, journal: Journal, shows: (action: Action) => boolean) {
    this.#store = store
    this.#journal = journal
    this.#shows = shows
  }

  /** Resolves after the first try, and never rejects. */
  record (action: Omit<Action, 'id'>): Promise<void> {
    // The token keeps two changes apart that are alike to the millisecond.
    const text = JSON.stringify([action, randomToken()], shortened)
    return this.#store.retryInBackground(() => this.#journal.add(text), RETRY_MS)
  }

  async list (query: Static<typeof AdminActionsQuerySchema>): Promise<Action[]> {
    const { search = '', limit = 100 } = query
    const isSought = matcherOf({ prefix: '', search })
    const found: Action[] = []
    this.#store.lifecycle.assertUsable()
    for (let { before = Number.MAX_SAFE_INTEGER } = query; found.length < limit;) {
      const entries = await this.#journal.read(before, ENTRIES_PER_READ)
      for (const { number, text } of entries) {
        const action: Action = { ...JSON.parse(text)[0], id: before = number }
        const words = [action.operator ?? '', action.action, ...Object.values(action.target).flat().map(String)]
        if (this.#shows(action) && words.some(isSought)) found.push(action)
      }
      if (entries.length < ENTRIES_PER_READ) break
    }
    return found.slice(0, limit)
  }
}
