import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import t from 'tap'
import { adminRoutes } from '../../index.js'
import { loseOutcome } from '../on-call/support.js'
import { aborted } from '../support/apps.js'
import { lookAt, openPage } from '../support/browser.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'
import { onRedis } from '../title-queue/support.js'

const { backend, redis } = await onRedis()
t.setTimeout(600_000)
const page = await openPage(t, { viewport: { width: 320, height: 640 } })
const { button, confirm, fits, shows, violations } = lookAt(page)

const LONG = `<img src=x onerror=alert(1)>${'W'.repeat(300)}`
const titleQueue = { units: { pixel: ['p1', 'p2'] }, history: '1h', hold: '1h', idleTimeout: false }
const visit = (name: string) => page.getByRole('navigation').getByRole('link', { name, exact: true }).click()
const pay = (app, key: string) => app.inject({ method: 'POST', url: '/pay', headers: { 'idempotency-key': key } })

function serve (app) {
  app.createTitleQueue('plain')
  app.post('/pay', { preHandler: app.dedupe.idempotent({ scope: 'public', timeout: 20 }) }, async (request) => {
    throw await aborted(request.dedupe.signal)
  })
  const authorize = ({ headers }, action) => action === 'read' || !headers.cookie?.includes('role=viewer')
  return app.register(adminRoutes, { prefix: '/admin', authorize })
}

/** The page is served by `web`, and all that it shows is done on `worker`. */
async function fleet (t, screen: string) {
  const web = await backend.app(t, { titleQueue, instanceName: 'web' }, serve)
  const namespace = backend.namespace(web)
  const worker = await backend.app(t, { titleQueue, namespace, instanceName: 'worker', closeTimeout: 0 }, serve)
  const open = async (path = screen) => page.goto(`${await listen(web)}/admin/${path}`)
  return { web, worker, namespace, open }
}

await t.test('the overview shows the health, the instances and what needs attention, and leads there', async (t) => {
  const { worker, open } = await fleet(t, '')
  await open()
  await shows('.tile b', 'Healthy', '0', '0', '0')
  await shows('[aria-label=Instances] bdi', 'web', 'worker')
  await loseOutcome(worker.dedupe, 'lost')
  await worker.titleQueue.pause({ unit: 'p2', reason: 'cracked' })
  worker.titleQueue.consume('bot', () => Promise.reject(new Error(LONG)))
  await worker.titleQueue.request({ userId: 'ada', titleId: 'pixel' })
  await shows('.tile b', 'Healthy', '1', '0', '0')
  await shows('.list small', 'cracked', LONG.slice(0, 200))
  t.ok(await fits())
  await page.getByRole('link', { name: 'Unknown outcomes' }).click()
  await shows('.results b', 'lost')
  t.match(page.url(), /\/admin\/requests\?state=unknown$/)
  await page.goBack()
  await page.getByRole('link', { name: 'Open' }).first().click()
  await shows('.units small', 'Paused: cracked')
})

await t.test('a lock is found, shows its holder\'s instance and its waiters, and is revoked', async (t) => {
  const { worker, open } = await fleet(t, 'locks')
  await open()
  await shows('.empty', 'No lock is held.')
  const lease = await worker.locks.acquire(LONG, { owner: 'export' })
  const next = worker.locks.acquire(LONG, { owner: 'next' })
  for (const key of ['job 10', 'job 2']) await worker.locks.acquire(key)
  await page.getByRole('searchbox').fill(' job')
  await shows('.card h2', 'job 2', 'job 10')
  await page.reload()
  await shows('#coverage', 'Searched the whole store, 2 found')
  await page.getByRole('searchbox').fill('<img')
  await shows('.card bdi, .card .pill', LONG, '1 waiting', 'export', 'worker')
  t.ok(await fits())

  await button(`Revoke the lease on ${LONG}`).click()
  await confirm('Cancel')
  t.equal(lease.signal.aborted, false)
  await button(`Revoke the lease on ${LONG}`).click()
  await confirm('Revoke')
  await next
  await shows('.card b', 'next')
  t.same([lease.signal.aborted, await page.locator('img').count()], [true, 0])
})

