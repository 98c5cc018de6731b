// Listings for operators. No index is kept for them, so each page searches a bounded share of the store's keys.
import { type Check, type Checks, integer, refuse } from '../common/options.js'

/** A part of a listing. It may be short, or empty, before the end. An item can come twice. */
export interface Page<Item> {
  items: Item[]
  /** Pass this on to get the next page. It is `null` at the end. */
  cursor: string | null
  /** About how much of the store has been searched, from 0 to 1. */
  progress: number
}

export interface PageOptions {
  /** The `cursor` of the page before. Default: the listing starts at the beginning. */
  cursor?: string | null | undefined
  /** The most items, up to 1,000. Default: 100. */
  limit?: number | undefined
}

export interface ListOptions extends PageOptions {
  /** What the keys start with, as plain text. Default: any key. */
  prefix?: string | undefined
  /** Text that the keys contain, in any letter case. Default: any key. */
  search?: string | undefined
}

export interface PageQuery {
  prefix: string
  search: string
  cursor: string | undefined
  limit: number
}

/** Which keys a page is made of, and what it has for each. */
export interface Search<Item> extends PageQuery {
  /** Gives nothing for a key that has gone, or is not wanted. */
  describe (key: string): Promise<Item | undefined>
}

const MAX_TEXT_LENGTH = 512

const text: Check<string> = (value, name) => {
  if (typeof value === 'string' && value.length <= MAX_TEXT_LENGTH && value.isWellFormed()) return value
  return refuse(name, `text of up to ${MAX_TEXT_LENGTH} characters`, value)
}

const fold = (given: string): string => given.normalize('NFC').toLowerCase()

/** Gives a test for whether a key has the query's prefix and contains its search. */
export function matcherOf ({ prefix, search }: Pick<PageQuery, 'prefix' | 'search'>): (key: string) => boolean {
  const wanted = fold(search)
  return (key) => key.startsWith(prefix) && (wanted === '' || fold(key).includes(wanted))
}

export const pageChecks: Checks<PageQuery> = {
  prefix: text,
  search: text,
  cursor: (value) => value === null ? undefined : typeof value === 'string' ? value : badCursor(value),
  limit: integer({ max: 1000 })
}

export const pageDefaults: PageQuery = { prefix: '', search: '', cursor: undefined, limit: 100 }

export function badCursor (cursor: unknown): never {
  return refuse('cursor', 'the cursor of an earlier page', cursor)
}

export function toCursor (place: object): string {
  return Buffer.from(JSON.stringify(place)).toString('base64url')
}

const isCount = (value: number): boolean => Number.isSafeInteger(value) && value >= 0

/** Gives what `toCursor` was given, if that has the members of `start`: texts and counts. */
export function fromCursor<Place extends object> (cursor: string | undefined, start: Place): Place {
  if (cursor === undefined) return start
  try {
    const place = JSON.parse(Buffer.from(cursor, 'base64url').toString())
    const fits = ([name, value]: [string, unknown]): boolean =>
      typeof value === 'string' ? typeof place[name] === 'string' : isCount(place[name])
    if (Object.entries(start).every(fits)) return place
  } catch {
    // A cursor that cannot be parsed is refused below.
  }
  return badCursor(cursor)
}
