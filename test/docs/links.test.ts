import { existsSync } from 'node:fs'
import { dirname, join, posix } from 'node:path'
import t from 'tap'
import { type Page, pages, proseOf, readPage, root } from './pages.js'

/** The anchors that GitHub gives a page's headings. */
function anchorsOf (page: Page) {
  return [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-')
  )
}

function linksOf (page: Page) {
  return [...proseOf(page).matchAll(/\]\(([^)\s]+)\)|\bsrc="([^"]+)"/g)].map(([, link, image]) => link ?? image)
}

function brokenLinks (page: Page) {
  return linksOf(page).filter((link) => {
    if (URL.canParse(link)) return false
    const [file, anchor] = link.split('#')
    const path = join(dirname(page.path), file)
    if (!existsSync(join(root, path))) return true
    return anchor !== undefined && !anchorsOf(file === '' ? page : readPage(path)).includes(anchor)
  })
}

for (const page of pages) t.same(brokenLinks(page), [], `every link in ${page.path} resolves`)

t.same(
  brokenLinks({
    path: 'docs/reference/new.md',
    text: '# A `b`\n[1](#a-b) [2](#c) [3](locks.md#options) [4](locks.md#c) [5](c.md) <img src="c.png">'
  }),
  ['#c', 'locks.md#c', 'c.md', 'c.png'],
  'a missing file, image or anchor is found'
)

const listed = ['README.md', 'docs/README.md'].flatMap((path) =>
  linksOf(readPage(path)).map((link) => posix.join(posix.dirname(path), link))
)
t.same(
  pages.map(({ path }) => path).filter((path) => !listed.includes(path)),
  [],
  'the README or the table of contents links every page'
)
t.ok(pages.some(({ path }) => path === 'docs/guides/payments.md'), 'pages in subfolders are found')
