// backends: all
import type { Test } from 'tap'
import { titleAdminRoutes, titleRoutes } from '../../index.js'
import { eachBackend } from '../support/backends.js'
import { anyone } from './admin-support.js'
import { ada } from './site.js'
import { post } from './support.js'

const HOUR = 3_600_000
const titleQueue = { hold: '1h', maxHold: '9h' }

eachBackend(async (t, backend) => {
  const twoApps = (t: Test) => backend.apps(t, 2, { titleQueue }, async (app) => {
    await app.register(titleRoutes, { user: 'trusted' })
    await app.register(titleAdminRoutes, { prefix: '/admin', ...anyone })
  })

  t.test('copies of an extension that names the end of the hold extend once, on any instance', async (t) => {
    const [a, b] = await twoApps(t)
    const { fence, expiresAt } = (await post(a, '/request-title', ada)).json().turn
    const extension = { ...ada, fence, expiresAt }
    const answers = await Promise.all([a, b, a, b].map((app) => post(app, '/extend-title', extension)))
    t.strictSame(answers.map(({ statusCode }) => statusCode).sort(), [200, 409, 409, 409])
    t.has(await a.titleQueue.check(ada), { expiresAt: expiresAt + HOUR })
    t.has((await post(b, '/extend-title', ada)).json(), { expiresAt: expiresAt + 2 * HOUR }, 'a plain one extends')
  })

  t.test('an extension or a kick with a fence leaves the user\'s next grant alone', async (t) => {
    const [a, b] = await twoApps(t)
    const old = (await post(a, '/request-title', ada)).json().turn
    await a.titleQueue.release(ada)
    const { fence, expiresAt } = (await post(a, '/request-title', ada)).json().turn
    t.has((await post(b, '/extend-title', { ...ada, fence: old.fence })).json(), { code: 'FST_COORD_NOT_HOLDER' })
    t.strictSame((await post(b, '/admin/kick', { ...ada, fence: old.fence })).json(), { status: 'none' })
    t.has(await a.titleQueue.check(ada), { fence, expiresAt })
    t.strictSame((await post(b, '/admin/kick', { ...ada, fence })).json(), { status: 'released' })
    t.has(await a.titleQueue.check(ada), { reason: 'kicked' })
  })

  t.test('a repeated request does not undo a kick that came after its first try', async (t) => {
    const [a, b] = await twoApps(t)
    const repeat = async (sinceFirstTryMs: number) =>
      (await post(b, '/request-title', { ...ada, sinceFirstTryMs })).json().turn
    t.has(await repeat(60_000), { status: 'granted' }, 'the first try never arrived')
    await a.titleQueue.kick(ada)
    t.strictSame(await repeat(60_000), { status: 'none', titleId: 'A', reason: 'kicked' })
    t.has(await repeat(0), { status: 'granted' }, 'the kick came before the first try')
    await a.titleQueue.release(ada)
    t.has(await repeat(60_000), { status: 'granted' }, 'the hold before it was given back')
  })
})
