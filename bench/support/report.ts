import type { Line, Target } from './lines.js'
import { figure, table } from './table.js'

/** The figure that a line's target is about. */
export const judged = (line: Line): number => line.against?.ratio ?? line.ours

const meets = (value: number, target: Target): boolean =>
  'atLeast' in target ? value >= target.atLeast : value <= target.atMost

export const missed = (line: Line): boolean => line.target !== undefined && !meets(judged(line), line.target)

export const describeTarget = (target: Target): string =>
  'atLeast' in target ? `≥ ${target.atLeast}` : `≤ ${target.atMost}`

export function report (lines: Line[]): string {
  return table(['work', 'compared with', 'ours', 'theirs', 'ratio', 'spread', 'target', 'result'], lines.map((line) => {
    const { work, ours, spread, against, target } = line
    return [
      work,
      against?.name ?? '',
      figure(ours),
      against ? figure(against.value) : '',
      against ? `${figure(against.ratio)}×` : '',
      spread === undefined ? '' : `±${(spread * 100).toFixed(1)}%`,
      target ? describeTarget(target) + (against ? '×' : '') : '',
      target ? (missed(line) ? '**missed**' : 'met') : ''
    ]
  }), 2)
}
