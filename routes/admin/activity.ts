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

  async list ({ search = '', before, limit = 100 }: Static<typeof AdminActionsQuerySchema>): Promise<Action[]> {
    const isSought = matcherOf({ prefix: '', search })
    const found: Action[] = []
    for await (const action of this.#newestFirst(before)) {
      const { constraints = {}, ...target } = action.target
      const words = [action.operator ?? '', action.action, ...Object.values(target), ...Object.values(constraints)]
      if (this.#shows(action) && words.map(String).some(isSought) && found.push(action) === limit) break
    }
    return found
  }

  /** Whether a change with this ID is known to have been made. */
  async has (changeId: string): Promise<boolean> {
    for await (const action of this.#newestFirst()) if (action.changeId === changeId && !action.unconfirmed) return true
    return false
  }

  async* #newestFirst (before = Number.MAX_SAFE_INTEGER): AsyncGenerator<Action> {
    this.#store.lifecycle.assertUsable()
    for (let count = ENTRIES_PER_READ; count === ENTRIES_PER_READ;) {
      const entries = await this.#journal.read(before, ENTRIES_PER_READ)
      for (const { number, text } of entries) yield { ...JSON.parse(text)[0], id: before = number }
      count = entries.length
    }
  }
}
