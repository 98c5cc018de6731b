import { fromCursor, matcherOf, type Page, type Search, toCursor } from '../pages.js'

/** The most keys that one page looks at. */
const KEYS_PER_PAGE = 2000

/** Gives a page of `keys`, in their order as text. */
export async function scanKeys<Item> (keys: Iterable<string>, search: Search<Item>): Promise<Page<Item>> {
  const { limit } = search
  const matches = matcherOf(search)
  const { after } = fromCursor(search.cursor, { after: '' })
  let [total, passed] = [0, 0]
  let next: string[] = []
  let bound: string | undefined
  for (const key of keys) {
    if (!matches(key)) continue
    total++
    if (key <= after) passed++
    else if (bound === undefined || key < bound) next.push(key)
    if (next.length === 2 * KEYS_PER_PAGE) bound = (next = next.sort().slice(0, KEYS_PER_PAGE)).at(-1)
  }

  const items: Item[] = []
  let last = after
  for (last of next.sort().slice(0, KEYS_PER_PAGE)) {
    passed++
    const item = await search.describe(last)
    if (item !== undefined && items.push(item) === limit) break
  }
  if (passed === total) return { items, cursor: null, progress: 1 }
  return { items, cursor: toCursor({ after: last }), progress: passed / total }
}
