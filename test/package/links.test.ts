import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { join, posix } from 'node:path'
import tap from 'tap'
import { type Page, proseOf, readPage, root } from '../docs/pages.js'

/** A Markdown link or image, a link definition, and an HTML attribute. */
const LINK = /\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)="([^"]+)"/gm

/** A source file that a page names as code, since the package does not have it to link to. */
const SOURCE_PATH = /`((?:core|plugins|postgres|routes|client|test|bench|scripts)\/[\w./-]+\.(?:ts|js|lua))`/g

// Older versions of npm run `prepare` in spite of --ignore-scripts, and its output must stay out of the JSON.
const report = execFileSync('npm', ['pack', '--dry-run', '--ignore-scripts', '--foreground-scripts=false', '--json'], {
  cwd: root,
  encoding: 'utf8',
  env: { ...process.env, NODE_OPTIONS: '' }
})
const packed: string[] = JSON.parse(report)[0].files.map(({ path }: { path: string }) => path)
const pages = packed.filter((path) => path.endsWith('.md')).map(readPage)

function deadLinks (page: Page): string[] {
  const links = [...proseOf(page).matchAll(LINK)].map(([, inline, defined, html]) => inline ?? defined ?? html)
  return links.filter((link) => {
    const [file] = link.split('#')
    if (file === '' || URL.canParse(link)) return false
    const target = posix.join(posix.dirname(page.path), decodeURI(file)).replace(/\/$/, '')
    return !packed.some((path) => path === target || path.startsWith(`${target}/`))
  })
}

tap.test('every relative link in the packed pages leads to a packed file', async (t) => {
  t.ok(pages.some(({ path }) => path === 'README.md'), 'the README is among the pages')
  for (const page of pages) t.strictSame(deadLinks(page), [], page.path)
})

tap.test('a link to a file that only the repository has counts as dead', async (t) => {
  const text = [
    '[a](../README.md#limits) [b](../examples/) [c](#here) [d](https://example.com/)',
    '[e](../index.ts) <img src="gone.png">',
    '[f]: ../core'
  ].join('\n')
  t.strictSame(deadLinks({ path: 'docs/new.md', text }), ['../index.ts', 'gone.png', '../core'])
})

tap.test('every source file that a page names by its path is in the repository', async (t) => {
  for (const page of pages) {
    const paths = [...proseOf(page).matchAll(SOURCE_PATH)].map(([, path]) => path)
    t.strictSame(paths.filter((path) => !existsSync(join(root, path))), [], page.path)
  }
})
