// The console behind the kinds of authentication that apps have.
import cookie from '@fastify/cookie'
import csrf from '@fastify/csrf-protection'
import t from 'tap'
import { adminRoutes } from '../../index.js'
import { startApp } from '../support/apps.js'
import { lookAt, openPage } from '../support/browser.js'
import { listen } from '../support/listen.js'

t.setTimeout(300_000)
const page = await openPage(t)
const { button, confirm, says, shows, violations } = lookAt(page)

async function serve (t, setup, options = {}) {
  const app = await startApp(t, { redis: false }, async (app) => {
    await setup(app)
    await app.register(adminRoutes, { prefix: '/admin', authorize: () => true, ...options })
  })
  return { url: await listen(app), isPaused: async () => (await app.titleQueue.list()).paused }
}

async function pause () {
  await button('Pause the queue').click()
  await confirm('Pause')
}

await t.test('someone without access gets a plain page, and a program still gets JSON', async (t) => {
  const { url } = await serve(t, (app) => app.addHook('onRequest', async ({ query }) => {
    if (query.anonymous) throw Object.assign(new Error('No token'), { statusCode: 401 })
  }), { authorize: () => false })
  t.equal((await page.goto(`${url}/admin/locks`)).status(), 403)
  await shows('h1', 'You have no access')
  await page.goto(`${url}/admin?anonymous=1`)
  await shows('h1', 'You are not signed in')
  t.has(await (await fetch(`${url}/admin`)).json(), { statusCode: 403 })
})

for (const [how, turnAway] of Object.entries({
  'a redirect': (reply) => reply.redirect('/sign-in'),
  'a 401': (reply) => reply.code(401).send({ message: 'Expired' }),
  'its sign-in page': (reply) => reply.type('text/html').send('<h1>Sign in</h1>')
})) {
  await t.test(`a session that ends with ${how} asks to sign in again, and changes nothing`, async (t) => {
    let isSignedIn = true
    const { url, isPaused } = await serve(t, (app) => {
      app.get('/sign-in', (_request, reply) => reply.type('text/html').send('<h1>Sign in</h1>'))
      // The session ends just as the change arrives. A page that had noticed it earlier would not offer the change.
      app.addHook('onRequest', async ({ method, url }, reply) => {
        isSignedIn &&= method !== 'POST'
        return isSignedIn || url === '/sign-in' ? undefined : turnAway(reply)
      })
    })
    await page.goto(`${url}/admin/titles`)
    await shows('#connection', 'Live')
    await pause()
    await shows('dialog [role=alert]', 'Nothing was changed. Your session has ended. Sign in again.')
    await shows('#connection', 'Signed out')
    await page.getByRole('dialog').getByRole('link', { name: 'Sign in again' }).click()
    await says('h1', /^(Sign in|You are not signed in)$/)
    t.equal(await isPaused(), false)
  })
}

await t.test('links, searches and changes work with a user and a password in the URL', async (t) => {
  const { url, isPaused } = await serve(t, (app) => app.addHook('onRequest', async ({ headers }, reply) => {
    if (headers.authorization === `Basic ${btoa('ada:secret')}`) return
    return reply.code(401).header('www-authenticate', 'Basic').send()
  }))
  await page.goto(`${url.replace('//', '//ada:secret@')}/admin`)
  await page.getByRole('link', { name: 'Titles' }).click()
  await page.getByLabel('Find a title').fill('A')
  await pause()
  await shows('#notice', 'Paused all of queue default.')
  t.equal(await isPaused(), true)
})

await t.test('changes pass @fastify/csrf-protection with pageHeaders, and only with them', async (t) => {
  for (const hasHeaders of [false, true]) {
    const pageHeaders = (_request, reply) => ({ 'x-csrf-token': reply.generateCsrf(), 'x-other': '"><b>$&\'' })
    const { url, isPaused } = await serve(t, async (app) => {
      await app.register(cookie)
      await app.register(csrf)
      app.addHook('onRequest', (request, reply, done) => {
        return request.method === 'POST' ? app.csrfProtection(request, reply, done) : done()
      })
    }, hasHeaders ? { pageHeaders } : {})
    await page.goto(`${url}/admin/titles`)
    await pause()
    if (hasHeaders) await shows('#notice', 'Paused all of queue default.')
    else await says('dialog [role=alert]', /^Nothing was changed\. .*csrf/)
    t.equal(await isPaused(), hasHeaders)
  }
})

t.same(violations, [], 'the page keeps to its own policy')
