import tap from 'tap'
import { startExample } from '../examples/support.js'
import { openPage } from '../support/browser.js'

tap.setTimeout(120_000)

tap.test('the example\'s docs page shows the title and admin routes', { timeout: 120_000 }, async (t) => {
  const [app, page] = await Promise.all([startExample(t), openPage(t)])
  await page.goto(`${app.url}/docs`)
  await page.getByText('Join the line for a title').click()
  await page.getByText('The user has too many turns.').waitFor()
  t.strictSame(await page.locator('.opblock-tag > a').allTextContents(), ['titles', 'title admin'])
  t.equal(await page.locator('.errors-wrapper').count(), 0)
})
