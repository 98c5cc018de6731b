import { readFile, writeFile } from 'node:fs/promises'

const PAGES = ['../../docs/performance.md', '../limits.md'].map((path) => new URL(path, import.meta.url))

/** Puts a run's figures between `<!-- marker -->` and `<!-- /marker -->`, on the page that has those. */
export async function publish (marker: string, figures: string, machine: string): Promise<void> {
  const between = new RegExp(`(?<=<!-- ${marker} -->\n)[^]*(?=<!-- /${marker} -->)`)
  for (const file of PAGES) {
    const page = await readFile(file, 'utf8')
    if (!between.test(page)) continue
    return writeFile(file, page.replace(between, () => `${figures}\n\nMeasured on ${machine}.\n`))
  }
  throw new Error(`No page has the markers <!-- ${marker} -->`)
}
