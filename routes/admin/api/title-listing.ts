import type { Static } from '@sinclair/typebox'
import { UnknownTitle } from '../../../core/common/errors.js'
import { inSlices } from '../../../core/runtime/pacing.js'
import type { Controls } from '../../../core/title-queue/controls.js'
import { foldCase, tidy } from '../../../core/title-queue/input/ids.js'
import type { TitleLineOptions, TitleSummary } from '../../../core/title-queue/types.js'
import type { AdminTitleResponseSchema, AdminTitlesQuerySchema, AdminTitlesResponseSchema } from './schemas.js'

type TitlesQuery = Static<typeof AdminTitlesQuerySchema>
type TitlesPage = Static<typeof AdminTitlesResponseSchema>
type TitleDetails = Static<typeof AdminTitleResponseSchema>

/** Puts "Game 2" before "Game 10". A collator would take ten times as long, and there can be very many titles. */
function inNaturalOrder (titles: TitleSummary[]): TitleSummary[] {
  const keyOf = (titleId: string): string => titleId.replace(/\d+/g, (digits) => digits.padStart(16, '0'))
  return titles.map((title) => ({ title, key: keyOf(title.titleId) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ title }) => title)
}

export async function titlesPage (controls: Controls, query: TitlesQuery): Promise<TitlesPage> {
  const { search = '', offset = 0, limit = 100, line = 0 } = query
  const { titles, ...pause } = await controls.sharedList()
  const wanted = foldCase(tidy(search))
  const totals = { titles: titles.length, holders: 0, preparing: 0, waiting: 0 }
  const tasks: TitlesPage['tasks'] = []
  const matches: TitleSummary[] = []
  await inSlices(titles, (slice) => {
    for (const title of slice) {
      const { titleId, holders, preparing, waiting } = title
      totals.holders += holders.length
      totals.preparing += preparing.length
      totals.waiting += waiting
      for (const userId of preparing) tasks.push({ userId, titleId })
      if (wanted === '' || foldCase(titleId).includes(wanted)) matches.push(title)
    }
  })
  const page = inNaturalOrder(matches).slice(offset, offset + limit)
    .map((title) => withLine(controls, title, { limit: line }))
  return { ...pause, totals, tasks, matches: matches.length, titles: await Promise.all(page) }
}

export async function withLine (
  controls: Controls, title: TitleSummary, page: TitleLineOptions
): Promise<TitleDetails> {
  if (title.waiting === 0 || page.limit === 0) return { ...title, line: [] }
  const line = await controls.line(title.titleId, page).catch((error: unknown) => {
    // An instance with other options can queue a title that this one does not know, which must not hide the rest.
    if (error instanceof UnknownTitle) return []
    throw error
  })
  return { ...title, line }
}
