import type { ListedTitle, Listing } from '../backend.js'

/** Where a page of lua/listing.lua begins: at a title, or after one of its seats, or at its unit with this number. */
export type ListPlace = [titleId: string, within: false | number[] | number]

export interface ListPage extends Listing {
  next?: ListPlace
}

/** Joins the pages of a listing. A title with many seats or units is spread over several of them. */
export function joinPages (pages: ListPage[]): Listing & { titles: ListedTitle[] } {
  const parts = new Map<string, ListedTitle[]>()
  for (const title of pages.flatMap(({ titles = [] }) => titles)) {
    parts.set(title.titleId, [...parts.get(title.titleId) ?? [], title])
  }
  const { next, ...last } = pages.at(-1) as ListPage
  return { ...last, titles: Array.from(parts.values(), joinParts) }
}

/** A hold that is extended between two pages is on both. A unit is listed again after its seat, which knows more. */
function joinParts (parts: ListedTitle[]): ListedTitle {
  const holders = parts.flatMap((part) => part.holders ?? []).toReversed()
  return {
    ...parts.at(-1) as ListedTitle,
    // The first part may show units from before a change, so the title must not pass for newer than that.
    revision: (parts[0] as ListedTitle).revision,
    holders: firstOfEach(holders, ({ who }) => who).toReversed(),
    preparing: parts.flatMap((part) => part.preparing ?? []),
    cleanups: parts.reduce((sum, { cleanups = 0 }) => sum + cleanups, 0) || undefined,
    units: firstOfEach(parts.flatMap((part) => part.units ?? []), ({ unit }) => unit)
  }
}

function firstOfEach<Item> (items: Item[], keyOf: (item: Item) => string): Item[] {
  const seen = new Set<string>()
  return items.filter((item) => !seen.has(keyOf(item)) && seen.add(keyOf(item)))
}
