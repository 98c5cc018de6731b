import type { Line, Target } from './lines.js'
import { figure, table } from './table.js'

const COLUMNS = ['work', 'compared with', 'ours', 'theirs', 'ratio', 'spread']

function cellsOf ({ work, ours, spread, against }: Line): string[] {
  return [
    work,
    against?.name ?? '',
    figure(ours),
    against ? figure(against.value) : '',
    against ? `${figure(against.ratio)}×` : '',
    spread === undefined ? '' : `±${(spread * 100).toFixed(1)}%`
  ]
}

export const meets = (value: number, { atLeast = -Infinity, atMost = Infinity }: Target): boolean =>
  value >= atLeast && value <= atMost

export function boundOf ({ atLeast, atMost }: Target): string {
  if (atLeast === undefined) return `≤ ${atMost}`
  return atMost === undefined ? `≥ ${atLeast}` : `${atLeast} to ${atMost}`
}

/** The target, and whether it was met. It is about the ratio if the line has one. */
function verdictOf ({ ours, against }: Line, target: Target): string[] {
  return [`${boundOf(target)}${against ? '×' : ''}`, meets(against?.ratio ?? ours, target) ? 'met' : 'MISSED']
}

export function figures (lines: Line[]): string {
  return table(COLUMNS, lines.map(cellsOf), 2)
}

/** The figures, each beside its target. */
export function report (lines: Line[]): string {
  if (lines.every(({ target }) => target === undefined)) return figures(lines)
  const rows = lines.map((line) => [...cellsOf(line), ...line.target ? verdictOf(line, line.target) : ['', '']])
  return table([...COLUMNS, 'target', 'result'], rows, 2)
}
