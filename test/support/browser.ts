import { type BrowserContextOptions, chromium, type Page } from 'playwright-core'
import type { Test } from 'tap'
import { CHROMIUM, find } from '../../scripts/programs.js'

/** Keeps Chromium from reaching for any host but the test's own. */
const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync'
]

/** Opens a page in a headless Chromium that closes with the test. An uncaught error in the page fails the test. */
export async function openPage (t: Test, options?: BrowserContextOptions): Promise<Page> {
  const executablePath = find(CHROMIUM)
  if (executablePath === undefined)
    throw new Error('Cannot find Chromium. `npm run test:all` installs it, or name its program in CHROMIUM.')

  const browser = await chromium.launch({ executablePath, args: QUIET })
  t.teardown(() => browser.close())
  const context = await browser.newContext(options)
  context.on('weberror', (event) => t.error(event.error(), 'the page throws no error'))
  return context.newPage()
}
