import formbody from '@fastify/formbody'
import Fastify from 'fastify'
import t from 'tap'
import { titleAdminRoutes } from '../../index.js'
import { adminApp, anyone, enqueue, numbered } from '../routes/admin-support.js'
import { bareApp } from '../routes/support.js'
import { lookAt, openPage } from '../support/browser.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'

t.setTimeout(300_000)
const page = await openPage(t, { viewport: { width: 320, height: 640 } })
const { button, confirm, fits, focused, shows, violations } = lookAt(page)

await t.test('the page follows requests, tasks, grants and releases, and kicks, pauses and resumes', async (t) => {
  let finishTask = () => {}
  const app = await adminApp(t, { prefix: '/admin' }, {
    hold: '10 minutes',
    prepare: () => new Promise<void>((resolve) => { finishTask = resolve })
  })
  await page.goto(`${await listen(app)}/admin`)
  await shows('.empty', 'Nobody holds a title or waits for one.')

  await enqueue(app, 'A', 'ada', 'bob', 'cy')
  await shows('.waiter .user', 'ada', 'bob', 'cy')
  await shows('li:has(.pill) .user', 'ada')
  await shows('#task bdi', 'A', 'ada')
  finishTask()
  await shows('.holder .user', 'ada')
  const first = await page.getByRole('timer').first().textContent()
  t.match(first, /^(10 min 0|9 min \d+) s$/)
  await until(async () => await page.getByRole('timer').first().textContent() !== first)

  await button('Kick bob from A').click()
  await confirm('Cancel')
  await button('Kick ada from A').click()
  await confirm('Kick')
  await shows('li:has(.pill) .user', 'bob')
  t.match(await app.titleQueue.check({ userId: 'ada', titleId: 'A' }), { reason: 'kicked' })
  finishTask()
  await shows('.holder .user', 'bob')

  await button('Pause the queue').click()
  await confirm('Pause')
  await shows('#paused strong', 'Paused.')
  await app.titleQueue.release({ userId: 'bob', titleId: 'A' })
  await shows('.head .pill', 'Waiting')
  await button('Resume the queue').click()
  await confirm('Resume')
  await shows('.head .pill', 'Preparing')
  t.equal((await app.titleQueue.list()).paused, false)
  finishTask()
})

await t.test('the keyboard is enough, and focus survives updates', async (t) => {
  const app = await adminApp(t)
  await enqueue(app, 'B', 'ada', 'bob', 'cy')
  await page.goto(await listen(app))
  await shows('li .user', 'ada', 'bob', 'cy')
  await page.keyboard.press('Tab')
  for (const verb of ['Resume', 'Pause']) {
    await page.keyboard.press('Enter')
    await page.getByRole('dialog').waitFor()
    // The dialog that pauses the queue starts in its Reason field.
    if (verb === 'Resume') await page.keyboard.press('Tab')
    for (const key of ['Tab', 'Space']) await page.keyboard.press(key)
    await until(async () => await focused() === `${verb} the queue`)
  }
  for (let i = 0; i < 4; i++) await page.keyboard.press('Tab')
  t.equal(await focused(), 'Kick bob from B')

  await enqueue(app, 'A', 'di')
  await app.titleQueue.release({ userId: 'ada', titleId: 'B' })
  await shows('.holder .user', 'di', 'bob')
  t.equal(await focused(), 'Kick bob from B', 'focus follows the user from the line to the hold')

  await page.keyboard.press('Enter')
  await page.getByRole('dialog').waitFor()
  for (const key of ['Tab', 'Enter']) await page.keyboard.press(key)
  await shows('.holder .user', 'di', 'cy')
  await until(async () => await focused() === 'B')
})

