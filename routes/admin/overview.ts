import type { Static } from '@sinclair/typebox'
import { copyError } from '../../core/common/copy-error.js'
import { UnknownTitle } from '../../core/common/errors.js'
import { ignore } from '../../core/common/promises.js'
import { now } from '../../core/runtime/time.js'
import { Wait } from '../../core/runtime/wait.js'
import { foldCase, tidy } from '../../core/title-queue/input.js'
import { internalsOf } from '../../core/title-queue/internals.js'
import type { TitleLineOptions, TitleList, TitleSummary } from '../../core/title-queue/types.js'
import type { TitleQueue } from '../../plugins/title-queue.js'
import type { AdminTitleResponseSchema, AdminTitlesQuerySchema, AdminTitlesResponseSchema } from './schemas.js'

/** After a listing, the store is left alone for this many times as long as the listing took. */
const REST_FACTOR = 4
const LONGEST_REST_MS = 2000

/** What operators see of a queue. Listing it costs more the more titles it has, so requests share listings. */
export class Overview {
  readonly #queue: TitleQueue
  #next: Promise<TitleList> | undefined
  #latest: Promise<unknown> = Promise.resolve()
  #restUntil = 0

  constructor (queue: TitleQueue) {
    this.#queue = queue
  }

  async titles ({ search = '', offset = 0, limit = 100, line = 0 }: Static<typeof AdminTitlesQuerySchema>): Promise<Static<typeof AdminTitlesResponseSchema>> {
    const { paused, titles } = await this.#list()
    const wanted = foldCase(tidy(search))
    const matches = wanted === '' ? titles : titles.filter(({ titleId }) => foldCase(titleId).includes(wanted))
    const sum = (count: (title: TitleSummary) => number): number => titles.reduce((total, title) => total + count(title), 0)
    return {
      paused,
      totals: {
        titles: titles.length,
        holders: sum(({ holders }) => holders.length),
        preparing: sum(({ preparing }) => preparing.length),
        waiting: sum(({ waiting }) => waiting)
      },
      tasks: titles.flatMap(({ titleId, preparing }) => preparing.map((userId) => ({ userId, titleId }))),
      matches: matches.length,
      titles: await Promise.all(matches.slice(offset, offset + limit).map((title) => this.#withLine(title, { limit: line })))
    }
  }

  async title (given: string, page: TitleLineOptions): Promise<Static<typeof AdminTitleResponseSchema>> {
    const titleId = internalsOf(this.#queue).toTitle(given)
    const { titles } = await this.#list()
    return this.#withLine(titles.find((title) => title.titleId === titleId) ?? { titleId, holders: [], preparing: [], waiting: 0 }, page)
  }

  async #withLine (title: TitleSummary, page: TitleLineOptions): Promise<Static<typeof AdminTitleResponseSchema>> {
    if (title.waiting === 0 || page.limit === 0) return { ...title, line: [] }
    const line = await this.#queue.line(title.titleId, page).catch((error: unknown) => {
      // An instance with other options can queue a title that this one does not know, which must not hide the rest.
      if (error instanceof UnknownTitle) return []
      throw error
    })
    return { ...title, line }
  }

  /** A listing that begins after this call, so that nobody is shown the queue as it was before their own action. */
  #list (): Promise<TitleList> {
    if (this.#next === undefined) {
      const { background } = internalsOf(this.#queue).store
      this.#next = background.run(() => this.#latest.then(() => this.#rest()).then(() => this.#read()))
      this.#latest = this.#next.then(ignore, ignore)
    }
    return this.#next.catch((error: unknown) => Promise.reject(copyError(error)))
  }

  async #rest (): Promise<void> {
    const { store } = internalsOf(this.#queue)
    if (now() >= this.#restUntil || store.lifecycle.closing) return
    const wait = new Wait(store, {})
    await wait.sleep(this.#restUntil).catch(ignore)
    wait.end()
  }

  async #read (): Promise<TitleList> {
    this.#next = undefined
    const began = now()
    const list = await this.#queue.list()
    this.#restUntil = now() + Math.min((now() - began) * REST_FACTOR, LONGEST_REST_MS)
    return list
  }
}
