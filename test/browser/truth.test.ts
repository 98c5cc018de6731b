// What the console must tell an operator, beyond the endings of changes.test.ts.
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { loseOutcome } from '../on-call/support.js'
import { onPostgres } from '../postgres/support.js'
import { aborted } from '../support/apps.js'
import { lookAt, openPage } from '../support/browser.js'
import { until } from '../support/until.js'
import { startFleet } from './fleet.js'

t.setTimeout(600_000)
const database = await onPostgres()
const page = await openPage(t, { viewport: { width: 320, height: 640 } })
const { button, confirm, fits, focused, says, shows, violations } = lookAt(page)
const turn = (userId: string, turnId?: string) => ({ userId, titleId: 'pixel', turnId })
const press = async (...keys: string[]) => { for (const key of keys) await page.keyboard.press(key) }
t.afterEach(() => page.unrouteAll({ behavior: 'ignoreErrors' }))

await t.test('a waiter who is granted while Kick is open keeps the hold, unless the operator insists', async (t) => {
  const { rival: { titleQueue: queue }, open } = await startFleet(t)
  for (const job of ['a', 'b', 'c']) await queue.request(turn('ci', job))
  await open(page, 'titles')
  await button('Kick ci (job c) from pixel').click()
  await shows('.facts dd', 'default', 'c', 'number 1 in line')
  await queue.release(turn('ci', 'b'))
  await confirm('Kick')
  await shows('#standing', 'ci now holds pixel, on p2.')
  t.has(await queue.check(turn('ci', 'c')), { status: 'granted' })
  await confirm('Start again')
  await shows('.facts dd', 'default', 'c', 'p2', 'holding')
  await confirm('Kick')
  await shows('.timeline li:first-child b', 'ci', 'pixel')
  await says('.timeline li:first-child > span', /^ci \(job c\) was kicked from pixel on p2/)
})

await t.test('a resolve that loses to a forget says what follows, and dialogs name the customer', async (t) => {
  const { rival, pay, open } = await startFleet(t)
  await Promise.all([pay('order-1', 'ada'), pay('order-1', 'eve'), pay('order-2', 'ada')])
  await open(page, 'requests?search=ORDER-1')
  await button('Resolve order-1 of eve').click()
  await says('.facts', /^RoutePOST \/pay\/:userScopeeveWorktimed out at/)
  await says('#effects', /may still be running/)
  await rival.inject({
    method: 'POST', url: '/admin/api/requests/forget', body: { id: 'order-1', route: 'POST /pay/:user', scope: 'eve' }
  })
  await page.getByLabel('Status').fill('204')
  await confirm('Resolve')
  await says('#standing', /^The ID is free, so the next retry runs the work\..*bob forgot order-1 of eve/)
  await confirm('Close')
  await page.getByRole('link', { name: 'ada' }).click()
  await shows('.results b', 'order-1', 'order-2')
})

await t.test('Escape twice during a slow save does not hide how it ended', async (t) => {
  const { rival, open } = await startFleet(t)
  await open(page, 'titles')
  await button('Pause p1').click()
  await rival.titleQueue.pause({ unit: 'p1', reason: 'first' })
  await page.route('**/pause', (route) => sleep(1500).then(() => route.continue()))
  await confirm('Pause')
  await press('Escape', 'Escape', 'Escape')
  await shows('#standing', 'It is paused: first.')
  await press('Escape')
  await shows('dialog')
})

await t.test('a slip is asked about or refused', async (t) => {
  const { rival, pay, open, recorded } = await startFleet(t)
  await Promise.all([pay('order-1'), loseOutcome(rival.dedupe, 'job')])
  await open(page, 'requests')
  await button('Resolve order-1 of ada').focus()
  await press('Enter', 'Enter', '2', '0', '0', 'Enter', 'Enter')
  await shows('dialog [role=alert]', 'Every retry will get a 200 with an empty body.')
  await confirm('Cancel')
  await button('Resolve job').click()
  await page.getByLabel('Value').fill('{"note":"1234567890123456789012","id":12345678901234567890}')
  await confirm('Resolve')
  await says('dialog [role=alert]', /^The number 12345678901234567890 cannot be kept exactly/)

  await confirm('Cancel')
  await button('Resolve order-1 of ada').click()
  await page.getByLabel('Status').fill('204')
  await page.getByLabel('Body').fill('{}')
  await confirm('Resolve')
  await shows('dialog [role=alert]', 'A 204 is sent without a body.')

  await open(page, 'titles')
  await button('Configure pixel').click()
  await page.getByLabel('Units').fill('p1, p2, p3')
  await confirm('Save')
  await says('dialog [role=alert]', /^“p1, p2, p3” will be the name of one unit/)
  await page.getByLabel('Units').fill('')
  await confirm('Save')
  await confirm('Save')
  await shows('dialog [role=alert]', 'With no units, nobody gets this title until you add one.')
  t.same(await recorded(), [])
  await page.getByLabel('I mean that').check()
  await confirm('Save')
  await shows('.head .pill', 'No unit in service')
})

