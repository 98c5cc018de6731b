import { fileURLToPath } from 'node:url'
import cors from '@fastify/cors'
import { build } from 'esbuild'
import Fastify from 'fastify'
import tap from 'tap'
import { titleRoutes } from '../../index.js'
import { userFromHeader } from '../routes/support.js'
import { startApp } from '../support/apps.js'
import { openPage } from '../support/browser.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'

const ada = { userId: 'ada', titleId: 'A' }
const bob = { userId: 'bob', titleId: 'A' }

tap.setTimeout(120_000)

tap.test('turns work from a page on another origin whose clock is wrong', { timeout: 120_000 }, async (t) => {
  const api = await startApp(t, { redis: false, titleQueue: { hold: '1h', maxHold: '2h' } }, async (app) => {
    await app.register(cors, { exposedHeaders: ['retry-after'] })
    await app.register(titleRoutes, { user: userFromHeader })
  })
  const queue = api.titleQueue
  const inLine = () => until(async () => (await queue.line('A')).length === 1)
  const site = Fastify({ forceCloseConnections: true }).get('/', (_request, reply) =>
    reply.type('text/html').send('<!doctype html>')
  )
  t.teardown(() => site.close())
  const entry = fileURLToPath(new URL('../../client/index.ts', import.meta.url))
  const {
    outputFiles: [bundle]
  } = await build({ entryPoints: [entry], bundle: true, globalName: 'library', write: false })

  const page = await openPage(t)
  await page.clock.setSystemTime(Date.now() + 86_400_000)
  await page.goto(await listen(site))
  await page.addScriptTag({ content: bundle.text })
  await page.evaluate(
    `client = library.createTitleClient({ baseUrl: '${await listen(api)}', headers: { 'x-user': 'bob' } })`
  )
  await queue.request(ada)

  await page.evaluate('leaving = new AbortController()')
  const left = page.evaluate('client.acquire({ titleId: "A" }, { signal: leaving.signal }).catch(({ name }) => name)')
  await inLine()
  await page.evaluate('leaving.abort()')
  t.equal(await left, 'AbortError')
  t.has(await queue.check(bob), { reason: 'cancelled' })

  const granted = page.evaluate('client.acquire({ titleId: "A" }).then((given) => (hold = given).fence)')
  await inLine()
  await queue.release(ada)
  const fence = await granted
  const expiresAt = await page.evaluate('hold.extend().then(() => hold.expiresAt)')
  t.has(await queue.check(bob), { status: 'granted', fence, expiresAt })

  await queue.kick(bob)
  t.equal(await until(() => page.evaluate('hold.signal.reason?.reason')), 'kicked')
  t.equal(await page.evaluate('client.acquire({ titleId: "A" }).then((next) => next.release())'), true)
})
