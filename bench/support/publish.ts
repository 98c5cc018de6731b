import { readFile, writeFile } from 'node:fs/promises'
import type { Line, Target } from './lines.js'
import { describeTarget, judged, missed, report } from './report.js'
import { figure } from './table.js'

const PAGE = new URL('../../docs/performance.md', import.meta.url)
const CHART = new URL('../../docs/performance.svg', import.meta.url)
const PROFILES = new URL('../../docs/profiles.md', import.meta.url)
const RESULTS = /(?<=<!-- results -->\n)[^]*(?=<!-- \/results -->)/

const PROFILES_HEAD = `# Profiles

Where the time goes in each row of [the benchmark](performance.md) that misses a target. \`npm run bench -- --write\` takes these
in the same run, for three seconds after the row's samples. Names without a file are Node's native code, such as the socket
writes \`writev\` and \`writeUtf8String\`. The time of \`EVALSHA\` includes the commands below it; the rest of it is Lua.
`

const WIDTH = 900
const TOP = 56
const STEP = 24
const TARGET_X = 570
const PIXELS_PER_DOUBLING = 70
const MAX_DOUBLINGS = 2

/** How many times better than its target a figure is, as a power of two. */
function doublings (value: number, target: Target): number {
  const margin = 'atLeast' in target ? value / target.atLeast : value === target.atMost ? 1 : target.atMost / value
  return Math.max(-MAX_DOUBLINGS, Math.min(MAX_DOUBLINGS, Math.log2(margin)))
}

/** A bar for each target. It brings its own background, so it is legible whichever theme the page around it has. */
export function chart (lines: Line[]): string {
  const bars = lines.flatMap((line) => line.target ? [{ ...line, target: line.target }] : []).map((line, index) => {
    const [y, value, unit] = [TOP + index * STEP, judged(line), line.against ? '×' : '']
    const length = Math.round(doublings(value, line.target) * PIXELS_PER_DOUBLING)
    const verdict = missed(line) ? 'missed' : 'met'
    return (
      `<text x="16" y="${y + 16}">${line.work.replaceAll('`', '')}</text>`
      + `<rect class="${verdict}" x="${TARGET_X + Math.min(0, length)}" y="${y + 5}" width="${Math.max(2, Math.abs(length))}" height="14"/>`
      + `<text x="${WIDTH - 16}" y="${y + 16}" text-anchor="end">${figure(value)}${unit} (${describeTarget(line.target)}${unit}) ${verdict}</text>`
    )
  })
  const bottom = TOP + bars.length * STEP
  const grid = ['¼', '½', 'target', '2×', '4× or more'].map((label, index) => {
    const x = TARGET_X + (index - MAX_DOUBLINGS) * PIXELS_PER_DOUBLING
    return `<path class="${label === 'target' ? 'target' : 'grid'}" d="M${x} ${TOP}V${bottom}"/><text x="${x}" y="${TOP - 8}" text-anchor="middle">${label}</text>`
  })
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 16}" role="img" font-family="system-ui, sans-serif" font-size="12">
<title>Each result against its target</title>
<style>
text { fill: #1f2328 } .page { fill: #fff } .grid { stroke: #d1d9e0 } .target { stroke: #1f2328 } .met { fill: #0969da } .missed { fill: #bc4c00 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .page { fill: #0d1117 } .grid { stroke: #3d444d } .target { stroke: #f0f6fc } .met { fill: #4493f8 } .missed { fill: #f0883e }
}
</style>
<rect class="page" width="100%" height="100%" rx="6"/>
<text x="16" y="26" font-size="14" font-weight="600">Bars: how much better than its target each result is. Labels: the result, and the target</text>
${[...grid, ...bars].join('\n')}
</svg>
`
}

export async function publish (lines: Line[], profiles: string[], machine: string): Promise<void> {
  const page = await readFile(PAGE, 'utf8')
  if (!RESULTS.test(page)) throw new Error('docs/performance.md has no <!-- results --> markers')
  await writeFile(CHART, chart(lines))
  await writeFile(PROFILES, [PROFILES_HEAD, ...profiles].join('\n'))
  await writeFile(
    PAGE,
    page.replace(
      RESULTS,
      () => `![Each result against its target](performance.svg)\n\n${report(lines)}\n\nMeasured on ${machine}.\n`
    )
  )
}