await t.test('unknown outcomes are found, resolved and forgotten', async (t) => {
  const { worker, open } = await fleet(t, 'requests')
  await Promise.all([pay(worker, 'order-1'), pay(worker, 'order-2'), loseOutcome(worker.dedupe, 'job')])
  await worker.dedupe.run('done', () => 1, { keep: '1h' })
  await open()
  await shows('.results b', 'job', 'order-1', 'order-2', 'done')
  await page.getByRole('combobox', { name: 'State' }).selectOption('unknown')
  await page.getByRole('searchbox').fill('order')
  await shows('.results b', 'order-1', 'order-2')

  await button('Resolve order-1 of public').click()
  await page.getByLabel('Status').fill('201')
  await page.getByLabel('Body').fill('{ id: 1 }')
  await confirm('Resolve')
  t.match(await page.getByRole('dialog').getByRole('alert').textContent(), /The body is not JSON/)
  t.ok(await fits())
  await page.getByLabel('Body').fill('{"id":12345678901234567890}')
  await confirm('Resolve')
  await shows('#notice', 'Resolved order-1.')
  t.has(await pay(worker, 'order-1'), { statusCode: 201, body: '{"id":12345678901234567890}' })

  await button('Forget order-2 of public').click()
  await confirm('Forget')
  await shows('.empty', 'No such ID is taken.')
  await page.getByRole('searchbox').fill('')
  await button('Resolve job').click()
  await page.getByLabel('Value').fill('"sent"')
  await confirm('Resolve')
  await shows('#notice', 'Resolved job.')
  t.equal(await worker.dedupe.run('job', () => 'again', { keep: '1h' }), 'sent')
})

await t.test('a key\'s limits are bars, it is reset, and a long search says how far it has got', async (t) => {
  const { worker, open } = await fleet(t, 'quotas')
  await worker.quotas.take('plan', { limits: { day: { algorithm: 'sliding', limit: 10, window: '1d', cost: 9 } } })
  await open()
  t.same(await page.getByRole('progressbar', { name: 'day' }).evaluate(({ value, max }) => [value, max]), [9, 10])
  await button('Reset plan').click()
  await confirm('Reset')
  await shows('.empty', 'No key has a count or a block.')

  await Promise.all(Array.from({ length: 120 }, (_, i) => worker.quotas.take(i, { limit: 1, window: '1h' })))
  await page.reload()
  await page.getByText(/^Searched \d+% of the store, \d+ found/).waitFor()
  await until(async () => {
    await button('Find more').click({ timeout: 500 }).catch(() => {})
    return page.getByText('Searched the whole store, 120 found').isVisible()
  })
})

await t.test('a lab is followed, searched by user, paused, configured and kicked', async (t) => {
  const { worker: { titleQueue: queue }, open } = await fleet(t, 'titles')
  await open()
  await shows('.units .pill', 'Free', 'Free')
  for (let i = 0; i < 120; i++) await queue.request({ userId: `user${i}`, titleId: 'pixel' })
  await queue.request({ userId: 'boss', titleId: 'pixel', turnId: 'j' }, { priority: 5 })
  await shows('.turns .pill', 'Priority 5')
  await shows('.timeline li:first-child > span', 'boss (job j) asked for pixel')

  await page.getByLabel('Find a user by ID').fill('user77 ')
  await shows('[aria-label="Turns of the user"] .place', '77')
  await button('Kick user77 from pixel').click()
  await confirm('Kick')
  await shows('.timeline li > span', 'user77 was kicked from pixel', 'user77 asked for pixel')
  await page.getByLabel('Find a user by ID').fill('')

  await button('Pause p1').dblclick()
  await page.getByLabel('Reason').fill('cracked')
  await page.getByRole('dialog').getByRole('button', { name: 'Pause' }).dblclick()
  await shows('.units small', 'Paused: cracked')
  t.equal(await page.getByRole('dialog').count(), 0, 'a double click is one action')
  await button('Configure pixel').click()
  await page.getByLabel('Units').fill('p1\np2\n p10 \n')
  await confirm('Save')
  await shows('.units .main > bdi', 'p1', 'p2', 'p10')
  t.has(await queue.check({ userId: 'boss', titleId: 'pixel', turnId: 'j' }), { unit: 'p10' })
  t.ok(await fits())
  for (const name of ['Resume p1', 'Pause pixel']) {
    await button(name).click()
    await confirm(name.split(' ')[0])
  }
  await shows('.head .pill', 'Paused')
  t.has((await queue.list()).titles[0], { paused: true, capacity: 3 })

  await page.getByRole('link', { name: 'plain' }).click()
  await shows('.empty', 'Nobody holds a title or waits for one.')
})

