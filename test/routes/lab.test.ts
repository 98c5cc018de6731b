import tap from 'tap'
import { code } from '../support/apps.js'
import { adminApp } from './admin-support.js'
import { check, post, routesApp, userFromHeader } from './support.js'

const units = { pixel: ['p1', 'p2'] }
const ada = { userId: 'ada', titleId: 'pixel' }
const answer = (response) => ({ statusCode: response.statusCode, ...response.json() })

tap.test('with turnIds, every route takes a turnId and echoes it', async (t) => {
  const app = await routesApp(t, { turnIds: true }, { units, holderIdleTimeout: '1m', maxHold: '5m' })
  for (const turnId of [1, 2]) await post(app, '/request-title', { ...ada, turnId })
  t.has(answer(await post(app, '/request-title', { ...ada, turnId: ' é&3 ' })), { turn: { turnId: 'é&3' } })
  t.has(answer(await check(app, { ...ada, turnId: '2' })), { turnId: '2', unit: 'p2', idleTimeoutMs: 60_000 })
  t.has(answer(await post(app, '/extend-title', { ...ada, turnId: 2 })), { status: 'granted', turnId: '2', unit: 'p2' })
  t.has(answer(await post(app, '/abort-title', { ...ada, turnId: '2' })), { status: 'released', turnId: '2' })
  t.has(answer(await check(app, { ...ada, turnId: 'é&3' })), { status: 'granted', unit: 'p2' })
  t.match((await app.inject({ url: '/title-events', query: { ...ada, turnId: '2' } })).body, /"turnId":"2".*"released"/)
  t.has(answer(await check(app, ada)), { reason: 'not-requested', turnId: undefined })
  for (const turnId of ['', null, true, ['a']]) {
    t.has(answer(await post(app, '/request-title', { ...ada, turnId })), { statusCode: 400, ...code('INVALID_ID') })
  }
})

tap.test('a misspelt turnId is refused, and does not act on the turn that has none', async (t) => {
  const app = await routesApp(t, { turnIds: true }, { units })
  await post(app, '/request-title', ada)
  const refusal = { statusCode: 400, message: /must be spelt turnId/ }
  for (const name of ['turnID', 'turnid', 'turn_id', 'Turn-Id']) {
    const turn = { ...ada, [name]: 'job' }
    for (const url of ['/request-title', '/abort-title']) t.match(answer(await post(app, url, turn)), refusal)
    t.match(answer(await check(app, turn)), refusal)
  }
  t.has(answer(await check(app, ada)), { status: 'granted' })
  const plain = await routesApp(t, {})
  t.equal((await post(plain, '/request-title', { ...ada, turn_id: 'for a hook' })).statusCode, 202)
})

tap.test('without turnIds, a turnId is refused and not ignored', async (t) => {
  const app = await routesApp(t, {}, { units })
  const refusal = { statusCode: 400, message: /option turnIds/ }
  t.match(answer(await post(app, '/request-title', { ...ada, turnId: 'job' })), refusal)
  t.match(answer(await post(app, '/abort-title?turnId=job', ada)), refusal)
  t.match(answer(await check(app, { ...ada, turnId: 'job' })), refusal)
  t.same((await app.titleQueue.list()).titles[0].holders, [])
})

tap.test('the app decides the priority, and a caller cannot', async (t) => {
  const priority = async (request) => ({ boss: 5, broken: 5000 })[userFromHeader(request)]
  const app = await routesApp(t, { user: userFromHeader, priority })
  const ask = async (user, rest) =>
    answer(await post(app, '/request-title', { titleId: 'A', ...rest }, { 'x-user': user }))
  for (const user of ['holder', 'ada']) await ask(user)
  t.has(await ask('pushy', { priority: 9 }), { turn: { position: 2 } })
  t.has(await ask('boss'), { turn: { position: 1 } })
  t.match(await ask('broken'), { statusCode: 500, message: /"priority"/ })
})

tap.test('a cooldown is a 409 with Retry-After', async (t) => {
  const app = await routesApp(t, {}, { cooldown: '1h' })
  await app.titleQueue.run(ada, () => {})
  const response = await post(app, '/request-title', ada)
  t.has(answer(response), { statusCode: 409, ...code('COOLDOWN') })
  t.ok(response.headers['retry-after'] > 3500)
})

