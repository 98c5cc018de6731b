import type { Target } from '../support/lines.js'
import { boundOf, meets } from '../support/report.js'
import { figure, table } from './table.js'

export interface Figure {
  name: string
  value: number
  target?: Target | undefined
}

export interface Result {
  scenario: string
  figures: Figure[]
}

export const NONE: Target = { atMost: 0 }

const isMiss = ({ value, target }: Figure): boolean => target !== undefined && !meets(value, target)

export const misses = (results: Result[]): number => results.flatMap(({ figures }) => figures).filter(isMiss).length

/** The figures as the pages have them, which is without their targets. */
export const figuresOf = (results: Result[]): string => tableOf(results, false)

/** The figures, each beside its target. */
export const report = (results: Result[]): string => tableOf(results, true)

/** One line for each figure, and one column for each scenario. */
function tableOf (results: Result[], withTargets: boolean): string {
  const names = new Set(results.flatMap(({ figures }) => figures.map(({ name }) => name)))
  const lines = [...names].map((name) => {
    const cells = results.map(({ figures }) => figures.find((one) => one.name === name))
    const target = cells.find((cell) => cell?.target !== undefined)?.target
    const missedBy = results.filter((_, i) => cells[i] !== undefined && isMiss(cells[i]))
    const verdict = missedBy.length === 0 ? 'met' : `MISSED: ${missedBy.map(({ scenario }) => scenario).join(', ')}`
    const values = cells.map((cell) => cell === undefined ? '' : figure(cell.value))
    return [name, ...values, ...withTargets && target !== undefined ? [boundOf(target), verdict] : []]
  })
  const columns = ['figure', ...results.map(({ scenario }) => scenario)]
  return table(withTargets ? [...columns, 'target', 'result'] : columns, lines)
}
