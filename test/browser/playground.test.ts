import type { Page } from 'playwright-core'
import tap, { type Test } from 'tap'
import { FAULTS, startRelay } from '../examples/relay.js'
import { get, post, startExample } from '../examples/support.js'
import { lookAt, openPage } from '../support/browser.js'
import { startRedis } from '../support/redis.js'

const timeout = 240_000
tap.setTimeout(2 * timeout)

const card = (page: Page, name: string) => page.getByRole('article', { name, exact: true })
const button = (page: Page, user: string, name: string) => card(page, user).getByRole('button', { name })
const shows = (page: Page, name: string, text: string | RegExp) => card(page, name).getByText(text).waitFor()
const logOf = (page: Page) => page.locator('#log li').allTextContents()

async function press (page: Page, user: string, name: string) {
  await page.locator('[aria-busy=true]').waitFor({ state: 'detached' })
  await button(page, user, name).click()
}

/** Opens the playground of a new server. */
async function start (t: Test, env: Record<string, string>) {
  const [app, page] = await Promise.all([startExample(t, env), openPage(t)])
  const operate = (action: string, body = {}) => post(app, `/admin/api/queues/default/${action}`, body)
  await page.goto(app.url)
  return { app, page, operate }
}

tap.test('the playground', { timeout }, async (t) => {
  const { app, page, operate } = await start(t, { TASK_MS: '1000', HOLD_MS: '600000' })
  const statusOf = async (userId: string, id = 'A') =>
    (await get(app, `/check-access?userId=${userId}&titleId=${id}`)).body

  await t.test('users request, wait with an estimate, are granted, are kicked, extend and release', async (t) => {
    await press(page, 'mia', 'Ask for title A')
    await shows(page, 'mia', 'Holds title A')
    for (const [index, user] of ['noor', 'sam', 'zoe'].entries()) {
      await press(page, user, 'Ask for title A')
      await shows(page, user, `No. ${index + 1} in line for A, about ${10 * (index + 1)} min`)
    }
    t.strictSame(await card(page, 'Title A').getByRole('listitem').allTextContents(), ['1noor', '2sam', '3zoe'])

    await press(page, 'sam', 'Leave the line')
    await shows(page, 'zoe', 'No. 2 in line for A')
    t.has(await statusOf('sam'), { reason: 'cancelled' })

    await operate('kick', { userId: 'mia', titleId: 'A' })
    await page.getByText('mia was kicked from title A').waitFor()
    await shows(page, 'mia', 'Kicked from title A')
    await shows(page, 'noor', 'Holds title A')

    await press(page, 'noor', 'Extend')
    await shows(page, 'noor', 'Extended by 10 min')
    await press(page, 'noor', 'Extend')
    await shows(page, 'noor', 'This hold is as long as one may be')
    await press(page, 'noor', 'Release')
    await shows(page, 'zoe', 'Holds title A')
    t.has(await statusOf('noor'), { reason: 'released' })
  })

  await t.test('a reload and a second browser show what the server has, and invent nothing', async (t) => {
    for (let i = 0; i < 10; i++) await post(app, '/request-title', { userId: `other${i}`, titleId: 'A' })
    await press(page, 'mia', 'Ask for title A')
    await shows(page, 'mia', 'No. 11 in line for A')
    const log = await logOf(page)
    const second = await openPage(t)
    for (const one of [page, second]) {
      await one.goto(app.url)
      await shows(one, 'zoe', 'Holds title A')
      await shows(one, 'mia', 'No. 11 in line for A')
      t.strictSame(await logOf(one), log)
    }
  })

  await t.test('the device is busy with any title, and a pause shows on a waiter\'s card', async (t) => {
    await post(app, '/request-title', { userId: 'ada', titleId: 'Z' })
    await t.resolves(page.getByText('Device preparing Z for ada').waitFor())
    await operate('pause')
    await shows(page, 'mia', 'which is paused')
    await page.getByText('one that is running still ends in its grant').waitFor()
    await operate('resume')
  })

  await t.test('an action with no answer is shown as unconfirmed, and a silent server as stale', async (t) => {
    await page.context().setOffline(true)
    await press(page, 'mia', 'Leave the line')
    await shows(page, 'mia', 'The server did not confirm leaving the line')
    await page.context().setOffline(false)
    await page.locator('#notice').waitFor({ state: 'hidden' })
    await shows(page, 'mia', 'No. 11 in line for A')
    app.freeze()
    await t.resolves(page.getByText('The server is not answering').waitFor())
    app.thaw()
    await page.locator('#notice').waitFor({ state: 'hidden' })
  })

  await t.test('a double click is one action', async (t) => {
    await button(page, 'sam', 'Ask for title B').dblclick({ delay: 150 })
    await shows(page, 'sam', 'Holds title B')
    await button(page, 'sam', 'Release').dblclick({ delay: 150 })
    await shows(page, 'sam', 'Ask for a title')
    await page.waitForTimeout(500)
    t.has(await statusOf('sam', 'B'), { reason: 'released' })
    t.has(await statusOf('sam', 'C'), { reason: 'not-requested' })
  })

  await t.test('with four active users, more tabs and the console still load', async (t) => {
    await page.getByRole('button', { name: 'Everyone at once' }).click()
    await shows(page, 'sam', 'Holds title B')
    for (let i = 0; i < 2; i++) {
      const tab = await page.context().newPage()
      t.teardown(() => tab.close())
      await tab.goto(app.url)
      await shows(tab, 'sam', 'Holds title B')
    }
    const [admin] = await Promise.all([page.context().waitForEvent('page'), page.getByRole('link').click()])
    await admin.getByText('zoe').first().waitFor()
    t.equal(admin.url(), `${app.url}/admin/titles`)
  })

  await t.test('a stranger\'s long ID is shown as text, and fits a phone', async (t) => {
    const userId = `<i>${'x'.repeat(200)}</i>`
    await page.setViewportSize({ width: 320, height: 640 })
    await post(app, '/request-title', { userId, titleId: 'C' })
    await shows(page, 'Title C', userId)
    t.equal(await page.evaluate('document.documentElement.scrollWidth'), 320)
    await page.addStyleTag({ content: ':root { font-size: 187.5% }' })
    t.ok(await lookAt(page).fits(), 'with text of twice the size too')
  })
})