await t.test('a title shows who paused what, what leaves a unit idle, and what a resume will not do', async (t) => {
  const { rival, open } = await startFleet(t)
  const send = (url, body) => rival.inject({ method: 'POST', url: `/admin/api/queues/default/${url}`, body })
  await send('configure', { titleId: 'pixel', capacity: 1 })
  await send('configure', { titleId: 'pixel', units: ['p1', 'p2', 'p3'] })
  await send('pause', { titleId: 'pixel', unit: 'p3', reason: 'cracked' })
  await rival.titleQueue.pause({ titleId: 'pixel' })
  await rival.titleQueue.pause()
  await open(page, 'titles')
  await shows('.units small', 'Paused by bob: cracked')
  await says('.stored', /^A stored capacity of 1 leaves 1 unit idle\./)
  await button('Resume the queue').click()
  await shows('#question', 'Resume all of queue default?')
  await shows('#effects b', 'These have pauses of their own, which stay: pixel, p3.')
  await confirm('Cancel')
  await button('Resume pixel').click()
  await says('#effects', /^Nobody gets it yet, because the whole queue stays paused\./)
  await confirm('Cancel')
  await page.getByRole('link', { name: 'History of pixel' }).click()
  await shows('.timeline li > span', 'Paused the whole queue', 'Paused pixel', 'bob paused p3 of pixel: cracked',
    'bob configured pixel: 3 units', 'bob configured pixel: a capacity of 1')
  await page.getByRole('link', { name: 'Activity' }).click()
  await shows('.timeline small', 'In queue default. Before: not paused.',
    'In queue default. Before: capacity 1, units p1, p2.',
    'In queue default. Before: no stored capacity, units p1, p2.')
  t.ok(await fits())
})

await t.test('a unit is stopping while its kicked job winds down', async (t) => {
  const { rival, open } = await startFleet(t)
  const job = rival.titleQueue.run(turn('ci'), ({ signal }) => aborted(signal).then(() => sleep(3000))).catch(() => {})
  await open(page, 'titles')
  await button('Kick ci from pixel').click()
  await confirm('Kick')
  await shows('.units .pill', 'Stopping', 'Free')
  await job
  await shows('.units .pill', 'Free', 'Free')
})

await t.test('a key, a unit, an idle title and a user\'s 101st turn are found', async (t) => {
  const { rival, open } = await startFleet(t, { titleQueue: { units: (id) => id === 'pixel' && ['p1', 'Nexus 7'] } })
  const limits = { minute: { limit: 2, window: '1h', cost: 2 }, month: { limit: 99, window: '30d' } }
  await rival.quotas.take('plan:ada', { limits })
  await open(page, 'quotas?search=Ada')
  await shows('.card h2, .marks .pill', 'plan:ada', 'Refused by “minute”')
  await button('Block Ada').waitFor()
  await button('Reset plan:ada').click()
  await says('#effects', /cacheRefusals, other instances may go on refusing/)

  await rival.titleQueue.request(turn('u'))
  await Promise.all(Array.from({ length: 101 }, (_, i) => rival.titleQueue.request({ userId: 'ci', titleId: `T${i}` })))
  await open(page, 'titles?title=nexus')
  await shows('.title h2, .units bdi', 'pixel', 'Nexus 7')
  await page.getByLabel('Find a title').fill('Idle one')
  await button('Pause Idle one').click()
  await confirm('Pause')
  await shows('.head .pill', 'Paused')
  await page.getByLabel('Find a user').fill('ci')
  await shows('h2', '101 turns')
  await button('Next page').click()
  await shows('.user', 'ci')
})

