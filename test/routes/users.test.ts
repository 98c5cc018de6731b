import tap from 'tap'
import { titleRoutes } from '../../index.js'
import { bareApp, check, post, routesApp, userFromHeader as user } from './support.js'

const title = { titleId: 'A' }
const asAda = { 'x-user': 'ada' }
const asBob = { 'x-user': 'bob' }

for (const rateLimit of [undefined, false] as const) {
  tap.test(`callers act only as themselves, ${rateLimit === false ? 'without' : 'with'} the rate limit`, async (t) => {
    const app = await routesApp(t, { user, rateLimit }, { maxHold: '5m' })
    t.equal((await post(app, '/request-title', title, asAda)).statusCode, 202)

    for (const url of ['/request-title', '/abort-title', '/extend-title']) {
      t.equal((await post(app, url, { ...title, userId: 'ada' })).statusCode, 401, url)
      t.equal((await post(app, url, { ...title, userId: 'ada' }, asBob)).statusCode, 403, url)
    }
    t.equal((await check(app, title)).statusCode, 401)
    t.equal((await check(app, { ...title, userId: 'ada' }, asBob)).statusCode, 403)
    t.equal((await check(app, { ...title, userId: ' ada' }, asAda)).json().status, 'granted')
  })
}

tap.test('the user is asked for once, after the app\'s own preHandler', async (t) => {
  const { app } = await bareApp(t)
  const steps: string[] = []
  app.addHook('preHandler', async () => { steps.push('authenticate') })
  await app.register(titleRoutes, {
    async user () {
      steps.push('user')
      return 7
    }
  })
  t.equal((await check(app, { ...title, userId: '7' })).statusCode, 200)
  t.strictSame(steps, ['authenticate', 'user'])
})

tap.test('a callback that gives no usable ID is the server\'s fault', async (t) => {
  const app = await routesApp(t, { user: () => 1.5 })
  t.match((await check(app, title)).json(), { statusCode: 500, message: /Option "user"/ })
})

tap.test('the holder is hidden with user, unless showHolder says otherwise', async (t) => {
  for (const [options, holder] of [
    [{}, 'ada'],
    [{ showHolder: false }, null],
    [{ user }, null],
    [{ user, showHolder: true }, 'ada']
  ] as const) {
    const app = await routesApp(t, options)
    await post(app, '/request-title', { ...title, userId: 'ada' }, asAda)
    t.equal((await post(app, '/request-title', { ...title, userId: 'bob' }, asBob)).json().turn.currentHolder, holder)
    t.equal((await check(app, { ...title, userId: 'bob' }, asBob)).json().currentHolder, holder)
  }
})

tap.test('routes without user stop the boot, and the message gives both choices', async (t) => {
  for (const options of [{}, { user: undefined }]) {
    const { app } = await bareApp(t)
    await t.rejects(app.register(titleRoutes, options).ready(), {
      code: 'FST_COORD_INVALID_OPTION',
      message: /any caller could end any user's turn.*request\.user\.id.*user: 'trusted'/
    })
  }
})
