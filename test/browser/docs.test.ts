import tap from 'tap'
import { post, startExample } from '../examples/support.js'
import { openPage } from '../support/browser.js'

tap.setTimeout(120_000)

tap.test('the example\'s docs page shows its own routes, and not the console\'s', { timeout: 120_000 }, async (t) => {
  const [app, page] = await Promise.all([startExample(t, { TASK_MS: '100000' }), openPage(t)])
  await page.goto(`${app.url}/docs`)
  await page.locator('#operations-titles-requestTitle').getByText('Join the line for a title').click()
  await page.getByText('The user has too many turns').waitFor()
  t.strictSame(await page.locator('.opblock-tag > a').allTextContents(), ['titles', 'gateway'])
  t.equal(await page.locator('.errors-wrapper').count(), 0)

  await post(app, '/request-title', { userId: 'ada', titleId: 'A' })
  const abort = page.locator('#operations-titles-abortTitle')
  await abort.getByText('/abort-title').click()
  await abort.getByRole('button', { name: 'Try it out' }).click()
  await abort.getByRole('button', { name: 'Execute' }).click()
  await t.resolves(abort.getByText('Your request for title A has been cancelled.').waitFor(), 'its example works')
})