await t.test('a read-only role is offered no change on any screen, and is refused one', async (t) => {
  const { web, worker, open } = await fleet(t, '')
  await worker.locks.acquire('key')
  await worker.quotas.take('key', { limit: 1, window: '1h' })
  await loseOutcome(worker.dedupe, 'key')
  await worker.titleQueue.request({ userId: 'key', titleId: 'pixel' })
  await page.context().addCookies([{ name: 'role', value: 'viewer', url: await listen(web) }])
  t.teardown(() => page.context().clearCookies())
  await open()
  for (const screen of ['Locks', 'Requests', 'Quotas', 'Titles']) {
    await visit(screen)
    await page.locator('.card').getByText('key', { exact: true }).first().waitFor()
    t.same([await page.getByRole('button').count(), await page.title()], [0, `${screen} · Coordination`])
  }
  const response = await page.request.post(`${await listen(web)}/admin/api/quotas/reset`, { data: { key: 'key' } })
  t.equal(response.status(), 403)
})

await t.test('the page goes stale when its server is silent or gone, and is live again after a restart', async (t) => {
  const { web, worker, namespace } = await fleet(t, '')
  const port = Number(new URL(await listen(web)).port)
  let silent = false
  const proxy = createServer((browser) => {
    const server = connect(port, '127.0.0.1').on('data', (bytes) => silent || browser.write(bytes))
    for (const socket of [browser, server]) socket.on('error', () => {}).unref()
    browser.on('close', () => server.destroy()).pipe(server).on('close', () => browser.destroy())
  }).unref()
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  await page.goto(`http://127.0.0.1:${proxy.address().port}/admin/titles`)
  await shows('#connection', 'Live')
  silent = true
  await shows('#connection', 'Reconnecting')
  silent = false
  await shows('#connection', 'Live')

  await web.close()
  await shows('#connection', 'Reconnecting')
  await worker.titleQueue.request({ userId: 'ada', titleId: 'pixel' })
  await (await backend.app(t, { titleQueue, namespace }, serve)).listen({ host: '127.0.0.1', port })
  await shows('#connection', 'Live')
  await shows('.holder .user > bdi', 'ada')
})

await t.test('a page that is closed costs Redis nothing', async (t) => {
  const { open } = await fleet(t, '')
  await open()
  await shows('.tile b', 'Healthy', '0', '0', '0')
  await page.goto('about:blank')
  const client = redis.client()
  const scans = async () => /cmdstat_scan:calls=(\d+)/.exec(await client.info('commandstats'))[1]
  const scripts = async () => /cmdstat_evalsha:calls=(\d+)/.exec(await client.info('commandstats'))[1]
  await page.waitForTimeout(500)
  const before = [await scans(), await scripts()]
  await page.waitForTimeout(6000)
  t.same([await scans(), await scripts()], before)
})

t.same(violations, [], 'the page keeps to its own policy')
