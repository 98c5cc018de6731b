import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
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

function brokenLinks (page: Page) {
  const links = [...proseOf(page).matchAll(/\]\(([^)\s]+)\)|\bsrc="([^"]+)"/g)].map(([, link, image]) => link ?? image)
  return links.filter((link) => {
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
    path: 'docs/new.md',
    text: '# A `b`\n[1](#a-b) [2](#c) [3](locks.md#options) [4](locks.md#c) [5](c.md) <img src="c.png">'
  }),
  ['#c', 'locks.md#c', 'c.md', 'c.png'],
  'a missing file, image or anchor is found'
)

const { text: readme } = readPage('README.md')
t.same(
  pages.filter(({ path }) => path !== 'README.md' && !readme.includes(`](${path})`)).map(({ path }) => path),
  [],
  'the README links every page'
)