tap.test('a fresh server counts the time of its tasks, before it has measured one', { timeout }, async (t) => {
  const { page } = await start(t, { TASK_MS: '50000' })
  await press(page, 'mia', 'Ask for title A')
  await shows(page, 'mia', 'Preparing title A')
  await press(page, 'noor', 'Ask for title B')
  // That is the rest of mia's task, and the whole of noor's.
  await t.resolves(shows(page, 'noor', /No\. 1 in line for B, about\s([7-9]\d|100)\ss/))
  await shows(page, 'Title B', 'the device is busy')
})

tap.test('a line that has no worker says so, and does not blame the device', { timeout }, async (t) => {
  const redis = await startRedis()
  t.teardown(redis.stop)
  const { page } = await start(t, { REDIS_URL: redis.url, PREPARE: 'remote' })
  await press(page, 'mia', 'Ask for title A')
  await shows(page, 'mia', 'which has no worker')
  await t.resolves(shows(page, 'Title A', 'no worker is running'))
})

tap.test('the playground tells the true state of a title', { timeout }, async (t) => {
  const { app, page, operate } = await start(t, { TASK_MS: '1500', HOLD_MS: '600000' })
  const seats = (...texts: string[]) => lookAt(page).shows('[aria-label="Title B"] .seat p', ...texts)

  await t.test('when it alone is paused, whether it is free, has a line or is held', async (t) => {
    await operate('pause', { titleId: 'A', reason: 'new firmware' })
    await shows(page, 'Title A', 'this title is paused: new firmware')
    await press(page, 'mia', 'Ask for title A')
    await shows(page, 'mia', 'No. 1 in line for A, which is paused')
    t.match(await card(page, 'Title A').textContent(), /Paused.*this title is paused/)
    t.match(await card(page, 'Title B').textContent(), /Free.*free to ask for/)
    await operate('resume', { titleId: 'A' })
    await shows(page, 'mia', 'Holds title A')
    await operate('pause', { titleId: 'A' })
    await shows(page, 'Title A', 'Nobody new gets it, since this title is paused')
    await operate('resume', { titleId: 'A' })
  })

  await t.test('when it has a capacity of 2', async (t) => {
    await operate('configure', { titleId: 'B', capacity: 2 })
    for (const user of ['noor', 'sam', 'zoe']) await press(page, user, 'Ask for title B')
    await seats('noorholds it', 'samis on the device')
    await seats('noorholds it', 'samholds it')
    t.equal(await card(page, 'Title B').locator('.clock').count(), 2)
    t.strictSame(await card(page, 'Title B').getByRole('listitem').allTextContents(), ['1zoe'])
    await shows(page, 'Title B', '2 seats')
  })

  await t.test('when it waits for a kicked holder to stop, or has no unit in service', async (t) => {
    const turn = { userId: 'ada', titleId: 'C' }
    await post(app, '/request-title', { ...turn, working: true })
    const { body: { fence } } = await get(app, '/check-access?userId=ada&titleId=C&wait=20s')
    await operate('kick', turn)
    await shows(page, 'Title C', 'its last holder is still stopping')
    await post(app, '/abort-title', { ...turn, fence })
    await operate('configure', { titleId: 'C', units: ['c-1'] })
    await operate('pause', { unit: 'c-1' })
    await t.resolves(shows(page, 'Title C', 'no unit is in service'))
  })

  await t.test('and each turn of a user who has asked for several', async (t) => {
    await post(app, '/request-title', { userId: 'sam', titleId: 'A' })
    await shows(page, 'sam', 'No. 1 in line for A')
    await t.resolves(shows(page, 'sam', 'Holds title B'))
  })
})

