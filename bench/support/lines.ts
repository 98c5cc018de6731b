import { type Result, valuesOf } from './contest.js'
import { median, spread } from './statistics.js'

export type Target = { atLeast?: number, atMost?: number }

/** A line of the final table. */
export interface Line {
  work: string
  ours: number
  /** How far the middle half of the rounds lay from the judged figure, as a share of it. */
  spread?: number
  /** With none, the target is for our own figure and not for a ratio. */
  against?: { name: string, value: number, ratio: number }
  target?: Target
}

const spreadOf = (values: number[]): number | undefined => values.length > 1 ? spread(values) : undefined

/** Ours over the first of `others`. The ratio is the median of each round's, which cancels out slow moments. */
export function versus (work: string, name: string, ours: Result, [other]: Result[], target?: Target): Line {
  if (other === undefined) throw new Error(`"${work}" has nothing to compare with`)
  const [own, theirs] = [valuesOf(ours, name), valuesOf(other, name)]
  const ratios = own.map((value, round) => value / (theirs[round] ?? NaN))
  return {
    work,
    ours: median(own),
    spread: spreadOf(ratios),
    against: { name: other.name, value: median(theirs), ratio: median(ratios) },
    target
  }
}

export function alone (work: string, name: string, ours: Result, target: Target): Line {
  const values = valuesOf(ours, name)
  return { work, ours: median(values), spread: spreadOf(values), target }
}

/** The figures by which two builds of the suite are compared, in the rows that have them. */
const COMPARED = ['rate', 'p99', 'delay', 'trips', 'bytes', 'CPU µs', 'Node µs', 'Redis µs']

export function besideBaselines (row: string, [ours, ...baselines]: [Result, ...Result[]]): Line[] {
  const work = ours.name === 'ours' ? row : `${row}, ${ours.name}`
  const names = COMPARED.filter((name) => ours.samples[0]?.[name] !== undefined)
  return baselines.flatMap((other) => names.map((name) => versus(`${work}: ${name}`, name, ours, [other])))
}
