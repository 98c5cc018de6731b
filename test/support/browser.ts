import { isDeepStrictEqual } from 'node:util'
import { type BrowserContextOptions, chromium, type Page } from 'playwright-core'
import type { Test } from 'tap'
import { CHROMIUM, find } from '../../scripts/programs.js'
import { until } from './until.js'

/** Keeps Chromium from reaching for any host but the test's own. */
export const QUIET = [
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

/** Ways to look at a page. `violations` collects what its Content Security Policy has stopped. */
export function lookAt (page: Page) {
  const violations: string[] = []
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && violations.push(message.text()))
  const button = (name: string) => page.getByRole('button', { name, exact: true })

  /** Waits until the elements' texts are these. */
  async function shows (selector: string, ...texts: string[]): Promise<void> {
    let found: string[] = []
    await until(async () => {
      found = (await page.locator(selector).filter({ visible: true }).allTextContents()).map((text) => text.trim())
      return isDeepStrictEqual(found, texts)
    }, 25_000).catch((cause) => {
      throw new Error(`${selector} shows ${JSON.stringify(found)}, not ${JSON.stringify(texts)}`, { cause })
    })
  }

  /** Waits until the element's text matches. */
  async function says (selector: string, pattern: RegExp): Promise<void> {
    let found = ''
    await until(async () => pattern.test(found = (await page.locator(selector).allTextContents()).join()), 25_000)
      .catch((cause) => { throw new Error(`${selector} says ${JSON.stringify(found)}, not ${pattern}`, { cause }) })
  }

  return {
    says,
    violations,
    button,
    shows,
    confirm: (name: string) => page.getByRole('dialog').getByRole('button', { name, exact: true }).click(),
    focused: () => page.evaluate(() => document.activeElement?.ariaLabel ?? document.activeElement?.textContent),
    fits: () => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)
  }
}
