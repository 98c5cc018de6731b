import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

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
  ...readdirSync(join(root, 'docs')).filter((name) => name.endsWith('.md')).map((name) => `docs/${name}`)
].map(readPage)

/** A page's TypeScript blocks, each with the number of its first line. */
export function samplesOf ({ path, text }: Page) {
  return [...text.matchAll(FENCE)]
    .filter(([, language]) => language === 'ts' || language === 'typescript')
    .map((match) => ({ path, line: text.slice(0, match.index).split('\n').length + 1, code: match[2] }))
}

export function proseOf ({ text }: Page) {
  return text.replace(FENCE, '')
}