tap.test('the playground recovers', { timeout }, async (t) => {
  const { app, page } = await start(t, { TASK_MS: '100', HOLD_MS: '600000' })
  const relay = await startRelay(t, app.url)
  const remarks = (user: string, ...texts: string[]) => lookAt(page).shows(`[aria-label=${user}] .remark`, ...texts)

  await t.test('from an Extend during a freeze, which works once the server goes on', async (t) => {
    await press(page, 'mia', 'Ask for title A')
    await shows(page, 'mia', 'Holds title A')
    app.freeze()
    await press(page, 'mia', 'Extend')
    await remarks('mia', 'The server did not confirm the extension.')
    app.thaw()
    await remarks('mia', 'Extended by 10\u00a0min')
    await t.resolves(remarks('mia'))
  })

  await t.test('from an Extend that never reached the server', async (t) => {
    await press(page, 'noor', 'Ask for title B')
    await shows(page, 'noor', 'Holds title B')
    await page.context().setOffline(true)
    await press(page, 'noor', 'Extend')
    await remarks('noor', 'The server did not confirm the extension.')
    await page.context().setOffline(false)
    await t.resolves(remarks('noor'))
  })

  await t.test('from a first board that is cut off', async (t) => {
    await Promise.all([relay.spoil('/board', FAULTS['is cut off']), page.goto(relay.url)])
    await t.resolves(shows(page, 'mia', 'Holds title A'))
  })

  for (const [index, [name, fault]] of Object.entries(FAULTS).entries()) {
    await t.test(`from one answer of /board that ${name}`, async (t) => {
      await relay.spoil('/board', fault)
      await post(app, '/request-title', { userId: `other${index}`, titleId: 'A' })
      await t.resolves(shows(page, 'Title A', `other${index}`))
      t.ok(await page.locator('#notice').isHidden())
    })
  }

  await t.test('from an action whose answer is cut off', async (t) => {
    await Promise.all([relay.spoil('/extend-title', FAULTS['is cut off']), press(page, 'noor', 'Extend')])
    await remarks('noor', 'Extended by 10\u00a0min')
    await Promise.all([relay.spoil('/abort-title', FAULTS['is cut off']), press(page, 'noor', 'Release')])
    await shows(page, 'noor', 'Ask for a title')
    await t.resolves(remarks('noor'))
  })

  await t.test('and keeps the keyboard\'s place when the buttons change', async (t) => {
    await button(page, 'zoe', 'Ask for title C').press('Enter')
    await shows(page, 'zoe', 'Holds title C')
    t.equal(await lookAt(page).focused(), 'Extend')
  })
})