await t.test('an ID\'s steps are shown by name, also once the ID is free', async (t) => {
  const { postgres, inTransaction } = await database(t)
  const { rival, open } = await startFleet(t, { postgres })
  const work = (commits: boolean) => async ({ step, commit }) => {
    await inTransaction((tx) => step(tx, 'charge', () => 'secret'))
    if (commits) await commit()
    throw new Error('No answer')
  }
  for (const id of ['kept', 'freed']) {
    await rival.dedupe.run(id, work(id === 'kept'), { keep: '1h', commit: 'manual' }).catch(() => {})
  }
  await open(page, '')
  await page.getByRole('link', { name: 'Failed outcomes 1' }).click()
  await button('Forget kept').click()
  await shows('dialog .timeline span', 'charge')
  await confirm('Cancel')
  await page.getByText('Find the steps of an ID').click()
  await page.getByRole('textbox', { name: 'ID', exact: true }).fill(' freed ')
  await press('Enter')
  await shows('.finder .timeline span', 'charge')
  t.notMatch(await page.content(), /secret/)
})

await t.test('the overview follows a store of 8,000 keys and 200 locks, and a leader is no alarm', async (t) => {
  const { rival, server, open } = await startFleet(t)
  await Promise.all(Array.from({ length: 8000 }, (_, id) => {
    return sleep(id / 4).then(() => id < 200 ? rival.locks.acquire(id) : rival.dedupe.run(id, () => 1, { keep: '1h' }))
  }))
  await open(page, '')
  await shows('.tile b', 'Healthy', '0', '0', '0')

  // A fence is the time of its grant, so this makes two leases ten minutes old.
  rival.locks.lead('boss', ({ signal }) => aborted(signal), { ttl: '1h' })
  await rival.locks.acquire('stuck', { ttl: '1h' })
  const client = server.client()
  t.teardown(() => client.disconnect())
  await until(async () => (await client.keys('*:lock:boss')).length === 1)
  for (const key of [...await client.keys('*:lock:boss'), ...await client.keys('*:lock:stuck')]) {
    await client.setrange(key, 0, `${Date.now() - 600_000}000`)
  }
  await loseOutcome(rival.dedupe, 'lost')
  await until(async () => (await page.locator('.tile b').allTextContents()).join() === 'Healthy,1,0,1', 60_000)
  await page.getByRole('link', { name: 'Locks held' }).click()
  await shows('.card h2', 'stuck')
})

await t.test('while Redis hangs nothing passes for live, and afterwards no instance is silent', async (t) => {
  const { rival, server, proxy, open } = await startFleet(t)
  await rival.locks.acquire('key', { ttl: '1h' })
  await open(page, 'locks')
  await shows('#connection', 'Live')
  await shows('.card h2', 'key')
  proxy.blackHole()
  await shows('#connection', 'Not current')
  await says('#coverage', /^Searched the whole store \d+ s ago, 1 found$/)
  await page.getByRole('searchbox').fill('other')
  await shows('#coverage, .card h2, .empty', 'Stopped at 0% of the store, 0 found')

  // The instance that serves the page has not been able to announce itself for a minute.
  const client = server.client()
  t.teardown(() => client.disconnect())
  const [instances] = await client.keys('*:instances')
  await client.zincrby(instances, -60_000, (await client.zrange(instances, 0, 0))[0])
  proxy.restore()
  await page.getByRole('link', { name: 'Overview' }).click()
  await shows('[aria-label=Instances] .pill', '2.0.0', '2.0.0')
  await shows('#connection', 'Live')
})

await t.test('with large text the tabs stay apart, and a pager keeps the focus and shows the new page', async (t) => {
  const { rival, open } = await startFleet(t, { titleQueue: {} })
  await Promise.all(Array.from({ length: 40 }, (_, i) => rival.titleQueue.request({ userId: 'u', titleId: `T${i}` })))
  await open(page, 'titles/')
  await button('Next page').focus()
  await press('Enter')
  await shows('.title:first-child h2', 'T12')
  t.same([await focused(), Math.round((await page.locator('.titles').boundingBox()).y)], ['Next page', 0])
  await page.getByRole('spinbutton').fill('4')
  await press('Enter')
  await shows('.title:first-child h2', 'T36')
  t.equal(await page.evaluate(() => document.activeElement.value), '4')

  await page.evaluate(() => { document.documentElement.style.fontSize = '200%' })
  const tabs = await Promise.all((await page.locator('header a').all()).map((tab) => tab.boundingBox()))
  t.ok(tabs.every(({ x, y }, i) => i === 0 || y > tabs[i - 1].y || x >= tabs[i - 1].x + tabs[i - 1].width + 15))
  t.ok(await fits())
})

t.same(violations, [], 'the page keeps to its own policy')
