import type { Page } from 'playwright-core'
import tap from 'tap'
import { get, post, startExample } from '../examples/support.js'
import { openPage } from '../support/browser.js'

tap.setTimeout(120_000)

const card = (page: Page, name: string) => page.getByRole('article', { name, exact: true })
const press = (page: Page, user: string, name: string) => card(page, user).getByRole('button', { name }).click()
const shows = (page: Page, name: string, text: string) => card(page, name).getByText(text).waitFor()

tap.test('the playground', { timeout: 120_000 }, async (t) => {
  const [app, page] = await Promise.all([startExample(t, { TASK_MS: '200', HOLD_MS: '600000' }), openPage(t)])
  const statusOf = async (userId: string) => (await get(app, `/check-access?userId=${userId}&titleId=A`)).body
  await page.goto(app.url)

  await t.test('users request, wait, are granted, are kicked and release', async (t) => {
    await press(page, 'mia', 'Ask for title A')
    await shows(page, 'mia', 'Holds title A')
    for (const [index, user] of ['noor', 'sam', 'zoe'].entries()) {
      await press(page, user, 'Ask for title A')
      await shows(page, user, `No. ${index + 1} in line for A`)
    }
    t.strictSame(await card(page, 'Title A').getByRole('listitem').allTextContents(), ['1noor', '2sam', '3zoe'])

    await press(page, 'sam', 'Leave the line')
    await shows(page, 'zoe', 'No. 2 in line for A')
    t.has(await statusOf('sam'), { reason: 'cancelled' })

    await post(app, '/admin/kick', { userId: 'mia', titleId: 'A' })
    await page.getByText('mia was kicked from title A').waitFor()
    await shows(page, 'noor', 'Holds title A')

    await press(page, 'noor', 'Extend')
    await page.getByText('noor extended the hold on title A').waitFor()
    await press(page, 'noor', 'Release')
    await shows(page, 'zoe', 'Holds title A')
    t.has(await statusOf('noor'), { reason: 'released' })
  })

  await t.test('a reload keeps the hold', async (t) => {
    const { fence } = await statusOf('zoe')
    await page.reload()
    await shows(page, 'zoe', 'Holds title A')
    t.has(await statusOf('zoe'), { fence })
  })

  await t.test('a stranger\'s long ID is shown as text, and fits a phone', async (t) => {
    const userId = `<i>${'x'.repeat(200)}</i>`
    await page.setViewportSize({ width: 360, height: 740 })
    await post(app, '/request-title', { userId, titleId: 'A' })
    await shows(page, 'Title A', userId)
    t.equal(await page.evaluate('document.documentElement.scrollWidth'), 360)
  })

  await t.test('the link opens the admin page', async (t) => {
    const [admin] = await Promise.all([
      page.context().waitForEvent('page'),
      page.getByRole('link', { name: 'Admin page' }).click()
    ])
    await admin.getByText('zoe').first().waitFor()
    t.equal(admin.url(), `${app.url}/admin/`)
  })
})
