import tap from 'tap'
import { post, startExample } from '../examples/support.js'
import { openPage } from '../support/browser.js'

tap.setTimeout(360_000)

tap.test('the example\'s docs page shows its own routes, and not the console\'s', { timeout: 120_000 }, async (t) => {
  const [app, page] = await Promise.all([startExample(t, { TASK_MS: '100000' }), openPage(t)])
  await page.goto(`${app.url}/docs`)
  await page.locator('#operations-titles-requestTitle').getByText('Join the line for a title').click()
  await page.getByText('The user has too many turns').waitFor()
  const { tags } = await (await fetch(`${app.url}/docs/json`)).json()
  t.strictSame(await page.locator('.opblock-tag > a').allTextContents(), tags.map(({ name }) => name))
  t.equal(await page.locator('[data-path^="/admin"], [data-path^="/viewer"], [data-path="/board"]').count(), 0)
  t.equal(await page.locator('.errors-wrapper').count(), 0)

  await post(app, '/request-title', { userId: 'ada', titleId: 'A' })
  const abort = page.locator('#operations-titles-abortTitle')
  await abort.getByText('/abort-title').click()
  await abort.getByRole('button', { name: 'Try it out' }).click()
  await abort.getByRole('button', { name: 'Execute' }).click()
  await t.resolves(abort.getByText('Your request for title A has been cancelled.').waitFor(), 'its example works')
})

tap.test('every route succeeds when a person only presses Try it out and Execute', { timeout: 240_000 }, async (t) => {
  const [app, page] = await Promise.all([startExample(t, { TASK_MS: '200' }), openPage(t)])
  await page.goto(`${app.url}/docs`)
  await page.locator('.opblock').first().waitFor()
  for (const route of await page.locator('.opblock').all()) {
    const heading = route.locator('.opblock-summary-control')
    await heading.click()
    await route.getByRole('button', { name: 'Try it out' }).click()
    await route.getByRole('button', { name: 'Execute' }).click()
    const status = await route.locator('.live-responses-table tbody .response-col_status').textContent()
    t.match(status, /^2\d\d$/, await heading.textContent())
    await heading.click()
  }
})
