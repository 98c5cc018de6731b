import { readFile, writeFile } from 'node:fs/promises'
import type { Line } from './lines.js'
import { figures } from './report.js'

const PAGE = new URL('../../docs/performance.md', import.meta.url)
const RESULTS = /(?<=<!-- results -->\n)[^]*(?=<!-- \/results -->)/

/** Puts a run's figures on the performance page. The targets stay here, since they say nothing to a user. */
export async function publish (lines: Line[], machine: string): Promise<void> {
  const page = await readFile(PAGE, 'utf8')
  if (!RESULTS.test(page)) throw new Error('docs/performance.md has no <!-- results --> markers')
  await writeFile(PAGE, page.replace(RESULTS, () => `${figures(lines)}\n\nMeasured on ${machine}.\n`))
}
