import type { Static } from '@sinclair/typebox'
import { UnknownTitle } from '../../../core/common/errors.js'
import { inSlices } from '../../../core/runtime/pacing.js'
import type { Controls } from '../../../core/title-queue/controls.js'
import { foldCase, tidy } from '../../../core/title-queue/input/ids.js'
import type { TitleLineOptions, TitleList, TitleSummary, TitleUnit } from '../../../core/title-queue/types.js'
import type { AdminTitleResponseSchema, AdminTitlesQuerySchema, AdminTitlesResponseSchema } from './schemas.js'

type TitlesQuery = Static<typeof AdminTitlesQuerySchema>
type TitlesPage = Static<typeof AdminTitlesResponseSchema>
type TitleDetails = Static<typeof AdminTitleResponseSchema>

const PAUSES_SHOWN = 100

export function pausesIn (list: TitleList): TitlesPage['pauses'] {
  type Pausable = Partial<Pick<TitleUnit, 'paused' | 'pauseReason' | 'pausedBy'>>
  const pauseOf = ({ paused, pauseReason = '', pausedBy }: Pausable, place: object): TitlesPage['pauses'] =>
    paused === true ? [{ ...place, reason: pauseReason, by: pausedBy }] : []
  const ofTitles = list.titles.flatMap((title) => {
    const { titleId, units = [] } = title
    return [...pauseOf(title, { titleId }), ...units.flatMap((one) => pauseOf(one, { titleId, unit: one.unit }))]
  })
  return [...pauseOf(list, {}), ...ofTitles].slice(0, PAUSES_SHOWN)
}

/** Puts "Game 2" before "Game 10". A collator would take ten times as long, and there can be very many titles. */
function inNaturalOrder (titles: TitleSummary[]): TitleSummary[] {
  const keyOf = (titleId: string): string => titleId.replace(/\d+/g, (digits) => digits.padStart(16, '0'))
  return titles.map((title) => ({ title, key: keyOf(title.titleId) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ title }) => title)
}

export async function titlesPage (controls: Controls, query: TitlesQuery): Promise<TitlesPage> {
  const { search = '', offset = 0, limit = 100, line = 0 } = query
  const list = await controls.sharedList()
  const { titles, ...pause } = list
  const wanted = foldCase(tidy(search))
  const isSought = (name: string): boolean => foldCase(name).includes(wanted)
  const totals = { titles: titles.length, holders: 0, preparing: 0, waiting: 0 }
  const tasks: TitlesPage['tasks'] = []
  const matches: TitleSummary[] = []
  await inSlices(titles, (slice) => {
    for (const title of slice) {
      const { titleId, holders, preparing, waiting, units = [] } = title
      totals.holders += holders.length
      totals.preparing += preparing.length
      totals.waiting += waiting
      for (const userId of preparing) tasks.push({ userId, titleId })
      if (wanted === '' || isSought(titleId) || units.some(({ unit }) => isSought(unit))) matches.push(title)
    }
  })
  const page = inNaturalOrder(matches).slice(offset, offset + limit)
    .map((title) => withLine(controls, title, { limit: line }))
  return { ...pause, pauses: pausesIn(list), totals, tasks, matches: matches.length, titles: await Promise.all(page) }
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
