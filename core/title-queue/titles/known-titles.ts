import { describe, UnknownTitle } from '../../common/errors.js'
import { chunks } from '../../runtime/pacing.js'
import type { Limits, ListedTitle, QueueBackend, TitleUpdate } from '../backend.js'
import { foldCase, toId } from '../input/ids.js'
import type { QueueSettings } from '../options.js'

/** A title may have 1,000 units, and a call should hold Redis only briefly. */
const TITLES_PER_CALL = 10

export function unknownTitle (titleId: string): Error {
  return new UnknownTitle(`There is no title ${describe(titleId)}`)
}

export async function updateTitles (backend: QueueBackend, updates: TitleUpdate[]): Promise<void> {
  for (const some of chunks(updates, TITLES_PER_CALL)) await backend.updateTitles(some)
}

function isInUse ({ standing, waiting, holders = [], cleanups = 0 }: ListedTitle): boolean {
  return standing !== 'retired' && waiting + holders.length + cleanups > 0
}

/**
 * Decides which titles exist for this instance. The titles of its options always do. If the options limit the titles,
 * only the store knows of any others: those that `configure` made, and those whose last turns have yet to end.
 */
export class KnownTitles {
  readonly #backend: QueueBackend
  /** The titles of the options, if they limit the titles. */
  readonly #named: ReadonlySet<string> | undefined
  /** Whether a title that `configure` made takes requests. The option `titles` allows only its own. */
  readonly #allowsConfigured: boolean
  /** Titles that match in any letter case, each under its folded form. */
  readonly #spellings: Map<string, string>
  /** Other titles that the store has been seen to have. It still decides each request for one. */
  readonly #seen = new Set<string>()

  constructor (backend: QueueBackend, { known, titles }: Pick<QueueSettings, 'known' | 'titles'>) {
    this.#backend = backend
    this.#named = known && new Set(known.values())
    this.#allowsConfigured = titles === undefined
    this.#spellings = new Map(known)
  }

  /** The titles of the options. */
  get named (): string[] {
    return [...this.#named ?? []]
  }

  /** Gives a caller's title in its stored form, whether or not there is such a title. */
  idOf (value: unknown): string {
    const id = toId(value, 'titleId')
    return this.#spellings.size === 0 ? id : this.#spellings.get(foldCase(id)) ?? id
  }

  isNamed (titleId: string): boolean {
    return this.#named?.has(titleId) === true
  }

  /** Whether only the store can tell if there is such a title. */
  isInDoubt (titleId: string): boolean {
    return this.#named?.has(titleId) === false
  }

  /** Whether a request should first call `assertKnown`, so that the app's own functions never get a typo. */
  isNew (titleId: string): boolean {
    return this.isInDoubt(titleId) && !this.#seen.has(titleId)
  }

  /** Gives the condition that the title must meet in the store for a turn to be added. */
  condition (titleId: string): Limits['title'] {
    if (this.#named === undefined) return undefined
    return this.#named.has(titleId) ? 'any' : this.#allowsConfigured ? 'configured' : 'none'
  }

  /** Rejects with `UNKNOWN_TITLE` unless there is such a title. */
  async assertKnown (titleId: string): Promise<void> {
    if (this.isInDoubt(titleId)) this.assertShown((await this.#backend.summary(titleId, false)).title)
  }

  /** Throws `UNKNOWN_TITLE` unless a title that has just been read exists. */
  assertShown (title: ListedTitle): void {
    if (this.isInDoubt(title.titleId) && !this.#note(title)) throw unknownTitle(title.titleId)
  }

  /** Notes a title that `configure` is about to make. */
  expect (titleId: string): void {
    if (this.isInDoubt(titleId)) this.#seen.add(titleId)
  }

  /** Retires the stored titles that the options lack, and takes back into use those that they have. */
  async retireOthers (): Promise<void> {
    if (this.#named === undefined) return
    const { titles = [] } = await this.#backend.list()
    const others = titles.filter(({ titleId }) => this.isInDoubt(titleId))
    this.#keepSpellings(others.filter((title) => this.#note(title) && title.standing !== 'configured'))
    await updateTitles(this.#backend, titles.flatMap(({ titleId, standing }): TitleUpdate[] => {
      if (this.isNamed(titleId)) return standing === undefined ? [] : [[titleId, 'name']]
      return standing === undefined ? [[titleId, 'retire']] : []
    }))
  }

  /** Gives whether the store has this title, which the options lack. */
  #note (title: ListedTitle): boolean {
    const exists = title.standing === 'configured' || isInUse(title)
    if (exists) this.#seen.add(title.titleId)
    else this.#seen.delete(title.titleId)
    return exists
  }

  /** Users who asked for a title in another letter case while it was in the options must still reach their turns. */
  #keepSpellings (retiring: ListedTitle[]): void {
    const counts = new Map<string, number>()
    for (const folded of Array.from(this.#seen, foldCase)) counts.set(folded, (counts.get(folded) ?? 0) + 1)
    for (const { titleId } of retiring) {
      const folded = foldCase(titleId)
      if (counts.get(folded) === 1 && !this.#spellings.has(folded)) this.#spellings.set(folded, titleId)
    }
  }
}
