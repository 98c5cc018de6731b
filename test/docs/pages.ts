import { readdirSync, readFileSync } from 'node:fs'
import { join, sep } from 'node:path'

export const root = join(import.meta.dirname, '..', '..')

const FENCE = /^```(\w*)\n([^]*?)^```$/gm

export function readPage (path: string) {
  return { path, text: readFileSync(join(root, path), 'utf8') }
}

export type Page = ReturnType<typeof readPage>

export const pages = [
  'README.md',
  'CONTRIBUTING.md',
  'CHANGELOG.md',
  'examples/README.md',
  ...readdirSync(join(root, 'docs'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name.replaceAll(sep, '/')}`)
].map(readPage)

/** A page's TypeScript blocks, each with the number of its first line. */
export function samplesOf ({ path, text }: Page) {
  return [...text.matchAll(FENCE)]
    .filter(([, language]) => language === 'ts' || language === 'typescript')
    .map((match) => ({ path, line: text.slice(0, match.index).split('\n').length + 1, code: match[2] }))
}

/** The code of the one sample on a page that contains `text`. */
export function sampleWith (path: string, text: string): string {
  const found = samplesOf(readPage(path)).filter(({ code }) => code.includes(text))
  if (found.length !== 1) throw new Error(`${path} has ${found.length} samples with ${text}`)
  return found[0].code
}

export function proseOf ({ text }: Page) {
  return text.replace(FENCE, '')
}