tap.test('an operator pauses, resumes, configures and kicks a part of the queue', async (t) => {
  const app = await adminApp(t, {}, { units })
  const title = async () => (await app.inject('/titles/pixel')).json()
  t.same((await post(app, '/pause', { unit: 'p1', reason: '<b>cracked' })).json(), { paused: true })
  await app.titleQueue.request({ ...ada, turnId: 'j1' })
  await app.titleQueue.request({ ...ada, turnId: 'j2' }, { priority: 3 })
  t.has(await title(), {
    capacity: 1,
    holders: [{ userId: 'ada', turnId: 'j1', unit: 'p2' }],
    line: [{ turnId: 'j2', priority: 3 }],
    units: [{ unit: 'p1', state: 'free', paused: true, pauseReason: '<b>cracked' }, { state: 'held', paused: false }]
  })
  t.match(answer(await post(app, '/kick', { ...ada, turnid: 'j2' })), { statusCode: 400, message: /spelt turnId/ })
  t.same((await post(app, '/kick', { ...ada, turnId: 'j2' })).json(), { status: 'cancelled' })
  await post(app, '/pause', { titleId: 'PIXEL' })
  await post(app, '/resume', { unit: 'p1' })
  t.has((await app.inject('/titles')).json(), { paused: false, titles: [{ paused: true, capacity: 2 }] })
  t.same((await post(app, '/configure', { titleId: 'pixel', units: ['p1', 'p2', 3] })).json(), { configured: true })
  t.has(await title(), { capacity: 3 })
  t.same((await post(app, '/configure', { titleId: 'pixel', reset: true })).json(), { configured: false })
  t.has(await title(), { capacity: 2 })
  await post(app, '/pause', { reason: 'power cut' })
  t.has((await app.inject('/titles')).json(), { paused: true, pauseReason: 'power cut' })
})

tap.test('an operator\'s mistake is named, and changes nothing', async (t) => {
  const app = await adminApp(t, {}, { units: { ...units, tv: ['t1'] } })
  await app.ready()
  const before = await app.titleQueue.list()
  for (const [url, body, message] of [
    ['/pause', { unit: 'p9' }, /"p9"/],
    ['/pause', { unit: null }, /unit/],
    ['/pause', { titleId: '' }, /titleId/],
    ['/pause', { units: ['p1'] }, /"units"/],
    ['/pause?unit=p1', {}, /"unit"/],
    ['/configure', { titleId: 'tv' }, /capacity or units/],
    ['/configure', { titleId: 'tv', capacity: null }, /capacity or units/],
    ['/configure', { titleId: 'tv', capacity: 0 }, /capacity/],
    ['/configure', { titleId: 'tv', units: 't1,t2' }, /units must be an array/],
    ['/configure', { titleId: 'tv', units: ['p1'] }, /"p1" is listed under both/],
    ['/configure', { titleId: 'tv', capacity: 2, reset: true }, /reset/]
  ]) t.match(answer(await post(app, url, body)), { statusCode: 400, message }, `${url} ${JSON.stringify(body)}`)
  t.strictSame(await app.titleQueue.list(), before)
  for (const url of ['/history', '/consumers']) {
    t.match(answer(await app.inject(url)), { statusCode: 400, message: /history/ })
  }
})

tap.test('the history is served in pages, without data', async (t) => {
  const app = await adminApp(t, {}, { units, history: '1h' })
  for (const userId of ['ada', 'bob']) await app.titleQueue.run({ ...ada, userId, data: { token: 'secret' } }, () => {})
  const events = (await app.titleQueue.history({ userId: 'ada' })).map(({ data, ...event }) => event)
  t.strictSame((await app.inject('/history?userId=ada')).json(), { events, changes: [] })
  t.strictSame((await app.inject(`/history?before=${events[0].id}&limit=1`)).json().events, [events[1]])
  t.match(answer(await app.inject('/history?before=x')), { statusCode: 400, message: /"before"/ })
  t.strictSame((await app.inject('/consumers')).json(), { consumers: [] })
})
