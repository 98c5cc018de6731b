import { Type } from '@sinclair/typebox'
import tap from 'tap'
import { check, post, routesApp } from './support.js'

const POSTS = ['/request-title', '/abort-title', '/extend-title']
const REQUIRED = { statusCode: 400, code: 'FST_COORD_INVALID_ID', message: 'User ID and Title ID are required.' }
const ada = { userId: 'ada', titleId: 'A' }

tap.test('a missing, null or blank ID gets the one message', async (t) => {
  const app = await routesApp(t, {}, { maxHold: '5m' })
  const bodies = [
    undefined,
    {},
    [],
    { userId: 'ada' },
    { titleId: 'A' },
    { ...ada, userId: null },
    { ...ada, titleId: '' },
    { ...ada, userId: ' \t' }
  ]
  for (const url of POSTS) {
    for (const body of bodies) t.has((await post(app, url, body)).json(), REQUIRED, `${url} ${JSON.stringify(body)}`)
  }
  for (const query of ['', 'userId=ada', 'userId=&titleId=A', 'userId=ada&titleId=%20']) {
    t.has((await app.inject(`/check-access?${query}`)).json(), REQUIRED, query)
  }
})

tap.test('an ID that Ajv would coerce gets a 400 that names the field', async (t) => {
  const app = await routesApp(t, {}, { maxHold: '5m' })
  for (const url of POSTS) {
    for (const field of ['userId', 'titleId']) {
      for (const value of [true, ['a'], { a: 1 }, 2 ** 53, 1.5, 'x'.repeat(513)]) {
        t.match((await post(app, url, { ...ada, [field]: value })).json(), {
          statusCode: 400,
          message: new RegExp(`^${field} must`)
        })
      }
    }
  }
  t.match((await app.inject('/check-access?userId=a&userId=b&titleId=A')).json(), {
    statusCode: 400,
    message: /^userId must/
  })
  t.strictSame((await app.titleQueue.list()).titles, [])
})

tap.test('spellings of one ID are one user', async (t) => {
  const app = await routesApp(t)
  for (const [inBody, inQuery] of [
    [7, '7'],
    [0, '0'],
    [' ada ', 'ada'],
    ['Zoe\u0308', 'Zo\u00eb'],
    ['é'.repeat(256), 'é'.repeat(256)]
  ] as const) {
    await post(app, '/request-title', { userId: inBody, titleId: inBody })
    t.equal((await check(app, { userId: inQuery, titleId: inQuery })).json().status, 'granted')
  }
  t.equal((await check(app, { userId: '007', titleId: '7' })).json().status, 'none')
})

tap.test('odd IDs stay apart and come back as they were sent', async (t) => {
  const app = await routesApp(t)
  for (const [userId, titleId] of [['a:b', 'c'], ['a', 'b:c'], ['{x}', '__proto__'], ['🎮', '<script>']]) {
    t.has((await post(app, '/request-title', { userId, titleId })).json().turn, { status: 'granted', titleId })
  }
})

tap.test('a bad fence or wait gets a 400 that names it', async (t) => {
  const app = await routesApp(t)
  for (const fence of [null, true, [1], 'soon', 0, 1.5, 2 ** 53]) {
    t.match((await post(app, '/abort-title', { ...ada, fence })).json(), { statusCode: 400, message: /fence/ })
  }
  for (const wait of ['soon', '-1', '', 'Infinity'])
    t.match((await check(app, { ...ada, wait })).json(), { statusCode: 400, message: /wait/ })
})

tap.test('data is refused unless the routes have a schema for it', async (t) => {
  const app = await routesApp(t)
  t.match((await post(app, '/request-title', { ...ada, data: {} })).json(), { statusCode: 400, message: /data/ })
  t.equal((await check(app, ada)).json().status, 'none')
})

tap.test('data that fits its schema and 4 KiB reaches the task', async (t) => {
  const seen: unknown[] = []
  const app = await routesApp(
    t,
    { data: Type.Object({ region: Type.String() }) },
    {
      prepare: async ({ data }) => {
        seen.push(data)
      }
    }
  )
  t.match((await post(app, '/request-title', { ...ada, data: {} })).json(), { statusCode: 400, message: /region/ })
  t.match((await post(app, '/request-title', { ...ada, data: { region: 'x'.repeat(4096) } })).json(), {
    statusCode: 400,
    message: /4096 bytes/
  })

  await post(app, '/request-title', { ...ada, data: { region: 'eu' } })
  await check(app, { ...ada, wait: '20s' })
  t.strictSame(seen, [{ region: 'eu' }])
})