await t.test('IDs are text, and the longest fit a phone', async (t) => {
  const app = await adminApp(t)
  const [script, image, long] = [
    '<script>document.title = "ran"</script>',
    '"><img src=x onerror=alert(1)>',
    'W'.repeat(512)
  ]
  await enqueue(app, script, image, long)
  await page.goto(await listen(app))
  await shows('.card bdi', script, image, long)
  t.ok(await fits())
  t.ok((await page.locator('.waiter .user').boundingBox()).width >= 120, 'a long ID is legible')
  await button(`Kick ${image} from ${script}`).click()
  await shows('#question bdi', image, script)
  await confirm('Kick')
  await shows('#notice', `Kicked ${image} from ${script}.`)
  t.same([await page.title(), await page.locator('img, script').count()], ['Title queue', 1])
})

await t.test('thousands of titles and waiters are paged and searched', async (t) => {
  const app = await adminApp(t)
  await Promise.all(numbered('T', 3000).map((titleId) => enqueue(app, titleId, 'ada')))
  await enqueue(app, '..', ...numbered('user', 5002))
  await page.goto(await listen(app))
  await shows('dd', '3,001', '3,001', '0', '5,001')
  t.ok(await page.locator('li').count() < 20)

  const pageOfLine = page.getByRole('group', { name: 'Pages of the line' }).getByRole('spinbutton')
  await pageOfLine.fill('1001')
  await pageOfLine.press('Enter')
  await shows('.waiter .user', 'user5001')
  await app.titleQueue.release({ userId: 'user5001', titleId: '..' })
  await shows('.waiter .place', '4,996', '4,997', '4,998', '4,999', '5,000')

  await page.getByRole('group', { name: 'Pages of titles' }).getByRole('button', { name: 'Next page' }).click()
  await shows('.title:first-child h2', 'T0011')
  await page.getByLabel('Find a title').fill('t2999')
  await shows('.card h2', 'T2999')
  for (const titleId of ['Game 10', 'Game 2']) await enqueue(app, titleId, 'ada')
  await page.getByLabel('Find a title').fill('game')
  await shows('.card h2', 'Game 2', 'Game 10')
})

await t.test('the page works under any prefix, with or without a trailing slash', async (t) => {
  const { app } = await bareApp(t)
  await app.register(async (scope) => scope.register(titleAdminRoutes, { ...anyone, prefix: '/queue/' }), {
    prefix: '/ops/:team'
  })
  await enqueue(app, 'A', 'ada')
  for (const path of ['/ops/red/queue', '/ops/red/queue/', '/ops/red/queue?from=/mail#top']) {
    await page.goto(await listen(app) + path)
    await shows('#connection', 'Live')
    t.equal(await page.locator('li .user').textContent(), 'ada', path)
  }
})

await t.test('the page says when it is cut off, and recovers after a restart', async (t) => {
  const before = await adminApp(t)
  const url = await listen(before)
  await page.goto(url)
  await shows('#connection', 'Live')
  await before.close()
  await shows('#connection', 'Reconnecting')

  let allowed = false
  const after = await adminApp(t, { authorize: () => allowed })
  await after.listen({ host: '127.0.0.1', port: Number(new URL(url).port) })
  await shows('main [role=alert]', 'Only an operator may do this.')
  t.match(await page.locator('main .banner').textContent(), /^This is \d+ s old\./)
  await button('Pause the queue').click()
  await confirm('Pause')
  await shows('dialog [role=alert]', 'Nothing was changed. Only an operator may do this.')
  await confirm('Cancel')
  allowed = true
  await shows('#connection', 'Live')
  await enqueue(after, 'A', 'ada')
  await shows('li .user', 'ada')
  t.equal(await page.getByRole('alert').count(), 0)
})

t.same(violations, [], 'the page keeps to its own policy')

await t.test('a form on another site cannot pause the queue', async (t) => {
  const { app } = await bareApp(t)
  await app.register(formbody)
  await app.register(titleAdminRoutes, anyone)
  const action = `${await listen(app)}/pause`
  const other = Fastify({ forceCloseConnections: true })
  t.teardown(() => other.close())
  other.get('/', (_request, reply) =>
    reply.type('text/html').send(`<form method="post" action="${action}"><button>Go</button></form>`)
  )

  await page.goto(await listen(other))
  const [answer] = await Promise.all([page.waitForResponse(action), button('Go').click()])
  t.same([answer.status(), (await app.titleQueue.list()).paused], [403, false])
})
